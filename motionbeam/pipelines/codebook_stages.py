"""The stages that sample descriptors and fit codebooks."""

import math
from collections.abc import Mapping, Sequence

from motionbeam.pipelines.fits import Fit
from motionbeam.pipelines.intake import SHARD_PIXELS, Intake, pixels_per_frame
from motionbeam.pipelines.job import Job
from motionbeam.schemas.tables import DESCRIPTORS
from motionbeam.steps.codebooks import CodebookTask, SampleTask, fit_codebook, sample_descriptors
from motionbeam.steps.extraction import Clip
from motionbeam.store.keys import make_key
from motionbeam.transforms.stage import Item, Stage, Work, each

SAMPLE_TASK_ROWS = 200_000  # stored trajectories that one sampling task reads
SAMPLES, VIDEO_SAMPLES = "cache/samples", "cache/video-samples"
_TITLE = "Sampling descriptors"


def codebook_stages(job: Job, fits: Sequence[Fit], video_samples: Mapping[str, str]) -> list[Stage]:
    """`video_samples` is each video_id's file of samples, if trajectories are not kept."""
    have = job.run.keep_only("cache/codebooks", [url for fit in fits for url in fit.codebooks])
    if not (fits := [fit for fit in fits if not have.issuperset(fit.codebooks)]):
        return []
    samples = [] if video_samples else _sample_items(job, fits)
    shared = [item.argument.output for item in samples]
    have_samples = job.run.keep_only(SAMPLES, shared)
    # Fits with the same training videos have the same codebooks.
    codebooks = {}
    for fit in fits:
        video_ids = [clip.video_id for clip in fit.sampled]
        sample_files = shared or [video_samples[video_id] for video_id in video_ids]
        for name, url in zip(DESCRIPTORS, fit.codebooks, strict=True):
            task = CodebookTask(name, video_ids, sample_files, fit.num_filled, url)
            cost = {"shape": 2, "mbh": 6}.get(name, 4)
            codebooks[url] = Item(f"{name} codebook of {fit.title}", task, cost)
    return [
        Stage(
            "sample",
            _TITLE,
            Work(each(sample_descriptors, settings=job.settings)),
            [item for item in samples if item.argument.output not in have_samples],
        ),
        Stage(
            "codebooks",
            "Fitting codebooks",
            Work(each(fit_codebook, settings=job.settings)),
            [item for url, item in codebooks.items() if url not in have],
        ),
    ]


def sample_videos(intake: Intake, clips: Sequence[Clip], max_rows: int) -> dict[str, str]:
    """Extract these clips, keeping only a sample of each. Returns each video_id's file."""
    job, settings = intake.job, intake.job.settings
    urls = {
        clip.video_id: job.run.path(
            VIDEO_SAMPLES, f"{make_key(clip.key, max_rows, settings.seed)}.parquet"
        )
        for clip in clips
    }
    have = job.run.keep_only(VIDEO_SAMPLES, urls.values())
    items = [
        Item(
            clip.video_id,
            SampleTask([clip], 1, max_rows, urls[clip.video_id]),
            extraction_cost(job, clip),
        )
        for clip in clips
        if urls[clip.video_id] not in have
    ]
    work = Work(each(sample_descriptors, settings=settings), settings.job.stall_seconds)
    outcomes = job.execute(Stage("sample", _TITLE, work, items, SHARD_PIXELS))
    intake.note_failures("extract", ((item.name, outcome) for item, outcome in outcomes))
    urls = {video_id: url for video_id, url in urls.items() if video_id in intake.clips}
    intake.settle({video_id: [url] for video_id, url in urls.items()})
    return urls


def extraction_cost(job: Job, clip: Clip) -> float:
    return max(1, clip.source.expected_frames) * pixels_per_frame(clip.source, job.settings)


def _sample_items(job: Job, fits: Sequence[Fit]) -> list[Item]:
    size = job.settings.encoding.sample_size
    fewest = min(sum(clip.num_trajectories for clip in fit.sampled) for fit in fits)
    # Eight standard deviations to spare, so that every fit finds its full sample.
    max_rank = (size + 8 * math.sqrt(size) + 64) / fewest
    groups: dict[int, list[Clip]] = {}
    rows = 0
    for _, clip in sorted({clip.video_id: clip for fit in fits for clip in fit.sampled}.items()):
        groups.setdefault(rows // SAMPLE_TASK_ROWS, []).append(clip)
        rows += clip.num_trajectories + 100  # opening a file costs as much as some rows
    items = []
    for group in groups.values():
        key = make_key([clip.key for clip in group], max_rank, job.settings.seed)
        task = SampleTask(group, max_rank, None, job.run.path(SAMPLES, f"{key}.parquet"))
        items.append(
            Item(
                f"sample from {group[0].video_id} on",
                task,
                sum(clip.num_trajectories for clip in group),
            )
        )
    return items
