"""Sample moments of a video at a rate in seconds, and store a network's embedding of each."""

import functools
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.datasets.inspection import require_unchanged
from motionbeam.execution.extras import require_extra
from motionbeam.execution.gpus import claim_gpu
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task
from motionbeam.inputs import model_folders
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Embeddings, FailedVideo, InspectedVideo, Video
from motionbeam.schemas.settings import DEFAULT_NETWORK, AppearanceSettings, Settings
from motionbeam.schemas.tables import EMBEDDINGS, to_float_lists
from motionbeam.steps.segments import cut, part_of
from motionbeam.steps.summaries import add_summary, read_summary
from motionbeam.steps.video_tables import OUTDATED_BY_VIDEOS, video_row
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder

if TYPE_CHECKING:
    from motionbeam.gpu_stages.embedding import Embedder

SHARD_FRAMES = 100  # that pass the network, on a CPU
_ADVICE = (
    "give a Hugging Face or timm network for images or video that needs no code of its own, such "
    f"as {DEFAULT_NETWORK}, or a folder that holds one"
)


@dataclass(frozen=True)
class Network:
    """A pretrained network as a launcher knows it: without loading torch."""

    model: str  # name@commit, an absolute path or a URL
    digest: str
    num_frames: int  # that it takes at a time

    @classmethod
    def find(cls, settings: AppearanceSettings) -> Self:
        """Download the network if need be. Raises UsageError if it has other weights."""
        model = settings.model or DEFAULT_NETWORK
        model = model_folders.local_folder(model) or model
        if model_folders.is_hub_name(model):
            require_extra("appearance", "huggingface_hub")
            model = model if "/" in model else f"timm/{model}"
        with model_folders.model_folder(model, "appearance.model", _ADVICE) as folder:
            with open(os.path.join(folder, "config.json"), encoding="utf-8") as file:
                config = json.load(file)
            config |= config.get("vision_config") or {}
            num_frames = config.get("num_frames") or config.get("frames_per_clip") or 1
            digest = _checked_digest(model, folder, settings.digest)
            if model_folders.is_hub_name(model):  # a later commit may hold other weights
                model = f"{model.partition('@')[0]}@{os.path.basename(folder)}"
            return cls(model, digest, int(num_frames))


@dataclass(frozen=True)
class EmbeddedVideo:
    source: InspectedVideo  # with its `embeddings`
    key: str
    files: tuple[str, ...]  # its rows of `embeddings`
    is_reused: bool = True  # an earlier pipeline had done the work

    @property
    def video_id(self) -> str:
        return self.source.video_id

    def row(self) -> dict[str, Any]:
        """Its row of `videos`."""
        return video_row(self.source, self.key, self.source.expected_frames)


@dataclass(frozen=True, kw_only=True)
class EmbedTask(Task):
    video: Video
    digest: str  # of its file
    bounds: Sequence[int]  # each moment's first frame, and then the frame after the last
    moments: Sequence[Sequence[int]]  # the frames that show each


