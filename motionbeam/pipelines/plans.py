"""A stage as it has been dealt into shards, and what its log says of them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass

from motionbeam.pipelines.runner import Progress
from motionbeam.store.job_log import Outcome, StageLog
from motionbeam.transforms.stage import Item, Stage


@dataclass(frozen=True)
class Plan:
    stage: Stage
    shards: list[list[Item]]
    costs: list[float]
    log: StageLog

    def read_progress(self) -> Progress:
        ended = [shard for shard, state in self.log.states().items() if state != "started"]
        return Progress(
            self.stage.title,
            done=sum(len(self.shards[shard]) for shard in ended),
            total=len(self.stage.items),
            fraction=sum(self.costs[shard] for shard in ended) / sum(self.costs),
        )

    def read_outcomes(self) -> list[tuple[Item, Outcome]]:
        receipts = self.log.read_marks(self.log.states())
        return [
            (item, Outcome(**outcome))
            for number, shard in enumerate(self.shards)
            for item, outcome in zip(shard, receipts[number]["outcomes"], strict=True)
        ]


def watch(
    pipeline: Future[object],
    plans: Sequence[Plan],
    on_progress: Callable[[Progress], None],
    check: Callable[[], None],
) -> bool:
    """Report progress and `check` until the pipeline ends, and say if all work was done."""
    waiting, pause = list(plans), 0.0
    while True:
        has_ended = bool(wait([pipeline], pause).done)
        started = time.monotonic()
        while waiting:
            on_progress(progress := waiting[0].read_progress())
            if progress.done < progress.total:
                break
            del waiting[0]
        check()
        if has_ended:
            return not waiting
        pause = min(max(0.25, 50 * (time.monotonic() - started)), 30)  # listings can be slow
