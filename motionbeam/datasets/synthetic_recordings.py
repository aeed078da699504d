"""Generated long recordings with their event log: a stick figure before a fixed camera.

It sways all the time, and now and then kicks, jumps or waves. It may wave while it does either.
"""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from motionbeam.datasets.synthetic import FPS, HEIGHT, WIDTH, Figure, backdrop, pose, write_video
from motionbeam.schemas.events import Bout

BOUT_SECONDS = {"kick": (0.4, 0.8), "jump": (0.8, 1.6), "wave": (1.5, 3.0)}
_EASING_FRAMES = 3  # in which the figure goes from one posture to another


def write_recordings(
    folder: Path, count: int, seconds: float, pause_seconds: float = 2, seed: int = 0
) -> None:
    """Write videos/*.avi and events.csv. A pause between bouts lasts about `pause_seconds`."""
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    rows: list[Sequence[object]] = [("video_id", "label", "start_frame", "end_frame")]
    for number in range(count):
        random, name = np.random.default_rng([seed, number]), f"recording_{number + 1}.avi"
        bouts = list(_script(round(seconds * FPS), pause_seconds, random))
        write_video(folder / "videos" / name, _film(bouts, round(seconds * FPS), random))
        rows += [(name, label, start, stop - 1) for start, stop, label, _ in bouts]
    with (folder / "events.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _script(num_frames: int, pause_seconds: float, random: np.random.Generator) -> Iterator[Bout]:
    def bout(start: int, label: str) -> Bout:
        return Bout(start, start + round(FPS * random.uniform(*BOUT_SECONDS[label])), label)

    end = 0
    while True:
        start = end + round(FPS * pause_seconds * random.uniform(0.4, 1.6))
        scene = [bout(start, str(random.choice(list(BOUT_SECONDS))))]
        if scene[0].label == "wave" and random.random() < 0.5:
            scene.append(bout(start + int(random.integers(FPS)), "jump"))
        if (end := max(one.stop for one in scene)) > num_frames:
            return
        yield from scene


def _film(
    bouts: Sequence[Bout], num_frames: int, random: np.random.Generator
) -> Iterator[NDArray[np.uint8]]:
    background, figure = backdrop((WIDTH, HEIGHT), random), Figure.chosen(random)
    period, sway = random.uniform(10, 14), random.uniform(30, 60, 2)
    is_acting = {label: np.zeros(num_frames) for label in BOUT_SECONDS}
    for start, stop, label, _ in bouts:
        is_acting[label][start:stop] = 1
    easing = np.ones(_EASING_FRAMES) / _EASING_FRAMES
    shares = {label: np.convolve(own, easing, "same") for label, own in is_acting.items()}
    for time in range(num_frames):
        phase, rest = 2 * np.pi * time / period, pose("rest", 0)
        joints = rest + sum(own[time] * (pose(one, phase) - rest) for one, own in shares.items())
        frame = background.copy()
        figure.draw(frame, joints, np.sin(np.pi * time / sway) * (8, 1.5))
        yield frame
