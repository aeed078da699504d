"""Score a new video, and each window of it, with a saved model."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from motionbeam import keys
from motionbeam.classify.labelling import Labeller
from motionbeam.encoding.layout import Encoded, sliding_windows
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.records import FailedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import TIMELINE, WINDOW_VECTORS, to_float_lists
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.codebooks import Codebooks
from motionbeam.steps.learning.features import Request, encode_windows
from motionbeam.steps.learning.svms import margins
from motionbeam.steps.learning.vectors import (
    EncodedVideo,
    encoding_cost,
    encoding_stage,
    finish_encoding,
    with_vectors,
    write_vector,
)
from motionbeam.steps.summaries import read_summary
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import RunFolder

BATCH_WINDOWS = 64

_load_model = functools.lru_cache(maxsize=1)(read_arrays)  # a file's name is its content's key


@dataclass(frozen=True, kw_only=True)
class ClassifiedVideo(EncodedVideo):
    prediction: Prediction
    windows: Sequence[str] = ()  # its file of `timeline`, and any of `window_vectors`


@dataclass(frozen=True, kw_only=True)
class PredictTask(Task):
    video: ClassifiedVideo  # the summary of whose vector gets its `margins`


def prediction_stage(labeller: Labeller, settings: Settings) -> Stage:
    function = each(predict_video, labeller=labeller, settings=settings)
    return encoding_stage(function, ("vectors", "timeline", "window_vectors"), settings)


def plan_prediction(
    tracked: TrackedVideo, model: str, run: RunFolder, settings: Settings
) -> Plan[ClassifiedVideo]:
    """`model` is the file of its arrays."""
    encoded = with_vectors(tracked, [(Codebooks(None, (model,)), "test")], run, settings)
    video = ClassifiedVideo(**vars(encoded), prediction=encoded.blank_prediction(None))
    if not video.vectors:
        return Plan(video)
    name = f"{keys.timeline_key(vector := video.vectors[None].url, settings)}.parquet"
    tables = ["timeline", *["window_vectors"] * settings.timeline.keep_vectors]
    video = replace(video, windows=[run.path(table, name) for table in tables])
    outputs, cost = (vector, *video.windows), encoding_cost(video, 2)
    return Plan(video, [PredictTask(name=video.video_id, outputs=outputs, cost=cost, video=video)])


def finish_prediction(
    outcome: Outcome[ClassifiedVideo], labeller: Labeller, run: RunFolder
) -> list[ClassifiedVideo | FailedVideo]:
    video, *damage = finish_encoding(outcome, run)
    if isinstance(video, FailedVideo):
        return [video]
    prediction = video.blank_prediction(None)
    if video.vectors:
        prediction = labeller.label(prediction, read_summary(video.vectors[None].url)["margins"])
    else:
        run.set_aside(video.windows)
    return [replace(video, prediction=prediction), *damage]


def predict_video(task: PredictTask, labeller: Labeller, settings: Settings) -> None:
    video, vector, source = task.video, task.video.vectors[None], task.video.source
    model = _load_model(vector.codebooks[0])
    first, count, clock = source.video.first_frame, source.expected_frames, source.clock
    # A window shorter than a track could pass for a still one.
    shortest = (settings.trajectories.track_length + 1) * clock.stride(settings.video.fps)
    length = max(shortest, round((settings.timeline.window_seconds or 0) * clock.fps))
    step = max(1, round(clock.fps * (settings.timeline.step_seconds or length / clock.fps / 4)))
    requests = [
        Request(vector.codebooks, windows)
        for windows in ([(first, first + count)], sliding_windows(first, count, length, step))
    ]
    summary: Counter[str] = Counter()
    whole = []

    def windows() -> Iterator[Encoded]:
        for request, encoded in encode_windows(video, requests, settings, summary):
            if request:
                yield encoded
            else:
                whole.append(encoded.vector)

    with contextlib.ExitStack() as stack:
        timeline, *kept = (
            stack.enter_context(parquet.writing(url, schema))
            for url, schema in zip(video.windows, (TIMELINE, WINDOW_VECTORS), strict=False)
        )
        encoded = windows()
        while batch := list(islice(encoded, BATCH_WINDOWS)):
            vectors = np.array([one.vector for one in batch])
            rows = _timeline_rows(video.video_id, clock, batch, margins(vectors, model), labeller)
            timeline.write_table(rows)
            for writer in kept:
                places = rows.select(WINDOW_VECTORS.names[:-1])
                writer.write_table(places.append_column("vector", to_float_lists(vectors)))
    scores = margins(np.array(whole), model)[0].tolist()
    write_vector(vector, video.video_id, whole[0], {**summary, "margins": scores})


def _timeline_rows(
    video_id: str, clock: Clock, batch: Sequence[Encoded], scores: np.ndarray, labeller: Labeller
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
