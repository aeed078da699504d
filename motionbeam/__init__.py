"""Action recognition and localisation in video, as Apache Beam pipelines."""

import os
from typing import TYPE_CHECKING

from motionbeam.lazy import lazy_names

# By default OpenMP's threads spin while they wait for each other, which on a busy machine slows
# training tenfold or more. It reads this once, when PyTorch, FAISS or scikit-learn loads it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if TYPE_CHECKING:
    from motionbeam.encoding.estimators import BagOfFeatures as BagOfFeatures
    from motionbeam.encoding.estimators import FisherEncoder as FisherEncoder
    from motionbeam.execution.dry_run import dry_run as dry_run
    from motionbeam.execution.runner import Progress as Progress
    from motionbeam.execution.runner import Runner as Runner
    from motionbeam.pipelines.demo import demo as demo
    from motionbeam.pipelines.detect import detect as detect
    from motionbeam.pipelines.extract import extract as extract
    from motionbeam.pipelines.predict import predict as predict
    from motionbeam.pipelines.recognize import recognize as recognize
    from motionbeam.pipelines.train_detector import train_detector as train_detector
    from motionbeam.results.clean import clean as clean
    from motionbeam.results.draw import draw as draw
    from motionbeam.results.evaluate import evaluate_tubes as evaluate_tubes
    from motionbeam.results.evaluate_events import evaluate_events as evaluate_events
    from motionbeam.results.export import export_cvat as export_cvat
    from motionbeam.results.export_events import export_events as export_events
    from motionbeam.results.job_result import JobResult as JobResult
    from motionbeam.results.queries import query as query
    from motionbeam.results.queries import write_query as write_query
    from motionbeam.results.reading import open_run as open_run
    from motionbeam.results.report import write_report as write_report
    from motionbeam.results.status import status as status
    from motionbeam.schemas.errors import DamageWarning as DamageWarning
    from motionbeam.schemas.errors import MotionbeamError as MotionbeamError
    from motionbeam.schemas.errors import UsageError as UsageError
    from motionbeam.schemas.errors import VideoError as VideoError
    from motionbeam.schemas.settings import Settings as Settings
    from motionbeam.trajectories.drop_in import densetrack as densetrack
    from motionbeam.trajectories.drop_in import densetrack_stab as densetrack_stab
    from motionbeam.trajectories.result import Trajectories as Trajectories
    from motionbeam.trajectories.streams import extract_trajectories as extract_trajectories

# Names load on first use, so that `--help` is quick and workers never import Beam.
__all__, __getattr__ = lazy_names(
    __name__,
    {
        "encoding.estimators": ["BagOfFeatures", "FisherEncoder"],
        "execution.dry_run": ["dry_run"],
        "execution.runner": ["Progress", "Runner"],
        "pipelines.demo": ["demo"],
        "pipelines.detect": ["detect"],
        "pipelines.extract": ["extract"],
        "pipelines.predict": ["predict"],
        "pipelines.recognize": ["recognize"],
        "pipelines.train_detector": ["train_detector"],
        "results.clean": ["clean"],
        "results.draw": ["draw"],
        "results.evaluate": ["evaluate_tubes"],
        "results.evaluate_events": ["evaluate_events"],
        "results.export": ["export_cvat"],
        "results.export_events": ["export_events"],
        "results.job_result": ["JobResult"],
        "results.queries": ["query", "write_query"],
        "results.reading": ["open_run"],
        "results.report": ["write_report"],
        "results.status": ["status"],
        "schemas.errors": ["DamageWarning", "MotionbeamError", "UsageError", "VideoError"],
        "schemas.settings": ["Settings"],
        "trajectories.drop_in": ["densetrack", "densetrack_stab"],
        "trajectories.result": ["Trajectories"],
        "trajectories.streams": ["extract_trajectories"],
    },
)


def __dir__() -> list[str]:
    return __all__
