"""The `extract` job: videos to the `videos`, `trajectories` and `errors` tables."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from motionbeam.datasets.protocols import load_listing
from motionbeam.pipelines.actors import Actors
from motionbeam.pipelines.disk import require_room
from motionbeam.pipelines.intake import Intake, make_job
from motionbeam.pipelines.outputs import run_for
from motionbeam.pipelines.report import with_report
from motionbeam.pipelines.results import JobResult
from motionbeam.pipelines.runner import Runner
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.store.run_folder import LEARNT_TABLES


def extract(
    videos: Location,
    out: Location,
    *,
    splits: Location | None = None,
    method: str | None = None,
    preset: str | None = None,
    boxes: Location | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Compute the dense trajectories of a file, folder, glob or manifest into the run `out`.

    `splits` matters only to data sets whose lists give the samples, as KTH's do.
    """
    # A recipe may say not to keep them, but here they are what is asked for.
    settings = resolve_settings(settings, method, preset).updated(
        {"storage": {"keep_trajectories": True}}
    )
    lists = None if splits is None else os.fspath(splits)
    listing = load_listing(os.fspath(videos), lists, settings.dataset)
    listed, run = listing.videos, run_for("extract", out, boxes=boxes)
    actors = Actors(listed, settings, boxes, detector=None)
    job = make_job(run, settings, runner, listed, actors)
    with job.running():
        intake = Intake.begin(job, listed, actors)
        require_room(intake)
        intake.extract(intake.take_over())
        # What was learnt from these very videos still holds, with the settings that made it.
        if not (intake.is_as_before and run.names("predictions")):
            run.withdraw(*LEARNT_TABLES)
            run.write_settings(settings)
        result = intake.publish()
        return with_report(run, dataclasses.replace(result, notes=[*listing.notes, *result.notes]))
