import pytest

from motionbeam.datasets.detector_splits import list_sides
from motionbeam.datasets.listing import list_videos, read_listing
from motionbeam.datasets.protocols import load_dataset
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.settings import DatasetSettings

WRAPPED = ["{role}/{role}/{label}", "{role}/videos/{label}", "RWF/{role}/rgb/480p/{label}"]


@pytest.fixture
def lay_out(write, tmp_path):
    def write_videos(pattern, *roles):
        for role in roles:
            for label in ("calm", "fight"):
                write(pattern.format(role=role, label=label) + f"/{label}.avi")
        return str(tmp_path)

    return write_videos


@pytest.mark.parametrize(
    "pattern", ["{role}/{label}", "{label}/{role}", "RWF/{role}/{label}", *WRAPPED]
)
@pytest.mark.parametrize(
    "roles",
    [
        ("train", "val"),
        ("Training", "Testing"),
        ("train", "valid", "test"),
        ("training_set", "validation set"),
        ("ucf_train", "ucf_val"),
        ("UCFTrain", "UCFTest"),
        ("myTrainVal", "myHoldOut"),
    ],
)
def test_folders_named_for_roles_are_the_split(lay_out, pattern, roles):
    dataset = load_dataset(lay_out(pattern, *roles), None, DatasetSettings())
    assert all(video.video_id.endswith(f"/{video.label}.avi") for video in dataset.videos)
    [split] = dataset.splits
    assert [roles[0] in name for name in split.train] == [True, True]
    assert [roles[-1] in name for name in split.test] == [True, True]
    assert f"{roles[0]}/ for training and {roles[-1]}/ for test" in dataset.notes[-1]


def test_an_unlabelled_test_folder_yields_to_val(lay_out):
    lay_out("{role}", "test")
    dataset = load_dataset(lay_out("{role}/{label}", "train", "val"), None, DatasetSettings())
    assert dataset.splits[0].test == ("val/calm/calm.avi", "val/fight/fight.avi")
    assert len(dataset.videos) == 4 and "2 of the videos" in dataset.notes[0]


@pytest.mark.parametrize("loose", ["unsorted", "test/test"])
def test_train_beside_loose_videos_gives_classes_and_folds(lay_out, loose):
    lay_out("{role}", loose)
    folder = lay_out("{role}/{label}", "train")
    dataset = load_dataset(folder, None, DatasetSettings())
    assert ([video.label for video in dataset.videos], dataset.splits) == (["calm", "fight"], [])
    assert "2 of the videos" in dataset.notes[0]


def test_a_test_folder_may_hold_one_class(lay_out, write):
    write("test/calm/mouse1/a.avi")
    assert list_videos(lay_out("{role}/train/{label}", "train"))[0].label == "calm"


def test_folds_can_replace_the_folders_split(lay_out):
    folder = lay_out("{role}/{label}", "train", "val")
    assert load_dataset(folder, None, DatasetSettings(), wants_folds=True).splits == []


@pytest.mark.parametrize(
    "classes", [("train", "bus"), ("training", "test", "rest"), ("test_drive", "train")]
)
def test_a_class_may_be_named_like_a_role(lay_out, classes):
    videos = list_videos(lay_out("{role}", *classes))
    assert {(video.label, video.roles) for video in videos} == {(name, ()) for name in classes}


@pytest.mark.parametrize("pattern", ["{role}", "split_{label}/{role}/{label}"])
def test_roles_without_clear_classes_are_refused(lay_out, pattern):
    with pytest.raises(UsageError, match="give a split, but no clear classes"):
        load_dataset(lay_out(pattern, "train", "test"), None, DatasetSettings())


def test_the_detector_takes_its_side_and_says_so(lay_out):
    own, other, notes = list_sides(lay_out("{role}", "train", "test"), None, "train")
    assert [video.video_id for video in own] == ["train/calm.avi", "train/fight.avi"]
    assert len(other) == 2 and notes[0].startswith("The folders give the split")


def test_files_that_are_passed_over_are_counted(write, tmp_path):
    for name in ("a.avi", "b.seq", "sub/c.SEQ", "notes.txt", "README", ".DS_Store"):
        write(name)
    counts = "Files passed over, as neither videos nor frames: "
    assert read_listing(str(tmp_path)).notes == [f"{counts}2 .seq, 1 with no extension, 1 .txt."]
    assert read_listing(f"{tmp_path}/*.avi").notes == []
    with pytest.raises(UsageError, match=f"found no videos .* {counts}1 .seq"):
        read_listing(f"{tmp_path}/sub")
