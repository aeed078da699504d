"""The cost of two-stream detection on one core, beside that of its parts.

The parts are RGB detection from files to tubes, the flow network on inputs that are ready, and one
flow a frame on images that are ready.
"""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch

from benchmarks.detect_timing import cpu_seconds, parse_runs
from motionbeam.gpu_stages.detection import detect_tubes, load_detector
from motionbeam.gpu_stages.flow_images import square_farneback
from motionbeam.gpu_stages.frames import Frame, read_frames
from motionbeam.simd import planes
from motionbeam.steps.saved_detector import SavedDetector


def main() -> None:
    runs, videos = parse_runs(__doc__, num_videos=4)
    saved = SavedDetector.load(runs / "rgb", runs / "flow")
    settings = saved.resolve({"detection": {"delta": 1, "device": "cpu"}})
    rgb, flow = (load_detector(folder, settings) for folder in saved.folders)
    both = load_detector(saved.folder, settings, flow_folder=saved.flow.folder)

    items = (item for video in videos for item in read_frames(video, both.input, 1))
    pixels = np.stack([item.pixels for item in items if isinstance(item, Frame)])
    count, size = pixels.shape[:2]
    stacks = torch.from_numpy(pixels[..., 3:].copy()).split(flow.batch.size)
    greys = planes(count, size, size, dtype=np.uint8)
    greys[..., :size] = [cv2.cvtColor(one[..., :3].copy(), cv2.COLOR_BGR2GRAY) for one in pixels]

    def flows() -> Iterator[None]:
        farneback = square_farneback(size)
        earlier, later, found = (
            *(farneback.new_expansion() for _ in range(2)),
            farneback.new_flow(),
        )
        for grey in greys:
            farneback.expand(grey, later)
            yield farneback.estimate(earlier, later, found)
            earlier, later = later, earlier

    seconds = cpu_seconds(
        {
            "RGB detection": partial(detect_tubes, rgb, videos),
            "Flow network": partial(map, torch.inference_mode()(flow.halves), stacks),
            "One flow": flows,
            "Two-stream detection": partial(detect_tubes, both, videos),
        }
    )
    print(f"{len(videos)} videos, {count} frames, on {both.device}; CPU milliseconds a frame")
    for name, own in seconds.items():
        least, usual, most = (1000 * value / count for value in own)
        print(f"| {name} | {usual:.2f} ({least:.2f} to {most:.2f}) |")
    *parts, whole = (own[1] for own in seconds.values())
    print(f"Two-stream detection costs {whole / sum(parts):.2f} times the sum of the parts")


if __name__ == "__main__":
    main()
