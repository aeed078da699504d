"""Score a new video, and each window of it, with a saved model."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from motionbeam.classify.labelling import Labeller
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import TIMELINE, WINDOW_VECTORS, to_float_lists
from motionbeam.steps.extraction import Clip
from motionbeam.steps.svms import margins
from motionbeam.steps.vectors import VectorFile, encode_windows, write_vector
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays

if TYPE_CHECKING:
    from motionbeam.encoding.windows import Encoded

BATCH_WINDOWS = 64

_load_model = functools.lru_cache(maxsize=1)(read_arrays)  # a file's name is its content's key


@dataclass(frozen=True)
class PredictTask:
    clip: Clip
    vector: VectorFile  # whose summary gets the video's `margins`
    timeline: str
    window_vectors: str | None


def predict_video(task: PredictTask, labeller: Labeller, settings: Settings) -> None:
    from motionbeam.encoding.windows import sliding_windows  # here, as it loads Numba

    clip, model = task.clip, _load_model(task.vector.codebooks[0])
    first = clip.source.video.first_frame
    count = clip.source.expected_frames
    clock, fps = clip.source.clock, clip.source.info.fps
    # A window shorter than a track could pass for a still one.
    shortest = (settings.trajectories.track_length + 1) * clock.stride(settings.video.fps)
    length = max(shortest, round((settings.timeline.window_seconds or 0) * fps))
    step = max(1, round(fps * (settings.timeline.step_seconds or length / fps / 4)))
    requests = [
        (task.vector.codebooks, windows)
        for windows in ([(first, first + count)], sliding_windows(first, count, length, step))
    ]
    summary: Counter[str] = Counter()
    whole = []

    def windows() -> Iterator["Encoded"]:
        for request, encoded in encode_windows(clip, requests, settings, summary):
            if request:
                yield encoded
            else:
                whole.append(encoded.vector)

    with contextlib.ExitStack() as stack:
        timeline = stack.enter_context(parquet.writing(task.timeline, TIMELINE))
        kept = task.window_vectors and stack.enter_context(
            parquet.writing(task.window_vectors, WINDOW_VECTORS)
        )
        encoded = windows()
        while batch := list(islice(encoded, BATCH_WINDOWS)):
            vectors = np.array([one.vector for one in batch])
            rows = _timeline_rows(clip.video_id, clock, batch, margins(vectors, model), labeller)
            timeline.write_table(rows)
            if kept:
                kept.write_table(
                    rows.select(WINDOW_VECTORS.names[:-1]).append_column(
                        "vector", to_float_lists(vectors)
                    )
                )
    scores = margins(np.array(whole), model)[0].tolist()
    write_vector(task.vector, clip, whole[0], {**summary, "margins": scores})


def _timeline_rows(
    video_id: str, clock: Clock, batch: Sequence["Encoded"], scores: np.ndarray, labeller: Labeller
) -> pa.Table:
    rows = []
    for encoded, own in zip(batch, scores.tolist(), strict=True):
        (start, stop), count = encoded.window, encoded.num_trajectories
        judged = labeller.scores(own, is_still=not count)
        rows.append(
            {
                "video_id": video_id,
                "start_frame": start,
                "end_frame": stop - 1,
                "start_seconds": float(clock.seconds(start)),
                "end_seconds": float(clock.seconds(stop)),
                "predicted": labeller.best(judged, is_still=not count),
                "scores": judged,
                "num_trajectories": count,
            }
        )
    return pa.Table.from_pylist(rows, TIMELINE)
