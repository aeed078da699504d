"""Jobs at full size, on generated inputs.

python -m benchmarks.scale long-video     one video of 1 and of 10 minutes
python -m benchmarks.scale ten-hours      `recognize --events` of one recording, killed and resumed
python -m benchmarks.scale rare-events    the figures on recordings that are 90% background
python -m benchmarks.scale many-videos N  `extract` of N tiny videos, and its rerun
python -m benchmarks.scale many-labels N  `recognize` of them
python -m benchmarks.scale graph-size N   what is submitted to a cluster, for 100 and for N
python -m benchmarks.scale svm            the SVM stage at UCF101's size (needs 6 GB of disk)
"""

import argparse
import csv
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import apache_beam as beam
import av
import cv2
import duckdb
import numpy as np

import motionbeam
from benchmarks.measure import MOTIONBEAM, measure, own_peak_megabytes, print_machine
from motionbeam import transforms
from motionbeam.datasets.synthetic import FPS, draw_clip, write_video
from motionbeam.datasets.synthetic_recordings import write_recordings
from motionbeam.execution.job import Job
from motionbeam.report.movies import write_mp4
from motionbeam.schemas.measures import event_measures
from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.codebooks import Codebooks
from motionbeam.steps.learning.vectors import with_vectors, write_vector
from motionbeam.store.run_folder import RunFolder
from motionbeam.video.decoding import VideoReader


def children_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def count_rows(run: Path, condition: str = "true") -> int:
    rows = duckdb.read_parquet(str(run / "trajectories/**/*.parquet")).filter(condition)
    return rows.count("*").fetchall()[0][0]


def long_video(folder: Path, _: int) -> None:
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


def ten_hours(folder: Path, _: int) -> None:
    """Ten generated minutes at 96×72, sixty times over. Only its costs mean anything."""
    write_recordings(folder, 1, 600, pause_seconds=13)
    short, long, num_frames = folder / "short.mp4", folder / "long.mp4", 600 * FPS
    with VideoReader(str(folder / "videos/recording_1.avi")) as reader:
        small = (cv2.resize(one, (96, 72), interpolation=cv2.INTER_AREA) for one in reader.frames())
        write_mp4(str(short), small, FPS)
    with av.open(short) as source, av.open(long, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for repeat in range(60):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux()):
                shift = round(repeat * 600 / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = stream
                target.mux(packet)
    _, *rows = csv.reader((folder / "events.csv").read_text().splitlines())
    lines = [
        f"{label},{int(first) + start},{int(last) + start}"
        for start in range(0, 60 * num_frames, num_frames)
        for _, label, first, last in rows
    ]
    (log := folder / "long.csv").write_text("\n".join(["label,start_frame,end_frame", *lines]))
    command = *MOTIONBEAM, "recognize", long, "--events", log, "--out", (run := folder / "run")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and len(list(run.glob("cache/bins/*.parquet"))) < 200:
            time.sleep(1)
        job.kill()
    kept = {path: path.stat().st_mtime for path in run.glob("cache/bins/*.parquet")}
    cost = measure(*command)
    assert all(path.stat().st_mtime == written for path, written in kept.items())
    print(f"{len(lines):,} events; killed with {len(kept)} of 600 segments done, and then {cost}")


def rare_events(folder: Path, _: int) -> None:
    write_recordings(folder, 4, 240, pause_seconds=14, seed=2)
    result = motionbeam.recognize(folder / "videos", folder / "run", events=folder / "events.csv")
    frames = "true_events, range(start_frame, end_frame + 1) AS frames(frame)"
    sql = f"SELECT count(DISTINCT (video_id, frame)) FROM {frames}"
    busy = motionbeam.query(result.run, sql)[0][0].as_py() / (4 * 240 * FPS)
    print(f"{1 - busy:.0%} background, {result.metrics['num_true_bouts']} bouts:")
    print(event_measures(result.metrics))


def tiny_videos(folder: Path, count: int, num_frames: int = 17) -> Path:
    """Links to a clip of each of two classes. A video's id is part of its key, so each is work."""
    for label in ("jump", "wave"):
        clip = draw_clip(label, num_frames, np.random.default_rng(0))
        frames = [cv2.resize(frame, (64, 48), interpolation=cv2.INTER_AREA) for frame, _ in clip]
        (own := folder / f"videos-{count}" / label).mkdir(parents=True)
        for number in range(count // 2):
            if number % 10_000 == 0:  # a file can have only so many links
                write_video(first := own / f"{number}.avi", np.array(frames))
            else:
                os.link(first, own / f"{number}.avi")
    return own.parent


def many_videos(folder: Path, count: int) -> None:
    # Past 20,000, the clips are too short for tracks, as the launcher is what is being measured.
    videos, run = tiny_videos(folder, count, 17 if count <= 20_000 else 2), folder / "run"
    for name in ("first run", "rerun"):
        cost = measure(*MOTIONBEAM, "extract", videos, "--out", run, "--method", "dt")
        print(f"{count} videos, {name}: {cost}")
    for condition in ("true", "video_id = 'jump/7.avi'"):
        start = time.perf_counter()
        rows = count_rows(run, condition)
        print(f"  DuckDB: {rows} rows where {condition}, {time.perf_counter() - start:.2f} s")


def many_labels(folder: Path, count: int) -> None:
    videos = tiny_videos(folder, count)
    rows = [
        f"{path},{path.parent.name},{'train' if int(path.stem) % 5 else 'test'}"
        for path in videos.glob("*/*")
    ]
    (manifest := folder / "list.csv").write_text("\n".join(["path,label,role", *rows]))
    settings = {"encoding": {"num_components": 2, "num_samples": 20_000}}
    start = time.perf_counter()
    motionbeam.recognize(manifest, folder / "run", method="dt", settings=settings)
    print(f"{time.perf_counter() - start:.0f} s, the launcher {own_peak_megabytes():.0f} MB")


def graph_size(folder: Path, count: int) -> None:
    runner = motionbeam.Runner(beam_args=["--runner=FlinkRunner"])
    for videos in (tiny_videos(folder, 100), tiny_videos(folder, count)):
        for job in (motionbeam.extract, motionbeam.recognize):
            [checked] = motionbeam.dry_run(job, videos, folder / "run", runner=runner)
            print(f"{job.__name__} of {videos.name}: {checked.graph.ByteSize():,} bytes")


def svm(folder: Path, _: int) -> None:
    num_videos, num_training, num_classes, size = 13_320, 9537, 101, 109_056
    classes, random = [f"{number:03}" for number in range(num_classes)], np.random.default_rng(0)
    run, settings = RunFolder(folder), motionbeam.Settings().updated({"job": {"save_model": False}})

    def encoded(number: int) -> transforms.EncodedVideo:
        role, label = "train" if number < num_training else "test", classes[number % num_classes]
        video = Video(f"{number:05}", f"{number}", (label,), roles=((1, role),))
        source = InspectedVideo(video, video.video_id, VideoInfo(320, 240, 25, 200))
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
    cases = {
        "long-video": long_video,
        "ten-hours": ten_hours,
        "rare-events": rare_events,
        "many-videos": many_videos,
        "many-labels": many_labels,
        "graph-size": graph_size,
        "svm": svm,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("count", type=int, nargs="?", default=20_000, help="of tiny videos")
    arguments = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        cases[arguments.case](Path(folder), arguments.count)


if __name__ == "__main__":
    main()
