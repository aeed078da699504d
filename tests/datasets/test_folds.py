import random
from collections import Counter, defaultdict

import pytest

from motionbeam.datasets.folds import group_videos, make_folds, untested_classes
from motionbeam.datasets.listing import list_videos
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video


def video(name, label="x", uri=None, **columns):
    return Video(name, uri or f"/{name}", (label,) if label else (), columns=columns)


def ucf(num_groups):
    return [
        video(f"{label}/v_{label}_g{group:02}_c{clip:02}.avi", label)
        for label in "AB"
        for group in range(num_groups)
        for clip in range(3)
    ]


def partition(grouping):
    members = defaultdict(str)
    for video_id, group in grouping.groups.items():
        members[group] += video_id
    return sorted(members.values())


def test_ucf_sources_are_per_class():
    assert group_videos(ucf(4), None).description == "8 groups by _gNN_ in the names"


def test_columns_ranges_and_copies_all_join():
    videos = [
        video("a", group="1"),
        video("b", uri="/long.avi", group="1"),
        video("c", uri="/long.avi", group="2"),
        *(video(name, group=None) for name in "def"),
    ]
    grouping = group_videos(videos, None, same_content={"d": "0f", "e": "0f", "f": "aa", "z": "0f"})
    assert partition(grouping) == ["abc", "de", "f"]
    assert grouping.description == (
        "3 groups by the manifest's group column, or else by file, with each file's ranges "
        "together, with identical files together"
    )


def test_group_by_column_or_regex():
    videos = [video("a1", actor_id="p"), video("a2", actor_id="q"), video("b2", actor_id="p")]
    assert partition(group_videos(videos, "Actor ID")) == ["a1b2", "a2"]
    assert partition(group_videos(videos, "[ab]")) == ["a1a2", "b2"]
    assert partition(group_videos(videos, r"\w(\d)")) == ["a1", "a2b2"]


@pytest.mark.parametrize(
    ("group_by", "message"),
    [("(", "not a manifest column or a regular"), ("actr", "a column: actor"), ("actor", "blank")],
)
def test_bad_group_by(group_by, message):
    with pytest.raises(UsageError, match=message):
        group_videos([video("a", actor=None)], group_by)


def test_folds_are_stratified_and_depend_only_on_the_seed():
    videos = ucf(10)
    grouping = group_videos(videos, None)
    folds = make_folds(videos, grouping, 5, seed=0)
    assert [Counter(name[0] for name in fold.test) for fold in folds] == [{"A": 6, "B": 6}] * 5
    assert make_folds(videos[::-1], group_videos(videos[::-1], None), 5, seed=0) == folds
    assert make_folds(videos, grouping, 5, seed=1) != folds


@pytest.mark.parametrize("seed", range(30))
def test_folds_test_each_video_once_and_never_part_a_group(seed):
    rng = random.Random(seed)
    labels = [*"rrr", *rng.choices("ab", k=60)]
    groups = [0, 1, 1, *rng.choices(range(9), k=60)]
    videos = [video(str(n), labels[n], group=str(groups[n])) for n in range(63)]
    folds = make_folds(videos, group_videos(videos, None), 5, seed)
    assert len(folds) == 5
    assert sorted(int(name) for fold in folds for name in fold.test) == list(range(63))
    for fold in folds:
        assert len(fold.train) + len(fold.test) == 63
        assert not {groups[int(n)] for n in fold.train} & {groups[int(n)] for n in fold.test}
        assert {labels[int(n)] for n in fold.train} == set("abr")


@pytest.mark.parametrize(
    ("videos", "message"),
    [
        (ucf(1), "class 'B' are in one group"),
        ([video("a"), video("b")], "only the class 'x'"),
        ([video("a", None)], "has no label"),
    ],
)
def test_impossible_folds(videos, message):
    with pytest.raises(UsageError, match=message):
        make_folds(videos, group_videos(videos, None), 5, seed=0)


def test_every_class_of_a_video_with_several_is_spread_over_the_folds():
    classes = [("a", "rare")] * 2 + [("a",), ("b",), ("a", "b")] * 3
    videos = [Video(f"{n:02}", f"/{n}", labels) for n, labels in enumerate(classes)]
    folds = make_folds(videos, group_videos(videos), 5, seed=0)
    assert sorted(len({"00", "01"} & set(fold.test)) for fold in folds) == [0, 0, 0, 1, 1]


def named(*names):
    return [video(name, name.partition("/")[0]) for name in names]


@pytest.mark.parametrize(
    "pattern",
    [
        "mouse{}_00{}.mp4",
        "Mouse {} ({}).MOV",
        "m{}-part{}.avi",
        "2024-03-0{}-Scene-{}.mp4",
        "mouse{}.{}.mkv",
        "mouse{}_00{}",
        "mouse{}/00{}.mp4",
        "day{}/clip_{}.mp4",
        "mouse{}_{}_cropped.mp4",
        "mouse{}_{}.h264.mp4",
        "mouse{} ({}) small.mp4",
        "mouse{}_{}DLC_resnet50.mp4",
    ],
)
def test_names_that_differ_in_a_last_number_are_one_source(pattern):
    names = {
        f"{'ab'[source % 2]}/{pattern.format(source, clip)}": source
        for source in range(4)
        for clip in range(3)
    }
    groups = group_videos(named(*names)).groups
    assert len(set(groups.values())) == len({(groups[name], names[name]) for name in names}) == 4


