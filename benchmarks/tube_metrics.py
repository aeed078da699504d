"""Time tube linking and evaluation on generated data."""

import functools
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import floors
from benchmarks.measure import MOTIONBEAM, measure, measure_call
from benchmarks.table import Row
from motionbeam.metrics.tube_map import evaluate_tubes
from motionbeam.schemas.tables import ANNOTATIONS, TUBES
from motionbeam.schemas.tube_settings import LinkingSettings
from motionbeam.tubes.linking import link_tubes
from motionbeam.tubes.microtubes import MicroTubes

CLASSES = [f"class {index}" for index in range(24)]
H100_FRAMES_PER_SECOND = 6300  # the compiled network alone
CANDIDATES_PER_CLASS = 10
VIDEO_FRAMES = 180  # about the mean of UCF101-24


def random_boxes(rng: np.random.Generator, count: int) -> np.ndarray:
    corners = rng.uniform(0, (240, 110), (count, 2))
    return np.hstack([corners, corners + rng.uniform((40, 70), (120, 190), (count, 2))])


def full_steps(rng: np.random.Generator, frames: int, steady: bool) -> list[MicroTubes]:
    """Every class has all its candidates at every step: in fixed places, or in new ones."""
    classes = np.repeat(np.arange(len(CLASSES)), CANDIDATES_PER_CLASS)
    places = random_boxes(rng, len(classes))
    steps = []
    for frame in range(frames):
        if not steady:
            places = random_boxes(rng, len(classes))
        boxes = (places[:, None] + rng.normal(0, 2, (len(classes), 2, 4))).astype(np.float32)
        scores = rng.uniform(0.01, 0.08 if steady else 1, len(classes)).astype(np.float32)
        steps.append(MicroTubes(frame, frame + 1, boxes, scores, classes))
    return steps


def time_linking(name: str, steps: list[MicroTubes], trim: bool) -> Row:
    def link(some: list[MicroTubes]) -> int:
        return sum(map(len, link_tubes(some, "video", CLASSES, 25.0, LinkingSettings(), trim)))

    link(steps[:20])
    cost, _ = measure_call(lambda: link(steps))
    return Row(
        "Linking and trimming" if trim else "Linking",
        f"{len(steps):,} frames of 240 {name} candidates",
        cost.cpu_seconds,
        cost.peak_megabytes,
        "VGG-16 at an H100's rate",
        len(steps) / H100_FRAMES_PER_SECOND,
    )


def tube_table(
    rng: np.random.Generator, videos: np.ndarray, labels: np.ndarray, places: np.ndarray
) -> pa.Table:
    """A jittering tube for each entry, on 70% of its video's frames on average."""
    starts = rng.integers(0, 0.3 * VIDEO_FRAMES, len(videos))
    ends = rng.integers(0.7 * VIDEO_FRAMES, VIDEO_FRAMES, len(videos))
    frames = np.arange(VIDEO_FRAMES)
    tube, frame = np.nonzero((starts[:, None] <= frames) & (frames <= ends[:, None]))
    boxes = places[tube] + rng.normal(0, 5, (len(tube), 4))
    columns = {
        "video_id": pa.array([f"video {video}.mp4" for video in videos]).take(tube),
        "tube_id": tube,
        "label": pa.array(CLASSES).take(labels[tube]),
        "score": rng.random(len(videos))[tube],
        "frame": frame,
        "time_seconds": frame / 25,
        **dict(zip(("x1", "y1", "x2", "y2"), boxes.T, strict=True)),
        "frame_score": rng.random(len(tube)),
        "start_frame": starts[tube],
        "end_frame": ends[tube],
    }
    return pa.table(columns).cast(ANNOTATIONS)


def time_evaluation(
    rng: np.random.Generator, folder: Path, num_videos: int = 900, tubes_per_video: int = 20
) -> Iterator[Row]:
    videos = np.arange(num_videos * 3 // 2) % num_videos  # half the videos have two actors
    labels, places = videos % len(CLASSES), random_boxes(rng, len(videos))
    truth = tube_table(rng, videos, labels, places)
    # Every detection follows an actor; a quarter are given its class, the rest a random one.
    actors = rng.integers(0, len(videos), num_videos * tubes_per_video)
    guesses = rng.integers(0, len(CLASSES), len(actors))
    guesses = np.where(rng.random(len(actors)) < 0.25, labels[actors], guesses)
    tubes = tube_table(rng, videos[actors], guesses, places[actors]).select(TUBES.names)
    name, floor = f"{num_videos} videos, {len(tubes):,} boxes", floors.of_bytes(tubes.nbytes)
    for protocol in ("voc", "act"):
        cost, _ = measure_call(functools.partial(evaluate_tubes, truth, tubes, protocol))
        yield Row(
            f"Tube mAP, {protocol}",
            name,
            cost.cpu_seconds,
            cost.peak_megabytes,
            floor_seconds=floor,
        )
    truth_file, tubes_file = folder / "truth.parquet", folder / "tubes.parquet"
    pq.write_table(truth, truth_file)
    pq.write_table(tubes, tubes_file)
    cost = measure(*MOTIONBEAM, "evaluate-tubes", "--truth", truth_file, "--tubes", tubes_file)
    yield Row("evaluate-tubes", name, cost.cpu_seconds, cost.peak_megabytes, floor_seconds=floor)


def rows(options: Namespace) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, steady in (("weak, steady", True), ("random", False)):
        steps = full_steps(rng, 10_000, steady)
        yield from (time_linking(name, steps, trim) for trim in (False, True))
    yield from time_evaluation(rng, options.folder)
