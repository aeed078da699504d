"""Live progress on standard error: bars on a terminal, and occasional lines in a log."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

from motionbeam.execution.runner import Progress

LOG_SECONDS = 10


@contextlib.contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True, markup=False, highlight=False)
    if not console.is_terminal:
        yield _logger(console)
        return
    with bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}", justify="right"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=4,
        speed_estimate_period=300,
    ) as display:
        title, task = None, bars.TaskID(0)

        def show(progress: Progress) -> None:
            nonlocal title, task
            fields = {"count": f"{progress.done}/{progress.total}", "note": progress.note}
            if progress.title != title:
                title, task = progress.title, display.add_task(progress.title, total=1, **fields)  # type: ignore[arg-type]
            done = 1 if progress.done == progress.total else progress.fraction
            display.update(task, completed=done, **fields)  # type: ignore[arg-type]

        yield show


def _logger(console: Console) -> Callable[[Progress], None]:
    last: Progress | None = None
    last_time = 0.0

    def log(progress: Progress) -> None:
        nonlocal last, last_time
        is_new = not last or last.title != progress.title
        is_due = time.monotonic() > last_time + LOG_SECONDS
        if is_new or (progress != last and (is_due or progress.done == progress.total)):
            console.print(
                f"{progress.title}: {progress.done}/{progress.total} {progress.note}".rstrip()
            )
            last, last_time = progress, time.monotonic()

    return log
