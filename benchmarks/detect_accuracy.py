"""Train a detector on a split's training list, then score it on the test list."""

import json
import time

from benchmarks.detect_inputs import parse_inputs
from motionbeam.annotations.reading import truth_of
from motionbeam.gpu_stages.detection import detect_tubes, load_detector
from motionbeam.tubes.validation import score_events


def main() -> None:
    inputs = parse_inputs(__doc__)
    start = time.perf_counter()
    summary = inputs.trained()
    model, seconds = summary.model, time.perf_counter() - start
    print(f"{summary.steps_run} steps and validation in {seconds:.0f} s on {summary.device}")
    print(f"{len(model.trained_on)} videos trained on, {len(model.validated_on)} held out")
    for name, figures in model.validation.items():
        print(f"validation, {name}: {json.dumps(figures)}")
    detector = load_detector(inputs.folder, inputs.settings)
    truth = truth_of(inputs.annotations, inputs.test)
    figures = score_events(truth, detect_tubes(detector, inputs.test))
    print(f"test, {'trimmed' if detector.trim else 'untrimmed'}: {json.dumps(figures)}")


if __name__ == "__main__":
    main()
