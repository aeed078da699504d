"""Speed against mAP as the test Δ grows: TraMNet's figure 5(b), on one core.

Speed is from video files to tubes, on some test videos. The mAPs are those that
`detect_experiments` found on all of them.
"""

import json
from functools import partial

from benchmarks.detect_experiments import TEST_DELTAS
from benchmarks.detect_timing import cpu_seconds, parse_runs
from motionbeam.gpu_stages.detection import detect_tubes, load_detector
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.video.inspection import inspect_video


def main() -> None:
    runs, videos = parse_runs(__doc__, num_videos=8)
    saved, cases = SavedDetector.load(runs / "rgb"), {}
    for delta in TEST_DELTAS:
        settings = saved.resolve({"detection": {"delta": delta, "device": "cpu"}})
        detector = load_detector(saved.folder, settings)
        cases[str(delta)] = partial(detect_tubes, detector, videos)
    frames = sum(inspect_video(video.uri).num_frames for video in videos)
    print(f"{len(videos)} videos, {frames} frames, on {detector.device}")
    print("| Test Δ | Frames a CPU-second | Video-mAP@0.2 | @0.5:0.95 | Frame-mAP |")
    for delta, seconds in cpu_seconds(cases).items():
        most, usual, least = (frames / own for own in seconds)
        figures = json.loads((runs / f"tests/rgb-{delta}/metrics.json").read_text())
        maps = figures["video_map"]["0.2"], figures["video_map"]["0.5:0.95"], figures["frame_map"]
        scores = " | ".join(f"{value:.1f}" for value in maps)
        print(f"| {delta} | {usual:.0f} ({least:.0f} to {most:.0f}) | {scores} |")


if __name__ == "__main__":
    main()
