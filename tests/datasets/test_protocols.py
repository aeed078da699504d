import pytest

from motionbeam.datasets.protocols import load_dataset, load_listing
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Split
from motionbeam.schemas.settings import DatasetSettings

KTH_LIST = """Test:       person22, 02

person01_boxing_d1\t\tframes\t1-95, 96-185
person01_running_d1   \tframes\t5-40
person13_running_d3\t*missing*
person22_boxing_d1\t\tframes\t1-92
"""
LAYOUTS = {
    "hmdb51": {
        "lists/run_test_split1.txt": "a b.avi 1 \n#1.avi 2 \nsame.avi 0 \n",
        "lists/run_test_split2.txt": "a b.avi 2 \n#1.avi 1 \nsame.avi 0 \n",
        "lists/sit_up_test_split1.txt": "same.avi 1 \n",
        "lists/sit_up_test_split2.txt": "same.avi 1 \n",
        **dict.fromkeys(["run/a b.avi", "run/#1.avi", "run/same.avi", "sit_up/same.avi"], ""),
    },
    "kth": {
        "00sequences.txt": KTH_LIST,
        "person01_boxing_d1_uncomp.avi": "",
        "person22_boxing_d1_uncomp.avi": "",
        "running/person01_running_d1_uncomp.avi": "",
    },
    "hollywood2": {
        "ClipSets/Eat_train.txt": "train1  1\ntrain2 -1\n",
        "ClipSets/Run_train.txt": "train1  1\ntrain2  1\n",
        "ClipSets/Eat_test.txt": "test1  1\n",
        "ClipSets/Run_test.txt": "test1 -1\n",
        "ClipSets/Run_autotrain.txt": "auto1  1\n",
        "ClipSets/actions_train.txt": "train1\ntrain2\n",
        "ClipSetsScenes/EXT-House_train.txt": "scene1  1\n",
        **{f"AVIClips/{name}.avi": "" for name in ("train1", "train2", "test1", "auto1")},
    },
    "olympic-sports": {
        "train_test_split/train/platform 10m.txt": "a_01_09\n",
        "train_test_split/test/platform 10m.txt": "b_01_09\n",
        "train_test_split/train/vault.txt": "c_01_09\n",
        "train_test_split/test/vault.txt": "d_01_09\n",
        **{f"diving_platform_10m/{name}_01_09.avi": "" for name in "ab"},
        **{f"vault/{name}_01_09.mp4": "" for name in "cd"},
    },
}


@pytest.fixture
def load(write, tmp_path):
    """Write a protocol's layout with some files changed (or, for None, left out), and read it."""

    def load_layout(protocol, changes=None, splits=None, loader=load_dataset, named=True):
        for name, text in (LAYOUTS.get(protocol, {}) | (changes or {})).items():
            if text is not None:
                write(name, text)
        settings = DatasetSettings(protocol if named else "auto")
        return loader(str(tmp_path), splits and str(tmp_path / splits), settings)

    return load_layout


def test_hmdb51_is_recognised_and_zero_means_unused(load):
    dataset = load("hmdb51", splits="lists", named=False)
    assert dataset.splits == [
        Split(1, ("run/a b.avi", "sit_up/same.avi"), ("run/#1.avi",)),
        Split(2, ("run/#1.avi", "sit_up/same.avi"), ("run/a b.avi",)),
    ]
    assert (dataset.description, dataset.measure) == ("HMDB51's 2 splits", "class_mean_accuracy")
    assert load("hmdb51", splits="lists/run_test_split2.txt").splits == dataset.splits[1:]


def test_kth_ranges_count_from_zero_and_people_choose_the_side(load):
    dataset = load("kth")
    assert [(video.label, video.first_frame, video.last_frame) for video in dataset.videos] == [
        ("boxing", 0, 94),
        ("boxing", 95, 184),
        ("boxing", 0, 91),
        ("running", 4, 39),
    ]
    [split] = dataset.splits
    assert len(split.train) == 3 and split.test == ("person22_boxing_d1_uncomp.avi#0-91",)
    assert load("kth", loader=load_listing).videos == dataset.videos


def test_extraction_needs_only_some_of_the_videos(load):
    videos = load("kth", {"person01_boxing_d1_uncomp.avi": None}, loader=load_listing).videos
    assert [video.last_frame for video in videos] == [91, 39]


def test_new_videos_need_no_lists(load):
    [video] = load(
        "kth", dict.fromkeys(LAYOUTS["kth"]) | {"new.avi": ""}, loader=load_listing
    ).videos
    assert (video.video_id, video.last_frame) == ("new.avi", None)


