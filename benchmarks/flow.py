"""Optical flow beside OpenCV's Farnebäck with the same levels and iterations, for one frame.

Ours also takes a 5×5 median on every level, and expands each frame once rather than twice.
"""

import itertools
from argparse import Namespace
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from benchmarks import floors
from benchmarks.measure import measure_call
from benchmarks.scenes import Scene
from benchmarks.table import Row
from motionbeam.flow.farneback import ITERATIONS, Farneback
from motionbeam.flow.pyramid import pyramid_levels
from motionbeam.simd import planes
from motionbeam.video.decoding import VideoReader

FRAMES = 9
SCENES = [
    Scene(160, 120, FRAMES, False),
    Scene(427, 241, FRAMES, True),
    Scene(1280, 720, FRAMES, False),
    Scene(1920, 1080, FRAMES, True),
]


def rows(options: Namespace) -> Iterator[Row]:
    for scene in SCENES:
        yield compare(str(scene), scene.draw())
    for clip in options.clip:
        with VideoReader(str(clip)) as reader:
            yield compare(clip.name, reader.frames(0, FRAMES - 1))


def compare(name: str, coloured: Iterable[np.ndarray]) -> Row:
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in coloured]
    height, width = frames[0].shape
    levels = pyramid_levels(width, height, 8, 32, np.sqrt(2))
    farneback, grey = Farneback(levels), planes(height, width, dtype=np.uint8)
    expansions, flow = [farneback.new_expansion() for _ in range(2)], farneback.new_flow()

    def ours() -> None:
        for number, frame in enumerate(frames):
            grey[:, :width] = frame
            expansions.reverse()
            farneback.expand(grey, expansions[1])
            if number:
                farneback.estimate(*expansions, flow)

    def theirs() -> None:
        options = 2**-0.5, len(levels) - 1, 10, ITERATIONS, 7, 1.5, cv2.OPTFLOW_FARNEBACK_GAUSSIAN
        for pair in itertools.pairwise(frames):
            cv2.calcOpticalFlowFarneback(*pair, None, *options)

    (cost, _), (peer, _), pairs = measure_call(ours, 2), measure_call(theirs, 2), len(frames) - 1
    floor = floors.of_operations(floors.FLOW * floors.pyramid_pixels(width, height))
    seconds, peer_seconds = cost.cpu_seconds / pairs, peer.cpu_seconds / pairs
    return Row("Optical flow", name, seconds, cost.peak_megabytes, "OpenCV", peer_seconds, floor)
