"""Jobs at full size, on generated inputs.

python -m benchmarks.scale long-video     one video of 1 and of 10 minutes
python -m benchmarks.scale many-videos    2,000 and 20,000 tiny videos
python -m benchmarks.scale svm            the SVM stage at UCF101's size (needs 6 GB of disk)
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import apache_beam as beam
import cv2
import duckdb
import numpy as np

import motionbeam
from benchmarks.measure import MOTIONBEAM, measure, print_machine
from motionbeam import transforms
from motionbeam.datasets.synthetic import FPS, draw_clip, write_video
from motionbeam.execution.job import Job
from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.codebooks import Codebooks
from motionbeam.steps.learning.vectors import with_vectors, write_vector
from motionbeam.store.run_folder import RunFolder


def children_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def count_rows(run: Path, condition: str = "true") -> int:
    rows = duckdb.read_parquet(str(run / "trajectories/**/*.parquet")).filter(condition)
    return rows.count("*").fetchall()[0][0]


def long_video(folder: Path) -> None:
    for minutes in (1, 10):
        path = folder / f"{minutes}.mp4"
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), FPS, (320, 240))
        for frame, _ in draw_clip("cartwheel", minutes * 60 * FPS, np.random.default_rng(0)):
            writer.write(cv2.resize(frame, (320, 240)))
        writer.release()
        variants = {"in segments": (), "whole": ("--set", "job.segment_frames=1000000")}
        for name, options in list(variants.items())[: 1 + (minutes > 1)]:
            run = folder / f"{minutes} {name}"
            cost = measure(*MOTIONBEAM, "extract", path, "--out", run, *options)
            print(f"{minutes} min, {name}: {count_rows(run)} trajectories, {cost}")


def many_videos(folder: Path) -> None:
    clip = draw_clip("jump", 17, np.random.default_rng(0))
    frames = np.array(
        [cv2.resize(frame, (64, 48), interpolation=cv2.INTER_AREA) for frame, _ in clip]
    )
    write_video(folder / "clip.avi", frames)
    for count in (2000, 20_000):
        videos, run = folder / f"videos-{count}", folder / f"run-{count}"
        for number in range(count):
            (videos / f"{number % 100}").mkdir(parents=True, exist_ok=True)
            os.link(folder / "clip.avi", videos / f"{number % 100}/{number}.avi")
        for name in ("first run", "rerun"):
            cost = measure(*MOTIONBEAM, "extract", videos, "--out", run, "--method", "dt")
            print(f"{count} videos, {name}: {cost}")
        for condition in ("true", "video_id = '7/7.avi'"):
            start = time.perf_counter()
            rows = count_rows(run, condition)
            print(f"  DuckDB: {rows} rows where {condition}, {time.perf_counter() - start:.2f} s")


def svm(folder: Path) -> None:
    num_videos, num_training, num_classes, size = 13_320, 9537, 101, 109_056
    classes, random = [f"{number:03}" for number in range(num_classes)], np.random.default_rng(0)
    run, settings = RunFolder(folder), motionbeam.Settings().updated({"job": {"save_model": False}})

    def encoded(number: int) -> transforms.EncodedVideo:
        role, label = "train" if number < num_training else "test", classes[number % num_classes]
        video = Video(f"{number:05}", "", (label,), roles=((1, role),))
        source = InspectedVideo(video, "", VideoInfo(320, 240, 25, 200))
        tracked = TrackedVideo(source, video.video_id, settings, (), num_trajectories=1)
        return with_vectors(tracked, [(Codebooks(1, ("none",)), role)], run, settings)

    clips = list(map(encoded, range(num_videos)))
    # Like real vectors, these share a direction and vary along a few hundred more, in which the
    # classes overlap; the rest is noise.
    axes = random.standard_normal((300, size), np.float32)
    centres = 0.3 * random.standard_normal((num_classes, 300), np.float32)
    centres[:, 0] = 8
    with run.claim():
        for start in range(0, num_videos, 256):
            some = clips[start : start + 256]
            places = centres[[int(clip.video_id) % num_classes for clip in some]]
            vectors = (places + random.standard_normal(places.shape, np.float32)) @ axes
            vectors += 30 * random.standard_normal(vectors.shape, np.float32)
            vectors *= 2 / np.linalg.norm(vectors, axis=1, keepdims=True)
            for clip, vector in zip(some, vectors, strict=True):
                write_vector(clip.vectors[1], clip.video_id, vector, {})
    for name, svm in (("streaming", {"max_kernel_videos": 0}), ("exact", {})):
        job, start_time = Job(run, None, []), time.perf_counter()
        with job.running(), job.pipeline() as pipeline:
            train = transforms.TrainClassifier(run.url, settings.updated({"svm": svm}))
            tested = (pipeline | beam.Create(clips) | train).videos
            right = tested | beam.Map(lambda one: 100 * (one.predicted == one.label))
            right | beam.combiners.Mean.Globally() | beam.Map(lambda mean: print(f"{mean:.2f}%"))
        print(
            f"{name}: {time.perf_counter() - start_time:.0f} s, the largest process so far "
            f"{children_peak_megabytes():.0f} MB"
        )


def main() -> None:
    cases = {"long-video": long_video, "many-videos": many_videos, "svm": svm}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    case = cases[parser.parse_args().case]
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        case(Path(folder))


if __name__ == "__main__":
    main()
