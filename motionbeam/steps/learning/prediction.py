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
from motionbeam.classify.familiarity import Familiarity
from motionbeam.classify.labelling import Labeller, Opinion, Verdict
from motionbeam.encoding.layout import Encoded, sliding_windows
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.records import FailedVideo, Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import TIMELINE, WINDOW_VECTORS, to_float_lists
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.calibration import MOVING, STILL, part_for, with_unit_channels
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
from motionbeam.steps.summaries import add_summary, read_summary
from motionbeam.store import parquet
from motionbeam.store.arrays import read_arrays
from motionbeam.store.run_folder import RunFolder

BATCH_WINDOWS = 64

_load = functools.lru_cache(maxsize=2)(read_arrays)  # a file's name is its content's key


@dataclass(frozen=True)
class Judge:
    """A saved classifier, which labels vectors."""

    labeller: Labeller
    arrays: str  # its files
    calibration: str | None
    settings: Settings

    def verdicts(self, batch: Sequence[Encoded]) -> list[Verdict]:
        is_still = [not one.num_trajectories for one in batch]
        moving = [one for one in batch if one.num_trajectories]
        still = [one for one in batch if not one.num_trajectories]
        of_moving = iter(self._opinions(moving, MOVING))
        of_still = iter(self._opinions(still, STILL) if self.settings.appearance.model else ())
        return [
            self.labeller.judge(next(of_still if own else of_moving, None), own) for own in is_still
        ]

    def _opinions(self, batch: Sequence[Encoded], kind: str) -> Sequence[Opinion]:
        if not batch:
            return []
        model, vectors = _load(self.arrays), np.array([one.vector for one in batch])
        scores = margins(vectors, part_for(STILL, model) if kind == STILL else model)
        found = part_for(kind, _load(self.calibration)) if self.calibration else {}
        [sharpness] = found.get("sharpness", [None])
        accepted = np.ones(scores.shape, bool)
        if sharpness is not None:
            familiarity = Familiarity(*(found[name] for name in Familiarity._fields))
            runs_straight = [one.num_straight > 0.75 * one.num_trajectories for one in batch]
            accepted = familiarity.accepts(
                with_unit_channels(vectors, self.settings), scores, runs_straight
            )
        is_forced = self.settings.prediction.force_choice
        return [
            Opinion(own, sharpness, None if is_forced else is_familiar)
            for own, is_familiar in zip(scores.tolist(), accepted.tolist(), strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class ClassifiedVideo(EncodedVideo):
    prediction: Prediction
    windows: Sequence[str] = ()  # its file of `timeline`, and any of `window_vectors`


@dataclass(frozen=True, kw_only=True)
class PredictTask(Task):
    video: ClassifiedVideo


def prediction_stage(judge: Judge) -> Stage:
    function = each(predict_video, judge=judge)
    return encoding_stage(function, ("vectors", "timeline", "window_vectors"), judge.settings)


def plan_prediction(tracked: TrackedVideo, judge: Judge, run: RunFolder) -> Plan[ClassifiedVideo]:
    settings = judge.settings
    encoded = with_vectors(tracked, [(Codebooks(None, (judge.arrays,)), "test")], run, settings)
    video = ClassifiedVideo(**vars(encoded), prediction=encoded.blank_prediction(None))
    if not video.vectors:
        return Plan(video)
    vector = video.vectors[None].url
    name = f"{keys.timeline_key(vector, judge.calibration, settings)}.parquet"
    tables = ["timeline", *["window_vectors"] * settings.timeline.keep_vectors]
    video = replace(video, windows=[run.path(table, name) for table in tables])
    outputs, cost = (vector, *video.windows), encoding_cost(video, 2)
    return Plan(video, [PredictTask(name=video.video_id, outputs=outputs, cost=cost, video=video)])


def finish_prediction(
    outcome: Outcome[ClassifiedVideo], judge: Judge, run: RunFolder
) -> list[ClassifiedVideo | FailedVideo]:
    video, *damage = finish_encoding(outcome, run)
    if isinstance(video, FailedVideo):
        return [video]
    prediction = video.blank_prediction(None)
    if video.vectors:
        prediction = replace(prediction, **_stored_verdict(video, judge)._asdict())
    else:
        run.set_aside(video.windows)
    return [replace(video, prediction=prediction), *damage]


def _stored_verdict(video: ClassifiedVideo, judge: Judge) -> Verdict:
    """It is in the summary of the timeline. A model without calibration needs only the margins."""
    if judge.calibration:
        return Verdict(*read_summary(video.windows[0])["verdict"])
    is_still, found = not video.num_trajectories, read_summary(video.vectors[None].url)
    return judge.labeller.judge(None if is_still else Opinion(found["margins"]), is_still)


def predict_video(task: PredictTask, judge: Judge) -> None:
    video, vector, source = task.video, task.video.vectors[None], task.video.source
    settings = judge.settings
    first, count, clock = source.video.first_frame, source.expected_frames, source.clock
    # A window shorter than a track could pass for a still one.
    shortest = (settings.trajectories.track_length + 1) * clock.stride(settings.video.fps)
    length = max(shortest, round((settings.timeline.window_seconds or 0) * clock.fps))
    step = max(1, round(clock.fps * (settings.timeline.step_seconds or length / clock.fps / 4)))
    requests = [
        Request(vector.codebooks, windows, counts_straight=True)
        for windows in ([(first, first + count)], sliding_windows(first, count, length, step))
    ]
    summary: Counter[str] = Counter()
    whole = []

    def windows() -> Iterator[Encoded]:
        for request, encoded in encode_windows(video, requests, settings, summary):
            if request:
                yield encoded
            else:
                whole.append(encoded)

    with contextlib.ExitStack() as stack:
        timeline, *kept = (
            stack.enter_context(parquet.writing(url, schema))
            for url, schema in zip(video.windows, (TIMELINE, WINDOW_VECTORS), strict=False)
        )
        encoded = windows()
        while batch := list(islice(encoded, BATCH_WINDOWS)):
            rows = _timeline_rows(video.video_id, clock, batch, judge.verdicts(batch))
            timeline.write_table(rows)
            for writer in kept:
                vectors = to_float_lists(np.array([one.vector for one in batch]))
                places = rows.select(WINDOW_VECTORS.names[:-1])
                writer.write_table(places.append_column("vector", vectors))
        add_summary(timeline, {"verdict": judge.verdicts(whole)[0]})
    if vector.url in task.outputs:
        scores = margins(whole[0].vector[None], _load(judge.arrays))[0].tolist()
        write_vector(vector, video.video_id, whole[0].vector, {**summary, "margins": scores})


def _timeline_rows(
    video_id: str, clock: Clock, batch: Sequence[Encoded], verdicts: Sequence[Verdict]
) -> pa.Table:
    rows = [
        {
            "video_id": video_id,
            "start_frame": start,
            "end_frame": stop - 1,
            "start_seconds": float(clock.seconds(start)),
            "end_seconds": float(clock.seconds(stop)),
            "num_trajectories": count,
            **verdict._asdict(),
        }
        for ((start, stop), count, *_), verdict in zip(batch, verdicts, strict=True)
    ]
    return pa.Table.from_pylist(rows, TIMELINE)
