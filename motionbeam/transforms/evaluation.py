"""The steps that only our own jobs have: dividing videos into splits, and scoring the results."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam

from motionbeam.execution.beam_options import workers_of
from motionbeam.execution.staging import Staged
from motionbeam.execution.workers import Workers
from motionbeam.schemas.records import InspectedVideo
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import Transform
from motionbeam.transforms.gather import Gather
from motionbeam.transforms.results import Results


class Divided(NamedTuple):
    videos: beam.PCollection
    errors: beam.PCollection
    splits: beam.PCollection  # one record that describes them


class AssignSplits(Transform):
    """Gives InspectedVideos their roles. Folds wait for the digests, to keep copies together."""

    def __init__(self, experiment: Staged[Any]) -> None:
        super().__init__()
        self._experiment = experiment

    def expand(self, given: Results) -> Divided:
        divided = given.videos | Gather(_assign, "splits", experiment=self._experiment)
        divided.main.element_type = InspectedVideo
        return Divided(divided.main, given.errors, divided.splits)


def _assign(sources: list[InspectedVideo], experiment: Staged[Any]) -> Iterator[Any]:
    with_roles, splits = experiment.load().divide(sources)
    yield beam.pvalue.TaggedOutput("splits", splits)
    yield from with_roles


class WriteScores(Transform):
    """Calls the `write_scores` of a job's scorer with all its inputs, and passes on its notes."""

    def __init__(self, run: RunFolder, scorer: Staged[Any]) -> None:
        super().__init__()
        self._run, self._scorer = run, scorer

    def expand(self, inputs: tuple[beam.PCollection, ...]) -> beam.PCollection:
        workers = workers_of(inputs[0].pipeline)
        return inputs | Gather(_write_scores, run=self._run, scorer=self._scorer, workers=workers)


def _write_scores(*lists: list[Any], run: RunFolder, scorer: Staged[Any], workers: Workers) -> None:
    workers.note(*scorer.load().write_scores(run, *lists))


class NoteSeenVideos(Transform):
    """Tells the user how many of these InspectedVideos the detector has learnt from."""

    def __init__(self, detector: Staged[SavedDetector]) -> None:
        super().__init__()
        self._detector = detector

    def expand(self, videos: beam.PCollection) -> beam.PCollection:
        workers = workers_of(videos.pipeline)
        return videos | Gather(_note_seen, detector=self._detector, workers=workers)


def _note_seen(
    sources: list[InspectedVideo], detector: Staged[SavedDetector], workers: Workers
) -> None:
    saved = detector.load()
    if seen := saved.seen_among([one.video for one in sources]) | saved.seen_content(sources):
        workers.note(f"The model was trained on {len(seen)} of these videos, which flatters it.")
