from motionbeam.pipelines.fits import Fit

from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.steps.extraction import AnnotatedVideo


def clip(label, status, num_trajectories):
    source = InspectedVideo(Video(status, status, (label,)), "", VideoInfo(64, 64, 25, 30))
    return AnnotatedVideo(source, status, (), 30, num_trajectories, status)


def test_a_class_that_only_damaged_videos_taught_can_be_predicted():
    train = [clip("run", "ok", 9), clip("wave", "damaged", 9), clip("wait", "still", 0)]
    labeller = Fit(None, 1, train, [], ["run", "wait", "wave"], train).labeller
    assert labeller.best([-1, 2, 1], is_still=False) == "wave"
    assert labeller.num_still == [0, 1, 0]
