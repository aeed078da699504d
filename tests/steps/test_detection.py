import numpy as np
import pyarrow.parquet as pq

from motionbeam import Settings
from motionbeam.datasets.inspection import inspect_file, with_inspection
from motionbeam.schemas.records import Faults, Video
from motionbeam.steps.detection import DetectionPlanner, Linker
from motionbeam.store.run_folder import RunFolder
from motionbeam.tubes.events import VideoDone, VideoStep
from motionbeam.tubes.microtubes import MicroTubes


class FixedBoxDetector:
    device = "nothing"

    def microtubes(self, videos, on_batch):
        for video in videos:
            for frame in range(29):
                boxes = np.float32([[[10, 20, 30, 40]] * 2])
                step = MicroTubes(frame, frame + 1, boxes, np.float32([0.9]), np.array([0]))
                yield VideoStep(video, None, step)
            yield VideoDone(video, None, 30, Faults())


def test_any_source_of_microtubes_serves_as_a_detector(video_set, tmp_path):
    uri, settings = str(video_set / "videos/wave/wave_00.avi"), Settings()
    linker = Linker(["wave"], settings.linking, trim=False)
    planner = DetectionPlanner(FixedBoxDetector, "fixed", linker, RunFolder(tmp_path), settings)
    plan = planner.plan(with_inspection(Video("a", uri), inspect_file(uri)))
    assert list(planner.detection_stage().function(plan.tasks)) == [(0, "nothing")]
    tubes = pq.read_table(tmp_path / "tubes").to_pydict()
    assert tubes["frame"] == list(range(30)) and set(tubes["label"]) == {"wave"}
