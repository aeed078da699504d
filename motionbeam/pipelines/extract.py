"""The `extract` job: videos to the `videos`, `trajectories` and `errors` tables."""

import os
from collections.abc import Mapping
from typing import Any

from motionbeam import transforms
from motionbeam.datasets.protocols import load_listing
from motionbeam.execution.runner import Runner
from motionbeam.pipelines.tracking_job import tracking_job
from motionbeam.results.job_result import JobResult, finish_job
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, resolve_settings
from motionbeam.steps.person_masks import PersonMasks
from motionbeam.store.outputs import run_for
from motionbeam.store.run_folder import LEARNT_TABLES


def extract(
    videos: Location,
    out: Location,
    *,
    splits: Location | None = None,
    method: str | None = None,
    preset: str | None = None,
    appearance: bool = False,
    boxes: Location | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> JobResult:
    """Compute the dense trajectories of a file, folder, glob or manifest into the run `out`.

    `splits` matters only to data sets whose lists give the samples, as KTH's do.
    `appearance` adds the `embeddings` table, from a pretrained network.
    """
    # A recipe may say not to keep them, but here they are what is asked for.
    settings = resolve_settings(settings, method, preset, appearance).updated(
        {"storage": {"keep_trajectories": True}}
    )
    run = run_for("extract", out, boxes=boxes)
    lists = None if splits is None else os.fspath(splits)
    listing = load_listing(os.fspath(videos), lists, settings.dataset)
    masks = PersonMasks(listing.videos, run, settings, boxes)
    with tracking_job(run, runner, settings, masks) as job:
        with job.pipeline() as pipeline:
            found = pipeline | transforms.ListVideos(job.stage(masks.videos))
            if settings.appearance.model:
                found = found | transforms.EmbedVideos(run.url, settings, write_videos=False)
            found | transforms.ExtractTrajectories(run.url, settings)
        # What was learnt from these very videos still holds.
        outdated = [*masks.unused_tables, *(() if run.has_answers() else LEARNT_TABLES)]
        return finish_job(job, [*listing.notes, *masks.notes], outdated)
