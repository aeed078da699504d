from motionbeam import Settings
from motionbeam.classify.labelling import Opinion
from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.classifiers import plan_classifiers
from motionbeam.steps.learning.codebooks import Codebooks
from motionbeam.steps.learning.vectors import with_vectors
from motionbeam.store.run_folder import RunFolder

RUN = RunFolder("memory://unused")


def encoded(label, status, num_trajectories):
    source = InspectedVideo(Video(status, status, (label,)), "", VideoInfo(64, 64, 25, 30))
    tracked = TrackedVideo(source, status, Settings(), (), 30, num_trajectories, status)
    return with_vectors(tracked, [(Codebooks(None, ("any",)), "train")], RUN, Settings())


def test_a_class_that_only_damaged_videos_taught_can_be_predicted():
    train = [encoded("run", "ok", 9), encoded("wave", "damaged", 9), encoded("wait", "still", 0)]
    [plan] = plan_classifiers(train, [], None, RUN, Settings())
    labeller = plan.record.record.labeller
    assert labeller.judge(Opinion([-1, 2, 1]), is_still=False).predicted == "wave"
    assert labeller.num_still == [0, 1, 0]
