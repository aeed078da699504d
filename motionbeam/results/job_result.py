"""What a job returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from motionbeam.execution.job import Job
from motionbeam.results.report import remake_report
from motionbeam.schemas.locations import redact
from motionbeam.schemas.tables import BOUTS, ERRORS, EVENTS, PREDICTIONS, VIDEOS
from motionbeam.store import files
from motionbeam.store.run_folder import TRUTH, RunFolder


@dataclass(frozen=True, repr=False)
class JobResult:
    run: str  # the run folder
    videos: pa.Table
    errors: pa.Table
    num_reused: int = 0  # videos that an earlier job had finished
    predictions: pa.Table | None = None
    metrics: dict[str, Any] | None = None
    notes: Sequence[str] = field(default=())  # sentences for the user
    report: str | None = None  # where report.html is
    events: pa.Table | None = None  # of long recordings
    bouts: pa.Table | None = None

    def __repr__(self) -> str:
        return f"JobResult({self.run!r}, {len(self.videos)} videos, {len(self.errors)} errors)"


def finish_job(
    job: Job,
    notes: Sequence[str],
    outdated: Iterable[str] = (),
    has_predictions: bool = False,
    truth: pa.Table | None = None,
    has_events: bool = False,
) -> JobResult:
    """Set aside the tables of another kind of job, and return what the pipeline has stored."""
    run, metrics = job.run, job.run.path("metrics.json")
    for table in files.list_names(run.url).intersection(outdated):
        run.arrange(table)
    is_scored = truth is not None or ((has_predictions or has_events) and files.exists(metrics))
    result = JobResult(
        str(run),
        run.read_table("videos", VIDEOS),
        run.read_table("errors", ERRORS),
        job.log.read_num_reused(),
        run.read_table("predictions", PREDICTIONS) if has_predictions else None,
        files.read_json(metrics) if is_scored else None,
        [*notes, *job.log.read_notes()],
        events=run.read_table("events", EVENTS) if has_events else None,
        bouts=run.read_table("bouts", BOUTS) if has_events else None,
    )
    return with_report(run, result, truth)


def with_report(run: RunFolder, result: JobResult, truth: pa.Table | None = None) -> JobResult:
    """End a job, which still holds `run`, with its report. `truth` is what it scored tubes with.

    The job's work is done and stored, so a failure here is only noted.
    """
    try:
        if truth is not None:
            run.write_table(TRUTH, truth)
        return replace(result, report=remake_report(run, truth))
    except Exception as error:
        note = redact(f"The report could not be made ({error}); `motionbeam report` tries again.")
        return replace(result, notes=[*result.notes, note])
