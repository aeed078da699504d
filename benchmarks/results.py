"""Reading results and looking at them: query, open_run, draw and report."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.dataset as ds

import motionbeam
from benchmarks import floors, made_up_runs
from benchmarks.data_set import recognize
from benchmarks.measure import MOTIONBEAM, Cost, measure, measure_call
from benchmarks.table import Row
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.report.movies import write_mp4
from motionbeam.video.decoding import VideoReader

QUERIES = {
    "one video": "SELECT avg(list_sum(hof)) FROM {table} WHERE video_id = '{video_id}'",
    "a column": "SELECT video_id, avg(length) FROM {table} GROUP BY ALL",
    "a descriptor": "SELECT avg(hof[9]) FROM {table}",
}


def row(
    work: str,
    name: str,
    ours: Cost,
    peer: str = "",
    theirs: Cost | None = None,
    floor: float | None = None,
) -> Row:
    return Row(
        work,
        name,
        ours.cpu_seconds,
        ours.peak_megabytes,
        peer,
        theirs and theirs.cpu_seconds,
        floor,
    )


def rows(options: Namespace) -> Iterator[Row]:
    run, _ = recognize(options)
    videos = motionbeam.open_run(run).table("videos").sort_by("num_trajectories").to_pylist()
    yield from time_reading(run, videos[len(videos) // 2]["video_id"])
    yield from time_drawing(run, videos[len(videos) // 2], options.folder / "drawn.mp4")
    yield from time_reports(options.folder)


def time_reading(run: Path, video_id: str) -> Iterator[Row]:
    quoted, files = video_id.replace("'", "''"), f"'{run}/trajectories/*.parquet'"
    for name, template in QUERIES.items():
        sql, plain = (
            template.format(table=one, video_id=quoted) for one in ("trajectories", files)
        )
        ours, _ = measure_call(lambda sql=sql: motionbeam.query(run, sql), 2)
        theirs, _ = measure_call(lambda plain=plain: duckdb.connect().sql(plain).fetchall(), 2)
        yield row("query()", name, ours, "DuckDB on the files", theirs)
        theirs = measure(
            sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1]).show()", plain
        )
        yield row("query", name, measure(*MOTIONBEAM, "query", run, sql), "a DuckDB script", theirs)
    ours, _ = measure_call(lambda: motionbeam.open_run(run).trajectories(video_id), 3)
    wanted = ds.field("video_id") == video_id
    theirs, table = measure_call(
        lambda: ds.dataset(run / "trajectories").to_table(filter=wanted), 3
    )
    floor = floors.of_bytes(table.nbytes)
    yield row("open_run().trajectories", "one video", ours, "pyarrow.dataset", theirs, floor)


def time_drawing(run: Path, video: dict, out: Path) -> Iterator[Row]:
    def transcode() -> None:
        with VideoReader(video["uri"]) as reader:
            write_mp4(str(out), reader.frames(), video["fps"])

    size, name = min(video["width"], video["height"]), f"{video['num_trajectories']:,} tracks"
    baseline = "decoding and encoding alone", measure_call(transcode, 2)[0]
    name_in_run = video["video_id"]
    ours, _ = measure_call(
        lambda: motionbeam.draw(run, name_in_run, out, size=size, overwrite=True), 2
    )
    yield row("draw()", name, ours, *baseline)
    command = measure(
        *MOTIONBEAM, "draw", run, name_in_run, "--out", out, "--size", size, "--overwrite"
    )
    yield row("draw", name, command, *baseline)


def time_reports(folder: Path) -> Iterator[Row]:
    drawn = draw_clip("wave", made_up_runs.NUM_FRAMES, np.random.default_rng(0))
    write_video(clip := folder / "clip.avi", np.array([frame for frame, _ in drawn]))
    classes = [f"Action{number:03}" for number in range(101)]
    for job, make in (
        ("recognize", made_up_runs.recognition_run),
        ("detect", made_up_runs.detection_run),
    ):
        if not (run := folder / f"made-up-{job}").exists():
            make(str(run), str(clip), classes, 13_320)
        shutil.rmtree(run / "cache/report", ignore_errors=True)
        yield row(
            f"report, of {job}", "101 classes, 13,320 videos", measure(*MOTIONBEAM, "report", run)
        )
