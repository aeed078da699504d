"""A small labelled video set, drawn from a seed: stick figures before a moving camera.

Figures, backgrounds and camera paths come from the same distribution in every class. Only the
movement differs.
"""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionbeam.opencv import cv2

ACTIONS = ("cartwheel", "jump", "kick", "wave")
WIDTH, HEIGHT, FPS = 160, 120, 25
_MARGIN = 40  # of the background, round the frame
_SUBPIXEL_BITS = 4


def write_video_set(folder: Path, per_class: int = 10, num_frames: int = 40, seed: int = 0) -> None:
    """Write videos/<class>/*.avi, their boxes as tubes.csv, and one split under splits/."""
    rows: list[list[object]] = [["video_id", "tube_id", "label", "frame", "x1", "y1", "x2", "y2"]]
    lists: dict[str, list[str]] = {"train": [], "test": []}
    for action_number, action in enumerate(ACTIONS):
        (folder / "videos" / action).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            video_id = f"{action}/{action}_{number:02}.avi"
            lists["test" if number < 0.3 * per_class else "train"].append(video_id)
            random = np.random.default_rng([seed, action_number, number])
            frames, boxes = zip(*draw_clip(action, num_frames, random), strict=True)
            write_video(folder / "videos" / video_id, frames)
            rows += [[video_id, 0, action, frame, *box.round(1)] for frame, box in enumerate(boxes)]
    with (folder / "tubes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / "splits").mkdir(exist_ok=True)
    for role, video_ids in lists.items():
        (folder / "splits" / f"{role}list01.txt").write_text("\n".join(video_ids) + "\n")


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], fps: float = FPS) -> None:
    """Save (height, width, 3) BGR frames as Motion JPEG, with OpenCV's built-in encoder."""
    first = next(frames := iter(frames))
    codec, size = cv2.VideoWriter.fourcc(*"MJPG"), (first.shape[1], first.shape[0])
    writer = cv2.VideoWriter(str(path), cv2.CAP_OPENCV_MJPEG, codec, fps, size)
    if not writer.isOpened():
        raise OSError(f"cannot write {path}")
    for frame in itertools.chain([first], frames):
        writer.write(frame)
    writer.release()


class Figure(NamedTuple):
    colour: list[float]
    height: float
    centre: NDArray[np.float64]

    @classmethod
    def chosen(cls, random: np.random.Generator) -> "Figure":
        colour, height = random.uniform(190, 255, 3).tolist(), random.uniform(42, 56)
        return cls(
            colour, height, np.array([WIDTH, HEIGHT]) / 2 + random.uniform(-1, 1, 2) * (25, 8)
        )

    def draw(self, frame: np.ndarray, posed: np.ndarray, shift: np.ndarray) -> NDArray[np.float64]:
        """Draw the joints of a `pose`, and return their box: x1, y1, x2, y2."""
        joints, thickness = self.centre + shift + self.height * posed, round(self.height / 10)
        head, neck, hip, *ends = (joints * 2**_SUBPIXEL_BITS).round().astype(int).tolist()
        for joint, end in zip((hip, neck, neck, hip, hip), (neck, *ends), strict=True):
            cv2.line(frame, joint, end, self.colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        radius = thickness * 2**_SUBPIXEL_BITS
        cv2.circle(frame, head, radius, self.colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
        box = np.array([joints.min(0) - thickness, joints.max(0) + thickness])
        return np.asarray(box.clip(0, (WIDTH, HEIGHT)).ravel())


def backdrop(size: tuple[int, int], random: np.random.Generator) -> NDArray[np.uint8]:
    blotches = random.uniform(20, 130, (size[1] // 8, size[0] // 8, 3)).astype(np.uint8)
    return np.asarray(cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC), np.uint8)


def draw_clip(
    action: str, num_frames: int, random: np.random.Generator
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.float64]]]:
    """Each BGR frame, with the figure's box: x1, y1, x2, y2."""
    background = backdrop((WIDTH + 2 * _MARGIN, HEIGHT + 2 * _MARGIN), random)
    figure = Figure.chosen(random)
    sway, sway_phase = random.uniform(4, (14, 7)), random.uniform(0, 2 * np.pi, 2)
    period, start = random.uniform(16, 24), random.uniform(0, 2 * np.pi)
    for time in range(num_frames):
        camera = sway * np.sin(time / 8 + sway_phase)
        shift = np.column_stack([np.eye(2), camera - _MARGIN])
        frame = cv2.warpAffine(background, shift, (WIDTH, HEIGHT))
        box = figure.draw(frame, pose(action, start + 2 * np.pi * time / period), camera)
        yield np.asarray(frame, np.uint8), box


def pose(action: str, phase: float) -> NDArray[np.float64]:
    """(7, 2) x, y of the head, neck, hip, hands and feet, for a figure of height 1 at 0, 0."""
    swing = np.sin(phase)
    arms = 2.1 + 0.6 * swing if action == "wave" else 0.7  # radians from hanging down
    legs = 0.85 + 0.4 * swing if action == "kick" else 0.25
    head, neck, hip = np.array([[0, -0.42], [0, -0.28], [0, 0.1]])
    hands = [neck + 0.38 * np.array([side * np.sin(arms), np.cos(arms)]) for side in (-1, 1)]
    feet = [hip + 0.42 * np.array([side * np.sin(legs), np.cos(legs)]) for side in (-1, 1)]
    joints = np.array([head, neck, hip, *hands, *feet])
    if action == "cartwheel":
        cos, sin = np.cos(phase / 2), np.sin(phase / 2)
        return joints @ np.array([[cos, sin], [-sin, cos]])
    return joints + np.array([0, 0.2 * swing * (action == "jump")])
