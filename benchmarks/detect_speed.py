"""Frames a second from video file to tubes on the test list, beside the paper's literal form.

Both forms share the weights, decoder, NMS and linker. Loading and warming up are not timed.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle, islice
from statistics import median

from benchmarks.detect_inputs import parse_inputs
from benchmarks.detect_literal import LiteralDetector
from motionbeam.gpu_stages.detection import detect_tubes, load_detector
from motionbeam.schemas.records import Video
from motionbeam.tubes.events import VideoDone, link_videos

REPEATS = 3
LEAST_SECONDS = 2.5  # of one repeat


def frames_per_second(
    name: str, run: Callable[[Sequence[Video]], Iterable[object]], videos: Sequence[Video]
) -> float:
    def timed(count: int) -> tuple[int, float]:
        start = time.perf_counter()
        events = run(list(islice(cycle(videos), count)))
        frames = sum(event.num_frames for event in events if isinstance(event, VideoDone))
        return frames, time.perf_counter() - start

    _, warm_up = timed(1)
    count = 1
    while (first := timed(count))[1] < LEAST_SECONDS:
        count *= 2
    runs = [first, *(timed(count) for _ in range(REPEATS - 1))]
    rates = sorted(frames / seconds for frames, seconds in runs)
    print(
        f"{name}: {median(rates):.1f} frames/s ({rates[0]:.1f} to {rates[-1]:.1f}) on {count} "
        f"videos, {runs[0][0]} frames; the first video took {warm_up:.1f} s",
        flush=True,
    )
    return median(rates)


def main() -> None:
    inputs = parse_inputs(__doc__)
    inputs.trained()
    detector = load_detector(inputs.folder, inputs.settings)
    print(f"{inputs.settings.detector.backbone} on {detector.device}")
    literal = LiteralDetector(detector)
    linking = detector.model.classes, detector.linking, detector.trim
    slow = frames_per_second(
        "literal", lambda videos: link_videos(literal.steps(videos), *linking), inputs.test
    )
    fast = frames_per_second("motionbeam", partial(detect_tubes, detector), inputs.test)
    print(f"{fast / slow:.1f} times the literal form")


if __name__ == "__main__":
    main()
