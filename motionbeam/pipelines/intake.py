"""The start of every job on trajectories: from listed videos to clips, and the tables of them."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from motionbeam.pipelines.actors import Actors, BoxFiles, Located
from motionbeam.pipelines.inspection import inspect_videos
from motionbeam.pipelines.job import Job
from motionbeam.pipelines.results import JobResult, damage_of, errors_table, video_row
from motionbeam.pipelines.runner import Runner
from motionbeam.pipelines.segments import cut, part_item, part_of
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import ERRORS, FORMAT_VERSION, VIDEOS
from motionbeam.steps.extraction import Clip, Segment, extract_segment, load_kernels, warm_up_start
from motionbeam.steps.summaries import read_summary
from motionbeam.store import files
from motionbeam.store.job_log import Outcome
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.stage import Stage, Work, each

SHARD_PIXELS = 100 * 320 * 240  # about a second's work; smaller videos share a shard
_USABLE = ("ok", "damaged", "still")


def make_job(
    run: RunFolder,
    settings: Settings,
    runner: Runner | None,
    videos: Sequence[Video],
    actors: Actors,
    *reads: str,
) -> Job:
    urls = [*reads, *actors.reads, *(one.uri for one in videos)]
    job = Job(run, settings, runner or Runner(), urls, functools.partial(load_kernels, settings))
    if job.is_local:
        actors.require_libraries()
    return job


@dataclass
class Intake:
    """A job's videos as they pass through its stages. One that fails leaves `clips`."""

    job: Job
    clips: dict[str, Clip]  # by video_id
    located: Located
    failures: dict[str, dict[str, str]]  # by stage and video_id
    earlier: Mapping[str, Mapping[str, Any]]  # the last job's rows of `videos`, by key
    failed_earlier: Collection[str]  # the video_ids that opened in the last job, and then failed
    damaged_earlier: Collection[str]
    num_reused: int = 0
    # The clips that can be learnt from or labelled, as far as is known.
    usable: dict[str, Clip] = field(init=False)

    def __post_init__(self) -> None:
        self.usable = dict(self.clips)

    @classmethod
    def begin(
        cls,
        job: Job,
        videos: Sequence[Video],
        actors: Actors,
        check: Callable[[Sequence[Source]], None] = lambda sources: None,
    ) -> "Intake":
        """Read and `check` the headers, find the people, and plan each video's extraction.

        The last job's results stay in place until `take_over`, in case this one is refused.
        """
        earlier = {row["key"]: row for row in job.run.read_table("videos", VIDEOS).to_pylist()}
        errors = job.run.read_table("errors", ERRORS).to_pylist()
        failed = {row["video_id"] for row in errors if row["stage"] not in ("inspect", "decode")}
        damaged = {row["video_id"] for row in errors if row["stage"] == "decode"}
        sources, unreadable = inspect_videos(job, videos)
        check(sources)
        located, settings = actors.locate(job, sources), job.settings
        method_key = make_key(
            FORMAT_VERSION, settings.video, settings.trajectories, settings.storage.significant_bits
        )
        clips = {
            source.video.video_id: _plan(
                job, source, method_key, located.boxes.get(source.video.video_id)
            )
            for source in sources
        }
        intake = cls(job, clips, located, {"inspect": unreadable}, earlier, failed, damaged)
        for stage, reasons in located.failures.items():
            intake.fail(stage, reasons)
        return intake

    def take_over(self, *tables: str) -> set[str]:
        """Set aside what is to be made anew, and return the files of trajectories that remain."""
        if not self.is_as_before:
            self.job.run.arrange("videos")
            self.job.run.arrange("errors")
        if not self.located.tubes:
            self.job.run.arrange("tubes")
        if tables:
            self.job.run.withdraw(*tables)
        return self._arrange_trajectories()

    @cached_property
    def keeps_vectors(self) -> bool:
        """Whether the last job, finished or not, seems to have made the vectors this one needs."""
        earlier = self.job.run.read_settings()
        sections = ("seed", "video", "trajectories", "storage", "encoding", "folds")
        same = earlier is not None and all(
            getattr(earlier, name) == getattr(self.job.settings, name) for name in sections
        )
        return same and (self.is_as_before or not self.earlier)

    def _arrange_trajectories(self) -> set[str]:
        kept = self.clips.values() if self.job.settings.storage.keep_trajectories else ()
        return self.job.run.keep_only("trajectories", [url for clip in kept for url in clip.files])

    def extract(self, have: set[str]) -> None:
        """Extract the segments that the table does not `have`, and note each clip's outcome."""
        settings = self.job.settings
        items = [
            part_item(
                clip.source,
                segment.part,
                index,
                len(clip.segments),
                segment,
                pixels_per_frame(clip.source, settings),
            )
            for clip in self.clips.values()
            for index, segment in enumerate(clip.segments)
            if segment.output not in have
        ]
        self.num_reused = sum(have.issuperset(clip.files) for clip in self.clips.values())
        work = Work(each(extract_segment, settings=settings), settings.job.stall_seconds)
        outcomes = self.job.execute(
            Stage("extract", "Extracting trajectories", work, items, SHARD_PIXELS)
        )
        if self.note_failures(
            "extract", ((item.argument.part.video_id, outcome) for item, outcome in outcomes)
        ):
            self._arrange_trajectories()  # some of their segments may have finished
        self.settle({video_id: clip.files for video_id, clip in self.clips.items()})

    def note_failures(self, stage: str, outcomes: Iterable[tuple[str, Outcome]]) -> bool:
        reasons = {video_id: outcome.failure for video_id, outcome in outcomes if outcome.failure}
        self.fail(stage, reasons)
        return bool(reasons)

    def fail(self, stage: str, reasons: Mapping[str, str]) -> None:
        for video_id, reason in reasons.items():
            self.usable.pop(video_id, None)
            if self.clips.pop(video_id, None):
                self.failures.setdefault(stage, {})[video_id] = reason

    def settle(self, summarised: Mapping[str, Sequence[str]]) -> None:
        """Note some video_ids' outcomes, from the files that hold their summaries."""
        # A row of `videos` lacks the reason for damage, so only a sound video's can be used again.
        known = {
            video_id: row
            for video_id in summarised
            if (row := self.earlier.get(self.clips[video_id].key))
            and video_id not in self.damaged_earlier
            and row["status"] != "damaged"
        }
        unread = [url for key, urls in summarised.items() if key not in known for url in urls]
        summaries = dict(zip(unread, files.in_parallel(read_summary, unread), strict=True))
        for video_id, urls in summarised.items():
            clip = self.clips[video_id]
            own = [] if video_id in known else [summaries[url] for url in urls]
            row = known.get(video_id) or _outcome(own, self.job.settings)
            source = clip.source.with_faults(own)
            self.clips[video_id] = self.usable[video_id] = dataclasses.replace(
                clip,
                source=source,
                num_frames=row["num_frames"],
                num_trajectories=row["num_trajectories"],
                status="damaged" if source.damage and row["status"] == "ok" else row["status"],
            )
            if row["status"] not in _USABLE:
                del self.usable[video_id]

    @property
    def is_as_before(self) -> bool:
        """Whether `videos` will stay as it is. One that failed is expected to fail again."""
        labels = {
            clip.key: clip.source.video.label
            for clip in self.clips.values()
            if clip.status or clip.video_id not in self.failed_earlier
        }
        return labels == {key: row["label"] for key, row in self.earlier.items()}

    def publish(self) -> JobResult:
        """Write the `videos` and `errors` tables."""
        rows = [
            video_row(clip.source, clip.key, clip.num_frames)
            | {"num_trajectories": clip.num_trajectories, "status": clip.status}
            for clip in self.clips.values()
            if clip.status
        ]
        damage = damage_of(clip.source for clip in self.clips.values())
        videos = pa.Table.from_pylist(rows, VIDEOS)
        errors = errors_table(decode=damage, **self.failures)
        self.job.run.write_table("videos", videos)
        self.job.run.write_table("errors", errors)
        return JobResult(
            str(self.job.run), videos, errors, self.num_reused, notes=self.located.notes
        )