@pytest.mark.parametrize("tail", ["00{n}_{c}", "{c}_{n}", "{n}_{c}_small", "{n}_small-{c}"])
def test_a_class_in_the_name_does_not_hide_the_source(tail):
    videos = [
        video(f"mouse{mouse}_{tail.format(n=n, c=label.replace(' ', '_'))}.mp4", label)
        for label in ("Walk", "sit down")
        for mouse in range(4)
        for n in range(3)
    ]
    groups = group_videos(videos).groups
    assert len(set(groups.values())) == len({(groups[name], name[:6]) for name in groups}) == 4


def test_a_camera_yields_to_the_names():
    videos = [video(f"m{mouse}_{n}", camera=str(n)) for mouse in range(3) for n in range(2)]
    assert partition(group_videos(videos)) == ["m0_0m0_1", "m1_0m1_1", "m2_0m2_1"]


def test_a_first_clip_may_lack_its_number():
    videos = named(*(f"a/m{source}{clip}.mp4" for source in "12" for clip in ("", " (2)", " (3)")))
    assert group_videos(videos).description == "2 groups by the names without their last number"


@pytest.mark.parametrize("pattern", ["{0}/{0}_0{1}.avi", "{0}/{1}.avi", "{0}/IMG_000{1}.MOV"])
def test_clips_that_are_only_numbered_stay_apart(pattern):
    grouping = group_videos(named(*(pattern.format(label, n) for label in "ab" for n in range(3))))
    assert (grouping.description, grouping.notes) == ("6 groups by file", [])


def test_namesakes_with_no_number_stay_apart():
    assert group_videos(named("a/x.avi", "a/y.avi", "b/x.avi", "b/y.avi")).description == (
        "4 groups by file"
    )


def test_a_class_with_one_source_does_not_undo_the_others_groups():
    sources = "a/m1", "a/m2", "b/m3"
    grouping = group_videos(named(*(f"{source}_{n}" for source in sources for n in (1, 2))))
    assert partition(grouping) == ["a/m1_1a/m1_2", "a/m2_1a/m2_2", "b/m3_1", "b/m3_2"]
    assert "such as 'b'" in grouping.notes[0]


@pytest.mark.parametrize(
    "column",
    [
        *("group", "Group ID", "subject", "Animal No.", "tank_id", "ID_subject", "id_animal"),
        *("pid", "monkey", "student", "cage", "camera", "id_larva"),
    ],
)
@pytest.mark.parametrize(
    "cells",
    [
        ("Mouse3", "mouse3", "mouse 3", "m4", "M4", "m_04"),
        ("3", "3.0", "03", "4", "4", "4"),
    ],
)
def test_a_source_column_in_any_spelling(write, column, cells):
    rows = [
        f"{write(f'{name}.avi')},{name},x,{cell}"
        for name, cell in zip("abcdef", cells, strict=True)
    ]
    videos = list_videos(write("m.csv", "\n".join([f"path,id,label,{column}", *rows])))
    assert partition(group_videos(videos)) == ["abc", "def"]


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        ("p,,,q,,", ["abc", "def"]),
        ("p,〃,〃,q,,", ["abc", "def"]),
        ("p,p,,q,q,", ["ab", "c", "de", "f"]),
    ],
)
@pytest.mark.parametrize("column", ["group", "monkey_id", "larva_id"])
def test_a_group_on_a_blocks_first_row_holds_for_the_block(write, column, cells, groups):
    pairs = zip("abcdef", cells.split(","), strict=True)
    rows = [f"{write(f'{name}.avi')},{name},x,{cell}" for name, cell in pairs]
    videos = list_videos(write("m.csv", "\n".join([f"path,id,label,{column}", *rows])))
    assert partition(group_videos(videos)) == groups


@pytest.mark.parametrize(("count", "num_folds"), [(None, 5), (6, 6), ("groups", 6), (9, 6)])
def test_a_rare_class_leaves_the_folds_and_is_named(count, num_folds):
    videos = [video(f"{label}{n}", label, group=str(n)) for label in "ab" for n in range(6)]
    videos += [video(f"rare{n}", "rare", group=str(n)) for n in range(2)]
    folds = make_folds(videos, group_videos(videos), count, seed=0)
    lacking = [str(fold.number) for fold in folds if not {"rare0", "rare1"} & set(fold.test)]
    assert (len(folds), len(lacking)) == (num_folds, num_folds - 2)
    [note] = untested_classes(folds, videos)
    assert "'rare'" in note and note.endswith(f"folds {', '.join(lacking)}.")