def sample_moments(
    source: InspectedVideo, fps: float, num_frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (n + 1,) bounds of moments of equal length, and (n, num_frames) frames spread in each.

    There are about `fps` frames to a second, and at least one moment.
    """
    clock, first, count = source.clock, source.video.first_frame, max(1, source.expected_frames)
    starts = clock.seconds(np.arange(first, first + count + 1))
    n = max(1, min(round((starts[-1] - starts[0]) * fps / num_frames), count // num_frames))
    times = np.linspace(starts[0], starts[-1], 2 * n * num_frames + 1)
    shown = first + np.searchsorted(starts, times + 1e-9, "right") - 1
    bounds, frames = shown[:: 2 * num_frames], shown[1::2].reshape(n, num_frames)
    is_kept = np.diff(bounds) > 0  # one frame may outlast several moments
    return np.unique(bounds), frames[is_kept]


def plan_embedding(
    source: InspectedVideo, network: Network, run: RunFolder, settings: Settings
) -> Plan[EmbeddedVideo]:
    crop, length = source.video.crop or settings.video.crop, settings.job.segment_frames
    cuts, fps = cut(source, length), settings.appearance.fps
    key = keys.embeddings_key(
        source, network.digest, settings.appearance, crop, length if cuts[1:] else None
    )
    bounds, frames = sample_moments(source, fps, network.num_frames)
    firsts = [*np.searchsorted(bounds[:-1], [one.start for one in cuts]), len(frames)]
    tasks = [
        EmbedTask(
            name=one.name,
            outputs=(run.path("embeddings", f"{key}-{index:05}.parquet"),),
            cost=frames[first:stop].size * len(source.video.crops),
            video=replace(part_of(source, int(bounds[first]), None), crop=crop),
            digest=source.digest,
            bounds=bounds[first : stop + 1].tolist(),
            moments=frames[first:stop].tolist(),
        )
        for index, (one, first, stop) in enumerate(zip(cuts, firsts, firsts[1:], strict=False))
        if first < stop
    ]
    urls = tuple(task.outputs[0] for task in tasks)
    starts = tuple(task.bounds[0] for task in tasks)
    embeddings = Embeddings(network.model, network.digest, key, urls, starts)
    return Plan(EmbeddedVideo(replace(source, embeddings=embeddings), key, urls), tasks)


def embedding_stage(network: Network, settings: Settings) -> Stage:
    return Stage(
        "embed",
        "Embedding frames",
        functools.partial(embed_shard, network=network, settings=settings.appearance),
        folders=("embeddings",),
        outdates=OUTDATED_BY_VIDEOS,
        shard_cost=SHARD_FRAMES,
        stall_seconds=settings.job.stall_seconds,
        device=settings.appearance.device,
        warm_up=functools.partial(_fetch, network),
    )


def finish_embedding(
    outcome: Outcome[EmbeddedVideo], reports_damage: bool
) -> list[EmbeddedVideo | FailedVideo]:
    video = replace(outcome.record, is_reused=not outcome.values)
    if outcome.failure:
        return [FailedVideo(video.video_id, "embed", outcome.failure)]
    if not reports_damage:
        return [video]
    source = video.source.with_faults(map(read_summary, video.files))
    return [replace(video, source=source), *source.damage_report()]


def embed_shard(
    tasks: Sequence[EmbedTask], network: Network, settings: AppearanceSettings
) -> Iterator[tuple[int, Any]]:
    """Yield each task's position, with the device that it ran on or its VideoError."""
    from motionbeam.gpu_stages.embedding import Request  # here, as it loads torch

    embedder = load_embedder(network, settings)
    results = embedder.embed(Request(task.video, task.moments) for task in tasks)
    for position, (task, result) in enumerate(zip(tasks, results, strict=True)):
        try:
            if isinstance(result, VideoError):
                raise result
            if not np.isfinite(result.embeddings).all():
                raise VideoError("the network overflowed; set appearance.precision to float32")
            regions: list[Any] = [region.name for region in task.video.regions] or [None]
            starts, stops = np.repeat([task.bounds[:-1], task.bounds[1:]], len(regions), 1)
            names = [task.video.video_id] * len(starts), regions * len(task.moments)
            columns = [*names, starts, stops - 1, to_float_lists(result.embeddings)]
            result.faults.add_to(summary := dict[str, int](), task.bounds[0])
            with parquet.writing(task.outputs[0], EMBEDDINGS) as writer:
                writer.write_table(pa.table(columns, schema=EMBEDDINGS))
                require_unchanged(task.video, task.digest)
                add_summary(writer, summary)
        except VideoError as error:
            yield position, error
        else:
            yield position, str(embedder.hardware)


@functools.lru_cache(maxsize=1)  # once in a child, which serves one pipeline
def load_embedder(network: Network, settings: AppearanceSettings) -> "Embedder":
    from motionbeam.gpu_stages.embedding import Embedder

    with model_folders.model_folder(network.model, "appearance.model", _ADVICE) as folder:
        _checked_digest(network.model, folder, network.digest)
        return Embedder(folder, network.num_frames, settings, claim_gpu(settings.device))


@functools.cache
def _fetch(network: Network) -> None:
    """A new worker's download may take long, which is no fault of the video that waits for it."""
    if model_folders.is_hub_name(network.model):
        with model_folders.model_folder(network.model, "appearance.model", _ADVICE):
            pass


def _checked_digest(model: str, folder: str, expected: str | None) -> str:
    names = model_folders.network_files(folder)
    digest = keys.weights_key(model_folders.file_digests(folder, names))
    if expected and digest != expected:
        raise UsageError(
            f"'{model}' has other weights than those that appearance.digest names, with which the "
            "model was trained; set appearance.model to a folder of those, or train again"
        )
    return digest