def pixels_per_frame(source: Source, settings: Settings) -> float:
    """How many pixels are processed for each frame of the source."""
    video, info = settings.video.with_crop(source.video.crop), source.info
    return math.prod(video.prepared_size(info.width, info.height)) / source.clock.stride(video.fps)


def _plan(job: Job, source: Source, method_key: str, boxes: BoxFiles | None) -> Clip:
    length = job.settings.job.segment_frames
    cuts = cut(source, length)
    thinning = source.thinning(job.settings.video.fps)
    parts = [source.identity, method_key, boxes and boxes.key, len(cuts) > 1 and length]
    key = make_key(*parts, *[thinning] * (not thinning.is_even))
    segments = tuple(
        Segment(
            part_of(source, warm_up_start(thinning, start, job.settings), stop and stop - 1),
            start,
            source.digest,
            boxes.uris if boxes else (),
            job.run.path("trajectories", f"{key}-{index:05}.parquet"),
            thinning,
            source.breaks,
        )
        for index, (start, stop) in enumerate(cuts)
    )
    return Clip(dataclasses.replace(source, landmarks=()), key, segments)


def _outcome(summaries: Sequence[Mapping[str, Any]], settings: Settings) -> dict[str, Any]:
    total: Counter[str] = Counter()
    for summary in summaries:
        total.update({name: value for name, value in summary.items() if name.startswith("num_")})
    if total["num_trajectories"]:
        status = "ok"
    elif total["num_too_small"]:
        status = "too_small"
    else:
        status = (
            "still" if total["num_processed"] > settings.trajectories.track_length else "too_short"
        )
    return {
        "num_frames": total["num_frames"],
        "num_trajectories": total["num_trajectories"],
        "status": status,
    }
