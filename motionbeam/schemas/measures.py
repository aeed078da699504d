"""The keys of metrics.json that hold classification figures, with their titles for users."""

MEASURES = {"accuracy": "Accuracy", "class_mean_accuracy": "Class-mean accuracy", "map": "mAP"}
BREAKDOWNS = {  # each of these holds the MEASURES of several classifiers, by name
    "per_feature": "By feature",
    "per_descriptor": "By descriptor",
    "without_pyramid": "Without the pyramid",
    "per_source": "Before fusion",
}