def test_hollywood2_has_several_labels_and_no_automatic_clips(load):
    dataset = load("hollywood2")
    assert [video.label for video in dataset.videos] == ["Eat", "Eat; Run", "Run"]
    assert dataset.splits[0].test == ("AVIClips/test1.avi",) and dataset.measure == "map"


def test_olympic_sports_classes_are_named_by_the_lists(load):
    dataset = load("olympic-sports")
    assert [video.label for video in dataset.videos] == ["platform_10m"] * 2 + ["vault"] * 2
    assert dataset.splits[0].test == ("diving_platform_10m/b_01_09.avi", "vault/d_01_09.mp4")
    assert (dataset.description, dataset.measure) == ("Olympic Sports' split 1", "map")


@pytest.mark.parametrize(
    ("protocol", "name"),
    [
        ("ucf50", "{0}/v_{0}_g{1:02}_c{2:02}.avi"),
        ("youtube", "{0}/v_{1:02}/v_{0}_{1:02}_{2:02}.mpg"),
    ],
)
def test_each_group_is_left_out_once(load, protocol, name):
    groups = {
        group: [name.format(label, group, clip) for label in ("a", "walk_dog") for clip in (1, 2)]
        for group in range(1, 26)
    }
    names = {name for own in groups.values() for name in own}
    dataset = load(protocol, dict.fromkeys(names, ""))
    assert {split.number: list(split.test) for split in dataset.splits} == groups
    assert all(set(split.train) == names - set(split.test) for split in dataset.splits)


@pytest.mark.parametrize(
    ("protocol", "changes", "message"),
    [
        ("hmdb51", {"lists/sit_up_test_split2.txt": None}, "class 'sit_up' has no list to match"),
        ("hmdb51", {"lists/sit_up_test_split2.txt": ""}, "lists no videos"),
        ("hmdb51", {"lists/sit_up_test_split2.txt": "\nsame.avi 3"}, "line 2: 'same.avi 3' is not"),
        ("hmdb51", {"lists/sit_up_test_split2.txt": "same.avi 1\nsame.avi 2"}, "in both test"),
        ("hmdb51", {"old/run_test_split1.txt": "same.avi 1"}, "found both"),
        ("hmdb51", {"run/#1.avi": None}, "line 2: '#1.avi' is not among the videos"),
        ("hmdb51", {"sit_up/same.avi": None}, "is listed in run and sit_up"),
        ("kth", {"00sequences.txt": None}, "00sequences.txt, are not in"),
        ("kth", {"00sequences.txt": KTH_LIST.replace("5-40", "0-40")}, "line 4: .* frames from 1"),
        ("kth", {"00sequences.txt": KTH_LIST.replace("5-40", "5-4")}, "line 4: .* is not like"),
        ("kth", {"x/person22_boxing_d1_uncomp.avi": ""}, "could be"),
        ("hollywood2", {"ClipSets/Eat_test.txt": "test1 -1"}, "test1.avi' has no label"),
        ("hollywood2", {"ClipSets/Eat_test.txt": None}, "class 'Eat' has no list"),
        ("olympic-sports", {"vault/c_01_09.mp4": None}, "'c_01_09' is not among the videos"),
        ("ucf50", {"a/clip.avi": ""}, "'a/clip.avi' has no group number"),
        ("ucf101", {"a/clip.avi": ""}, "UCF101 needs --splits"),
    ],
)
def test_mistakes(load, protocol, changes, message):
    with pytest.raises(UsageError, match=message):
        load(protocol, changes)


def test_the_real_kth_list(shared_data, load):
    text = (shared_data / "annotation-samples/kth/00sequences.txt").read_text()
    names = [line.split()[0] for line in text.splitlines() if "\tframes" in line]
    files = {f"{name}_uncomp.avi": "" for name in names} | {"00sequences.txt": text}
    [split] = load("kth", dict.fromkeys(LAYOUTS["kth"]) | files).splits
    assert (len(split.train), len(split.test)) == (1528, 863)  # of the published 2,391
    [line] = [line for line in text.splitlines() if line.startswith("Test:")]
    people = set(line.partition("person")[2].replace(",", "").split())
    assert {name[6:8] for name in split.test} == people


def test_the_real_hmdb51_lists(shared_data, write, tmp_path):
    lists = shared_data / "annotation-samples/hmdb51"
    for path in lists.iterdir():
        for line in path.read_text().splitlines():
            write(f"videos/{path.name.partition('_test')[0]}/{line.split()[0]}")
    dataset = load_dataset(str(tmp_path / "videos"), str(lists), DatasetSettings())
    assert [(len(split.train), len(split.test)) for split in dataset.splits] == [(210, 90)] * 3
