"""Encode a video as one vector for each split that it is in, and read vectors back."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.encoding.layout import parse_grids
from motionbeam.execution.tasks import Outcome, Plan, ShardFunction, Stage, Task
from motionbeam.schemas.clock import ENDLESS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import FailedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import VECTORS, to_float_lists, to_matrix
from motionbeam.steps.extraction import (
    TrackedVideo,
    finish_extraction,
    pass_over_trajectories,
    require_same_method,
)
from motionbeam.steps.learning.codebooks import Codebooks
from motionbeam.steps.learning.features import Request, encode_windows
from motionbeam.steps.learning.training_sets import roles_of
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet
from motionbeam.store.run_folder import RunFolder

MODEL_VECTORS = "cache/vectors"  # those of the model's training are in no table
BLOCK_VALUES = 1024 * 109_056  # in a block of vectors that is read at once; two take 0.9 GB
SHARD_ROWS = 20_000  # stored trajectories; videos with fewer share a shard
VECTOR_COST = 2000  # making and writing a vector, in trajectories' worth of time


@dataclass(frozen=True)
class VectorFile:
    """One row of the `vectors` table, which is made with the codebooks in some files."""

    codebooks: tuple[str, ...]
    split: int | None
    role: str
    url: str


@dataclass(frozen=True, kw_only=True)
class EncodedVideo(TrackedVideo):
    vectors: Mapping[int | None, VectorFile]  # by split; none if the video is not usable

    def blank_prediction(self, split: int | None) -> Prediction:
        return Prediction(self.video_id, split, self.label, num_trajectories=self.num_trajectories)


@dataclass(frozen=True, kw_only=True)
class EncodeTask(Task):
    video: EncodedVideo


def encoding_stage(function: ShardFunction, folders: tuple[str, ...], settings: Settings) -> Stage:
    stage = Stage("encode", "Encoding videos", function, shard_cost=SHARD_ROWS)
    if not settings.storage.keep_trajectories:
        stage = pass_over_trajectories("encode", "Extracting and encoding", function, settings)
    return replace(stage, folders=folders, outdates=("predictions",))


def plan_vectors(
    video: TrackedVideo, codebooks: Iterable[Codebooks], run: RunFolder, settings: Settings
) -> Plan[EncodedVideo]:
    roles = dict(roles_of(video.source.video, settings))
    wanted = [(one, roles[one.split]) for one in codebooks if one.split in roles]
    encoded = with_vectors(video, wanted, run, settings)
    outputs = tuple(vector.url for vector in encoded.vectors.values())
    cost = encoding_cost(video, len(outputs))
    task = EncodeTask(name=video.video_id, outputs=outputs, cost=cost, video=encoded)
    return Plan(encoded, [task] if outputs else [])


def with_vectors(
    video: TrackedVideo, wanted: Iterable[tuple[Codebooks, str]], run: RunFolder, settings: Settings
) -> EncodedVideo:
    """The video with the file of its vector for each of these codebooks and roles."""
    require_same_method(video, settings)
    vectors, video_keys = {}, [video.key, *embeddings_key(video, settings)]
    for codebooks, role in wanted if video.is_usable else ():
        split = codebooks.split
        folder = MODEL_VECTORS if (split, role) == (None, "train") else "vectors"
        name = f"{keys.vector_key(video_keys, codebooks.files, split, role, settings)}.parquet"
        vectors[split] = VectorFile(codebooks.files, split, role, run.path(folder, name))
    own = {name: getattr(video, name) for name in TrackedVideo.__dataclass_fields__}
    return EncodedVideo(**own, vectors=vectors)


def embeddings_key(video: TrackedVideo, settings: Settings) -> list[str]:
    if not settings.appearance.model:
        return []
    found = video.source.embeddings
    if not found or settings.appearance.digest not in (None, found.digest):
        raise UsageError(
            f"{video.video_id} has no embeddings from {settings.appearance.model}; put "
            "EmbedVideos, with the same settings, before ExtractTrajectories"
        )
    return [found.key]


def encoding_cost(video: TrackedVideo, num_vectors: int) -> float:
    if video.settings.storage.keep_trajectories:
        return (video.num_trajectories + VECTOR_COST) * num_vectors
    return sum(segment.cost for segment in video.segments)


def finish_encoding(outcome: Outcome[Any], run: RunFolder) -> list[Any | FailedVideo]:
    """Without stored trajectories, only now is it known how each video's extraction went."""
    video: EncodedVideo = outcome.record
    if video.settings.storage.keep_trajectories:
        return [video]
    if not video.vectors:
        return [video, *video.source.damage_report()]
    urls = [vector.url for vector in video.vectors.values()]
    try:
        result, *damage = finish_extraction(outcome, urls[:1])
    except FileNotFoundError:  # a runner is repeating this step, which had set the files aside
        run.bring_back(urls)
        result, *damage = finish_extraction(outcome, urls[:1])
    if isinstance(result, EncodedVideo) and not result.is_usable:
        run.set_aside(urls)
        result = replace(result, vectors={})
    return [result, *damage]


def encode_video(task: EncodeTask, settings: Settings) -> None:
    """Make all of a video's missing vectors in one pass over its trajectories."""
    video, first = task.video, task.video.source.video.first_frame
    is_cut_in_time = any(grid[2] > 1 for grid in parse_grids(settings.encoding.pyramid))
    whole = [(first, first + (video.source.expected_frames if is_cut_in_time else ENDLESS))]
    summary: Counter[str] = Counter()
    vectors = [vector for vector in video.vectors.values() if vector.url in task.outputs]
    requests = [Request(vector.codebooks, whole) for vector in vectors]
    for request, encoded in list(encode_windows(video, requests, settings, summary)):
        write_vector(vectors[request], video.video_id, encoded.vector, summary)


def write_vector(
    file: VectorFile, video_id: str, vector: np.ndarray, summary: Mapping[str, Any]
) -> None:
    row = [[video_id], [file.split], [file.role], to_float_lists(vector[None])]
    with parquet.writing(file.url, VECTORS) as writer:
        writer.write_table(pa.table(row, schema=VECTORS))
        add_summary(writer, summary)


def read_vectors(urls: Sequence[str]) -> np.ndarray:
    """The vector of each of one or more files, as the rows of a matrix."""
    matrix = None
    for row, url in enumerate(urls):
        vector = to_matrix(parquet.read_table(url, ["vector"])["vector"])[0]
        if matrix is None:
            matrix = np.empty((len(urls), len(vector)), np.float32)
        matrix[row] = vector
    return np.asarray(matrix)
