"""Generated clips of two kinds of moving figure, and a tiny detector trained on them."""

from types import SimpleNamespace

import cv2
import numpy as np
import pyarrow as pa
import pytest

from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.records import Video
from motionbeam.schemas.tables import ANNOTATIONS

WIDTH, HEIGHT, NUM_FRAMES = 160, 120, 30
FIGURES = {"tall": ((36, 66), (60, 255, 255)), "wide": ((70, 40), (255, 200, 60))}
ACTION = range(6, NUM_FRAMES)


def write_clip(folder, label, number):
    """A figure drifts over noise during ACTION. Returns the video and its annotation rows."""
    random = np.random.default_rng([len(label), ord(label[0]), number])
    size, colour = FIGURES[label]
    start, end = random.uniform(0, (WIDTH - size[0], HEIGHT - size[1]), (2, 2))
    scene = cv2.resize(random.integers(0, 110, (6, 8, 3), np.uint8), (WIDTH, HEIGHT))
    video = Video(f"{label}{number}.avi", str(folder / f"{label}{number}.avi"))
    writer = cv2.VideoWriter(video.uri, cv2.VideoWriter.fourcc(*"MJPG"), 25, (WIDTH, HEIGHT))
    tube = {"video_id": video.video_id, "tube_id": 0, "label": label}
    tube |= {"start_frame": ACTION[0], "end_frame": ACTION[-1]}
    rows = []
    for frame in range(NUM_FRAMES):
        image = scene.copy()
        if frame in ACTION:
            x, y = (start + (end - start) * frame / NUM_FRAMES).astype(int).tolist()
            image[y : y + size[1], x : x + size[0]] = colour
            box = {"x1": x, "y1": y, "x2": x + size[0], "y2": y + size[1]}
            rows.append(tube | box | {"frame": frame})
        writer.write(image)
    writer.release()
    return video, rows


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    clips = [write_clip(folder, label, number) for label in FIGURES for number in range(8)]
    videos = [video for video, _ in clips]
    return SimpleNamespace(
        videos=videos,
        annotations=pa.Table.from_pylist([row for _, rows in clips for row in rows], ANNOTATIONS),
        groups={video.video_id: video.video_id for video in videos},
    )


@pytest.fixture(scope="session")
def tiny_settings():
    return TubeSettings().updated(
        {
            "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 64},
            "training": {
                "steps": 200,
                "batch_size": 8,
                "learning_rate": 2e-3,
                "max_zoom_out": 1.3,
                "min_crop": 0.7,
                "pool_pairs": 256,
                "validation_share": 0.25,
                "device": "cpu",
                "precision": "float32",  # or the result would depend on the CPU
            },
            "detection": {"device": "cpu", "precision": "float32"},
        }
    )


@pytest.fixture(scope="session")
def trained(figures, tiny_settings, tmp_path_factory):
    """The folder, summary and progress reports of one whole training."""
    from motionbeam.gpu_stages.training import train_detector

    folder, reports = str(tmp_path_factory.mktemp("model")), []
    summary = train_detector(
        figures.videos,
        figures.annotations,
        figures.groups,
        tiny_settings,
        folder,
        0,
        reports.append,
    )
    return SimpleNamespace(folder=folder, summary=summary, reports=reports)
