"""Encode a video's trajectories as vectors, and read vectors back."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from motionbeam.encoding.layout import parse_grids
from motionbeam.schemas.clock import ENDLESS
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import (
    DESCRIPTOR_COLUMNS,
    DESCRIPTORS,
    VECTORS,
    to_float_lists,
    to_matrix,
)
from motionbeam.steps.extraction import Clip, descriptor_matrix, trajectory_rows
from motionbeam.steps.summaries import add_summary
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays

if TYPE_CHECKING:
    from motionbeam.encoding.codebooks import Codebook
    from motionbeam.encoding.windows import Encoded, Window


@dataclass(frozen=True)
class VectorFile:
    """One row of the `vectors` table, to be made with the codebooks in some files."""

    codebooks: tuple[str, ...]
    split: int | None
    role: str
    output: str


@dataclass(frozen=True)
class EncodeTask:
    clip: Clip
    vectors: Sequence[VectorFile]


def encode_video(task: EncodeTask, settings: Settings) -> None:
    """Make all of a video's vectors in one pass over its trajectories."""
    clip, first = task.clip, task.clip.source.video.first_frame
    is_cut_in_time = any(grid[2] > 1 for grid in parse_grids(settings.encoding.pyramid))
    whole = [(first, first + (clip.source.expected_frames if is_cut_in_time else ENDLESS))]
    summary: Counter[str] = Counter()
    requests = [(vector.codebooks, whole) for vector in task.vectors]
    for request, encoded in list(encode_windows(clip, requests, settings, summary)):
        write_vector(task.vectors[request], clip, encoded.vector, summary)


def encode_windows(
    clip: Clip,
    requests: Sequence[tuple[tuple[str, ...], Sequence["Window"]]],
    settings: Settings,
    summary: Counter[str],
) -> Iterator[tuple[int, "Encoded"]]:
    """For requests of codebook files and windows, yield a request's number and a finished window.

    A trajectory counts where and when its middle is.
    """
    from motionbeam.encoding.windows import WindowEncoder  # here, to keep Numba out of the launcher

    grids, info = parse_grids(settings.encoding.pyramid), clip.source.info
    encoders = [WindowEncoder(_load_codebooks(urls), grids, windows) for urls, windows in requests]
    window = settings.video.with_crop(clip.source.video.crop).window(info.width, info.height)
    corner, far_corner = np.reshape(window, (2, 2))
    thinning, half_track = clip.segments[0].thinning, settings.trajectories.track_length / 2
    columns = ["end_frame", "mean_x", "mean_y", *DESCRIPTOR_COLUMNS]
    for rows in trajectory_rows(clip, columns, settings, summary):
        times = thinning.frame_at(thinning.step_at(rows["end_frame"].to_numpy()) - half_track)
        places = (np.column_stack([rows["mean_x"], rows["mean_y"]]) - corner) / (
            far_corner - corner
        )
        descriptors = {name: descriptor_matrix(rows, name) for name in DESCRIPTORS}
        for request, encoder in enumerate(encoders):
            yield from ((request, encoded) for encoded in encoder.add(times, places, descriptors))
    for request, encoder in enumerate(encoders):
        yield from ((request, encoded) for encoded in encoder.finish())


def write_vector(
    file: VectorFile, clip: Clip, vector: np.ndarray, summary: Mapping[str, Any]
) -> None:
    row = [[clip.video_id], [file.split], [file.role], to_float_lists(vector[None])]
    with parquet.writing(file.output, VECTORS) as writer:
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


@functools.lru_cache(maxsize=64)  # safe, since a file's name is the key of its content
def _load_codebooks(urls: tuple[str, ...]) -> dict[str, "Codebook"]:
    """Each descriptor type's codebook, from files whose arrays are named `type.array`."""
    from motionbeam.encoding.codebooks import codebook_from_arrays

    groups: dict[str, dict[str, np.ndarray]] = {}
    for url in urls:
        for path, array in read_arrays(url).items():
            group, _, name = path.partition(".")
            groups.setdefault(group, {})[name] = array
    return {name: codebook_from_arrays(groups[name]) for name in DESCRIPTORS}
