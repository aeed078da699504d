"""TrainClassifier, and ClassifyVideos, which uses the model that it saves."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from motionbeam.execution.tasks import Outcome
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Prediction
from motionbeam.schemas.settings import Settings
from motionbeam.steps.learning import classifiers, prediction
from motionbeam.steps.learning.classifiers import OF_STILLS, WHOLE, TrainedClassifier
from motionbeam.steps.learning.saved_classifier import load_classifier, save_classifier
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import RunTransform, Transform
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.results import (
    Finish,
    Results,
    Videos,
    WriteVideoTables,
    unpack,
    with_errors,
)
from motionbeam.transforms.run_tasks import RunTasks, count


class Trained(NamedTuple):
    videos: beam.PCollection
    errors: beam.PCollection
    classifiers: beam.PCollection


class TrainClassifier(RunTransform):
    """Takes EncodedVideos, trains each split's SVMs, and saves a model of all the labelled videos.

    `.videos` holds a Prediction for each test video of each split, and `.classifiers` the
    TrainedClassifiers. The `classes` are by default those of the videos, sorted.
    """

    def __init__(
        self,
        out: Location,
        settings: Settings | Mapping[str, Any] | None = None,
        *,
        classes: Sequence[str] | None = None,
    ) -> None:
        super().__init__(out, settings)
        self._classes = classes

    def expand(self, given: Videos) -> Trained:
        run, settings, encoded = self._run, self._settings, with_errors(given)
        plan = classifiers.plan_classifiers
        trained = (
            tuple(encoded)
            | Gather(plan, classes=self._classes, run=run, settings=settings)
            | RunTasks(classifiers.kernel_stage(settings), run)
            | "Then" >> beam.Map(lambda compared: compared.record)
            | RunTasks(classifiers.svm_stage(settings), run)
            | Gather(_save, run=run)
        )
        return Trained(trained | beam.FlatMap(_predictions), encoded.errors, trained)


def _save(outcomes: list[Outcome[TrainedClassifier]], run: RunFolder) -> Iterator[Any]:
    files.remove_folder(run.path(classifiers.KERNEL_BLOCKS))
    trained = [outcome.record for outcome in outcomes]
    for model in trained:
        if model.description:
            svms = model.files[WHOLE], model.files.get(OF_STILLS)
            calibration = classifiers.calibration_of(model, trained)
            save_classifier(run, model.description, model.codebooks, *svms, calibration)
    yield from trained


def _predictions(classifier: TrainedClassifier) -> Iterator[Prediction]:
    count("svm", "videos", len(classifier.test))
    return classifier.predictions()


class ClassifyVideos(Transform):
    """Takes TrackedVideos, labels them with the classifier of the run `model`, and gives
    ClassifiedVideos. It fills the `vectors` and `timeline` tables.

    The videos must have been tracked with this transform's `.settings`: the model's own, with any
    changes given here.
    """

    def __init__(
        self, out: Location, model: Location, settings: Settings | Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self._run, saved = RunFolder(out), load_classifier(RunFolder(model))
        if saved.finds_events:
            raise UsageError(f"{RunFolder(model)} holds a model of events; use FindEvents")
        if not isinstance(settings, Settings):
            settings = saved.settings_under(settings or {})
        self.settings = settings
        self._judge = prediction.Judge(saved.labeller, saved.arrays, saved.calibration, settings)

    def expand(self, given: Videos) -> Results:
        run, settings, (videos, errors) = self._run, self.settings, unpack(given)
        finish = functools.partial(prediction.finish_prediction, judge=self._judge, run=run)
        classified = (
            videos
            | beam.Map(prediction.plan_prediction, self._judge, run)
            | RunTasks(prediction.prediction_stage(self._judge), run)
            | Finish("encode", finish, prediction.ClassifiedVideo, run, errors)
        )
        if settings.storage.keep_trajectories:
            return classified
        return classified | WriteVideoTables(run, settings, "trajectories")
