"""Run folders of any size with random results, for timing and testing the report."""

import numpy as np
import pyarrow as pa

from motionbeam.metrics.accuracy import score_predictions
from motionbeam.metrics.tube_map import evaluate_tubes
from motionbeam.schemas import tables
from motionbeam.schemas.settings import Settings
from motionbeam.store import files, parquet
from motionbeam.store.keys import make_key
from motionbeam.store.run_folder import TRUTH, RunFolder

WIDTH, HEIGHT, NUM_FRAMES = 160, 120, 30  # every video is one clip of this size


def start_run(url: str, clip: str, classes: list[str], count: int, tracked: bool) -> RunFolder:
    run, rows = RunFolder(url), []
    for number in range(count):
        label = classes[number % len(classes)]
        rows.append(
            {"video_id": f"{label}/v_{number:05}.avi", "uri": clip, "label": label}
            | {"width": WIDTH, "height": HEIGHT, "fps": 25.0, "num_frames": NUM_FRAMES}
            | {"num_trajectories": 500 + number if tracked else None, "status": "ok"}
            | {"key": make_key(number), "first_frame": 0}
        )
    with run.claim():
        run.write_settings(Settings())
        run.write_table("videos", pa.Table.from_pylist(rows, tables.VIDEOS))
    return run


def recognition_run(url: str, clip: str, classes: list[str], count: int) -> RunFolder:
    """Each video is tested in one of three splits, and about a sixth of them get a wrong label."""
    run, random = start_run(url, clip, classes, count, tracked=True), np.random.default_rng(0)
    rows = run.read_table("videos", tables.VIDEOS).to_pylist()
    for number, row in enumerate(rows):
        scores = random.normal(-1, 0.25, len(classes)).astype(np.float32)
        scores[number % len(classes)] += random.normal(1.2, 0.5)
        scores[(number + 7) % len(classes)] += 0.4
        row |= {"split": number // len(classes) % 3 + 1, "scores": scores.tolist()}
        row["predicted"] = classes[scores.argmax()]
    figures = score_predictions(rows, {row["video_id"]: [row["label"]] for row in rows}, classes)
    run.write_table("predictions", pa.Table.from_pylist(rows, tables.PREDICTIONS))
    about = {"grouping": "three random splits", "measure": "accuracy"}
    run.write_document("metrics.json", files.to_json(about | figures))
    return run


def detection_run(url: str, clip: str, classes: list[str], count: int) -> RunFolder:
    """Each video has a true tube of two key frames, and three found ones that stray from it."""
    run, random = start_run(url, clip, classes, count, tracked=False), np.random.default_rng(0)
    truth, found, box = [], [], np.array([50, 20, 110, 100])

    def tube(row: dict, frames: range, corners: np.ndarray, **more: object) -> list[dict]:
        own = row | dict(zip(("x1", "y1", "x2", "y2"), corners.tolist(), strict=True)) | more
        span = {"start_frame": frames[0], "end_frame": frames[-1]}
        return [own | span | {"frame": frame} for frame in frames]

    for row in run.read_table("videos", tables.VIDEOS).sort_by("video_id").to_pylist():
        truth += tube(row, range(5, 26, 20), box, tube_id=0)
        rows = []
        for number, label in enumerate((row["label"], row["label"], str(random.choice(classes)))):
            frames = range(random.integers(10), random.integers(18, NUM_FRAMES))
            corners, score = box + random.normal(0, 4 + 8 * number, 4), random.random()
            rows += tube(
                row, frames, corners, tube_id=number, label=label, score=score / (1 + number)
            )
        found.append(pa.Table.from_pylist(rows, tables.TUBES))
        parquet.write_table(run.path("tubes", f"{row['key']}.parquet"), found[-1])
    run.write_table(TRUTH, annotations := pa.Table.from_pylist(truth, tables.ANNOTATIONS))
    figures = evaluate_tubes(annotations, pa.concat_tables(found))
    run.write_document("metrics.json", files.to_json(figures))
    return run
