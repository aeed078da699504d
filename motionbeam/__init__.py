"""Action recognition and localisation in video, as Apache Beam pipelines."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# By default OpenMP's threads spin while they wait for each other, which on a busy machine slows
# training tenfold or more. It reads this once, when PyTorch, FAISS or scikit-learn loads it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if TYPE_CHECKING:
    from motionbeam.encoding.estimators import BagOfFeatures as BagOfFeatures
    from motionbeam.encoding.estimators import FisherEncoder as FisherEncoder
    from motionbeam.pipelines.clean import clean as clean
    from motionbeam.pipelines.demo import demo as demo
    from motionbeam.pipelines.detect import detect as detect
    from motionbeam.pipelines.draw import draw as draw
    from motionbeam.pipelines.dry_run import dry_run as dry_run
    from motionbeam.pipelines.evaluate import evaluate_tubes as evaluate_tubes
    from motionbeam.pipelines.export import export_cvat as export_cvat
    from motionbeam.pipelines.extract import extract as extract
    from motionbeam.pipelines.predict import predict as predict
    from motionbeam.pipelines.queries import query as query
    from motionbeam.pipelines.queries import write_query as write_query
    from motionbeam.pipelines.reading import open_run as open_run
    from motionbeam.pipelines.recognize import recognize as recognize
    from motionbeam.pipelines.report import write_report as write_report
    from motionbeam.pipelines.results import JobResult as JobResult
    from motionbeam.pipelines.runner import Progress as Progress
    from motionbeam.pipelines.runner import Runner as Runner
    from motionbeam.pipelines.status import status as status
    from motionbeam.pipelines.train_detector import train_detector as train_detector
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
_MODULES = {
    "demo": "pipelines.demo",
    "extract": "pipelines.extract",
    "predict": "pipelines.predict",
    "recognize": "pipelines.recognize",
    "train_detector": "pipelines.train_detector",
    "detect": "pipelines.detect",
    "dry_run": "pipelines.dry_run",
    "evaluate_tubes": "pipelines.evaluate",
    "draw": "pipelines.draw",
    "write_report": "pipelines.report",
    "export_cvat": "pipelines.export",
    "open_run": "pipelines.reading",
    "query": "pipelines.queries",
    "write_query": "pipelines.queries",
    "status": "pipelines.status",
    "clean": "pipelines.clean",
    "FisherEncoder": "encoding.estimators",
    "BagOfFeatures": "encoding.estimators",
    "JobResult": "pipelines.results",
    "Progress": "pipelines.runner",
    "Runner": "pipelines.runner",
    "DamageWarning": "schemas.errors",
    "MotionbeamError": "schemas.errors",
    "UsageError": "schemas.errors",
    "VideoError": "schemas.errors",
    "Settings": "schemas.settings",
    "densetrack": "trajectories.drop_in",
    "densetrack_stab": "trajectories.drop_in",
    "Trajectories": "trajectories.result",
    "extract_trajectories": "trajectories.streams",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'motionbeam' has no attribute {name!r}")
    return getattr(importlib.import_module(f"motionbeam.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
