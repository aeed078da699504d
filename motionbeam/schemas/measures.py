"""The keys of metrics.json that hold classification figures, with their titles for users."""

from collections.abc import Mapping
from typing import Any

MEASURES = {"accuracy": "Accuracy", "class_mean_accuracy": "Class-mean accuracy", "map": "mAP"}
BREAKDOWNS = {  # each of these holds the MEASURES of several classifiers, by name
    "per_feature": "By feature",
    "per_descriptor": "By descriptor",
    "without_pyramid": "Without the pyramid",
    "per_source": "Before fusion",
}


def event_measures(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The figures of long recordings, by their titles."""
    return {
        "Frame accuracy": metrics["frame_accuracy"],
        "Frame F1": metrics["frame_f1"],
        "Edit": metrics["edit"],
        **{f"F1@{overlap}": value for overlap, value in metrics["segment_f1"].items()},
        "Event mAP": metrics["event_map"],
    }
