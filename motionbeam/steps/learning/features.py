"""Feature sources. Each gives a video, or a window of it, some named channels of its vector.

`encoding.layout.channels` says where those lie. Kernels, SVMs and models know nothing else of them.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from motionbeam.encoding.layout import Encoded, Window, parse_grids
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, DESCRIPTORS, to_matrix
from motionbeam.steps.extraction import TrackedVideo, descriptor_matrix, trajectory_rows
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays
from motionbeam.vectors import unit

if TYPE_CHECKING:
    from motionbeam.encoding.codebooks import Codebook


class Request(NamedTuple):
    learnt: tuple[str, ...]  # files of the arrays that the sources were fitted to, as codebooks are
    windows: Sequence[Window]  # in order of time
    counts_straight: bool = False  # only `predict` asks


class FeatureSource(Protocol):
    def __call__(
        self,
        video: TrackedVideo,
        requests: Sequence[Request],
        settings: Settings,
        summary: Counter[str],
    ) -> Iterator[tuple[int, Encoded]]:
        """Yield a request's position with each of its windows, and add counts to the summary."""


def trajectory_features(
    video: TrackedVideo, requests: Sequence[Request], settings: Settings, summary: Counter[str]
) -> Iterator[tuple[int, Encoded]]:
    """A channel for each descriptor type and grid. A track counts where and when its middle is."""
    from motionbeam.encoding.windows import WindowEncoder  # here, to keep Numba out of the launcher

    grids, info = parse_grids(settings.encoding.pyramid), video.source.info
    encoders = [
        WindowEncoder(_load_codebooks(urls), grids, windows) for urls, windows, _ in requests
    ]
    crop = settings.video.with_crop(video.source.video.crop).window(info.width, info.height)
    corner, far_corner = np.reshape(crop, (2, 2))
    thinning, half_track = video.segments[0].thinning, settings.trajectories.track_length / 2
    columns = ["end_frame", "mean_x", "mean_y", *DESCRIPTOR_COLUMNS]
    columns += ["points"] * any(request.counts_straight for request in requests)
    first, count = video.source.video.first_frame, video.source.expected_frames
    straight = np.zeros(count + 1 if "points" in columns else 0, int)  # tracks, by frame

    def counted(request: int, some: Iterable[Encoded]) -> Iterator[tuple[int, Encoded]]:
        for one in some:
            start, stop = one.window
            own = straight[start - first : stop - first]
            yield request, one._replace(num_straight=int(own.sum()))

    for rows in trajectory_rows(video.segments, columns, settings, summary):
        times = thinning.frame_at(thinning.step_at(rows["end_frame"].to_numpy()) - half_track)
        points = np.column_stack([rows["mean_x"], rows["mean_y"]])
        places = (points - corner) / (far_corner - corner)
        descriptors = {name: descriptor_matrix(rows, name) for name in DESCRIPTORS}
        if "points" in columns:
            frames = (times.astype(int) - first).clip(0, len(straight) - 1)
            np.add.at(straight, frames, _is_straight(rows))
        for request, encoder in enumerate(encoders):
            yield from counted(request, encoder.add(times, places, descriptors))
    for request, encoder in enumerate(encoders):
        yield from counted(request, encoder.finish())


def _is_straight(rows: pa.Table) -> np.ndarray:
    """Whether each track ends nearly as far from its start as it is long."""
    points = to_matrix(rows["points"]).view(np.complex64)
    return abs(points[:, -1] - points[:, 0]) > 0.85 * abs(np.diff(points)).sum(1)


def appearance_features(
    video: TrackedVideo, requests: Sequence[Request], settings: Settings, summary: Counter[str]
) -> Iterator[tuple[int, Encoded]]:
    """One channel: the mean direction of the embeddings, by how much of the window each shows."""
    assert video.source.embeddings
    rows = pa.concat_tables(map(parquet.read_table, video.source.embeddings.files))
    starts, stops = rows["start_frame"].to_numpy(), rows["end_frame"].to_numpy() + 1
    directions = unit(to_matrix(rows["embedding"]))
    for request, (_, windows, _) in enumerate(requests):
        for start, stop in windows:
            near = slice(np.searchsorted(stops, start, "right"), np.searchsorted(starts, stop))
            shown = stops[near].clip(max=min(stop, stops[-1])) - starts[near].clip(start)
            yield request, Encoded((start, stop), 0, unit(shown.astype("f") @ directions[near]))


def feature_sources(settings: Settings) -> list[FeatureSource]:
    """In the order of their channels."""
    return [trajectory_features, *([appearance_features] if settings.appearance.model else [])]


def encode_windows(
    video: TrackedVideo, requests: Sequence[Request], settings: Settings, summary: Counter[str]
) -> Iterator[tuple[int, Encoded]]:
    """Yield a request's position with the whole vector of each of its windows.

    The first source's parts are large, so they stream past. The others' are held.
    """
    first, *others = (one(video, requests, settings, summary) for one in feature_sources(settings))
    held = [{(request, one.window): one.vector for request, one in parts} for parts in others]
    for request, one in first:
        vector = np.concatenate([one.vector, *(parts[request, one.window] for parts in held)])
        yield request, one._replace(vector=vector)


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
