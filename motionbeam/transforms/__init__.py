"""Beam transforms, of which the jobs are made and which any pipeline may use.

docs/transforms.md describes them. Each is a thin wrapper of plain functions in `steps/`.
"""

from typing import TYPE_CHECKING

from motionbeam.lazy import lazy_names

if TYPE_CHECKING:
    from motionbeam.schemas.events import Event as Event
    from motionbeam.schemas.events import Region as Region
    from motionbeam.schemas.records import FailedVideo as FailedVideo
    from motionbeam.schemas.records import InspectedVideo as InspectedVideo
    from motionbeam.schemas.records import Prediction as Prediction
    from motionbeam.schemas.records import Video as Video
    from motionbeam.steps.detection import DetectedVideo as DetectedVideo
    from motionbeam.steps.embedding import EmbeddedVideo as EmbeddedVideo
    from motionbeam.steps.events.binning import BinnedVideo as BinnedVideo
    from motionbeam.steps.events.finding import SegmentedVideo as SegmentedVideo
    from motionbeam.steps.extraction import TrackedVideo as TrackedVideo
    from motionbeam.steps.learning.classifiers import TrainedClassifier as TrainedClassifier
    from motionbeam.steps.learning.codebooks import Codebooks as Codebooks
    from motionbeam.steps.learning.prediction import ClassifiedVideo as ClassifiedVideo
    from motionbeam.steps.learning.vectors import EncodedVideo as EncodedVideo
    from motionbeam.transforms.classifier import ClassifyVideos as ClassifyVideos
    from motionbeam.transforms.classifier import TrainClassifier as TrainClassifier
    from motionbeam.transforms.embedding import EmbedVideos as EmbedVideos
    from motionbeam.transforms.encoding import EncodeVideos as EncodeVideos
    from motionbeam.transforms.encoding import FitCodebooks as FitCodebooks
    from motionbeam.transforms.events import BinVideos as BinVideos
    from motionbeam.transforms.events import FindEvents as FindEvents
    from motionbeam.transforms.events import TrainEventModel as TrainEventModel
    from motionbeam.transforms.extraction import ExtractTrajectories as ExtractTrajectories
    from motionbeam.transforms.extraction import ReadTrajectories as ReadTrajectories
    from motionbeam.transforms.inspection import InspectVideos as InspectVideos
    from motionbeam.transforms.inspection import ListVideos as ListVideos
    from motionbeam.transforms.tubes import DetectTubes as DetectTubes
    from motionbeam.transforms.tubes import ReadTubes as ReadTubes

# Names load on first use, so that a job can start its children before Beam has loaded.
__all__, __getattr__ = lazy_names(
    __name__,
    {
        "schemas.events": ["Event", "Region"],
        "schemas.records": ["FailedVideo", "InspectedVideo", "Prediction", "Video"],
        "steps.learning.classifiers": ["TrainedClassifier"],
        "steps.learning.codebooks": ["Codebooks"],
        "steps.detection": ["DetectedVideo"],
        "steps.embedding": ["EmbeddedVideo"],
        "steps.events.binning": ["BinnedVideo"],
        "steps.events.finding": ["SegmentedVideo"],
        "steps.extraction": ["TrackedVideo"],
        "steps.learning.prediction": ["ClassifiedVideo"],
        "steps.learning.vectors": ["EncodedVideo"],
        "transforms.classifier": ["ClassifyVideos", "TrainClassifier"],
        "transforms.embedding": ["EmbedVideos"],
        "transforms.encoding": ["EncodeVideos", "FitCodebooks"],
        "transforms.events": ["BinVideos", "FindEvents", "TrainEventModel"],
        "transforms.extraction": ["ExtractTrajectories", "ReadTrajectories"],
        "transforms.inspection": ["InspectVideos", "ListVideos"],
        "transforms.tubes": ["DetectTubes", "ReadTubes"],
    },
)
