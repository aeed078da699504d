import zipfile

import pytest

from motionbeam.annotations.person_boxes import is_tubes_table
from motionbeam.annotations.reading import read_tubes, truth_of
from motionbeam.datasets.listing import list_videos
from motionbeam.schemas.errors import UsageError
from tests.annotations.cvat_samples import box, document, element, task, track

FRONT = {"xtl": 1, "ytl": 6, "xbl": 1, "ybl": 24, "xtr": 11, "ytr": 6, "xbr": 11, "ybr": 24}
CUBOID = {f"{name}1": at for name, at in FRONT.items()} | {
    f"{name}2": at + (4 if name[0] == "x" else -4) for name, at in FRONT.items()
}


@pytest.fixture
def read(write):
    return lambda *body, videos=(), **meta: read_tubes(
        write("export/annotations.xml", document(*body, **meta)), videos
    )


def rows(table, *names):
    return [tuple(row.values()) for row in table.select(names).to_pylist()]


def spans(table):
    return sorted(set(rows(table, "video_id", "tube_id", "start_frame", "end_frame")))


def test_a_track_that_leaves_and_returns_is_two_tubes(write):
    shapes = [3, box(4, keyframe=0, occluded=1), 5, box(6, outside=1), box(9, outside=1), 28, 29]
    path = write("a.xml", document(track(*shapes, label="007 & <é>")))
    tubes = read_tubes(path)
    assert spans(tubes) == [("clip.mp4", 0, 3, 5), ("clip.mp4", 1, 28, 29)]
    assert tubes["frame"].to_pylist() == [3, 4, 5, 28, 29]
    assert set(rows(tubes, "label", "x1", "y1", "x2", "y2")) == {("007 & <é>", 10, 20, 30, 40)}
    drawn = read_tubes(f"{path}#keyframes")
    assert (drawn["frame"].to_pylist(), spans(drawn)) == ([3, 5, 28, 29], spans(tubes))


def test_frames_are_the_videos_own_despite_start_and_step(read):
    tubes = read(track(13, 16, box(19, outside=1)), meta=task(size=4, start=10, step=3))
    assert rows(tubes, "frame", "start_frame", "end_frame") == [(13, 13, 18), (16, 13, 18)]


@pytest.mark.parametrize(
    ("kind", "shape", "corners"),
    [
        ("box", {"xtl": 10, "ytl": 20, "xbr": 50, "ybr": 40, "rotation": 90}, (20, 10, 40, 50)),
        (
            "box",
            {"xtl": 0, "ytl": 0, "xbr": 20, "ybr": 20, "rotation": 225},
            (-4.142,) * 2 + (24.142,) * 2,
        ),
        ("ellipse", {"cx": 30, "cy": 20, "rx": 10, "ry": 5, "rotation": 270}, (25, 10, 35, 30)),
        ("ellipse", {"cx": 30, "cy": 20, "rx": 9, "ry": 9, "rotation": 45}, (21, 11, 39, 29)),
        ("cuboid", CUBOID, (1, 2, 15, 24)),
        ("polygon", {"points": "5,9;20,3.5;12,30"}, (5, 3.5, 20, 30)),
        ("mask", {"rle": "0, 12", "left": 5, "top": 6, "width": 3, "height": 4}, (5, 6, 8, 10)),
    ],
)
def test_a_region_becomes_its_upright_box(read, kind, shape, corners):
    line = track(element("polyline", frame=0, points="0,0;9,9"), label="net")
    tubes = read(line, track(*(element(kind, frame=frame, **shape) for frame in (0, 1))))
    assert rows(tubes, "x1", "y1", "x2", "y2") == [pytest.approx(corners, abs=1e-3)] * 2


def test_a_projects_frames_run_on_within_each_subset(read):
    project = [
        task("a.mp4", id=1, subset="Test", size=10),
        task("b.mp4", id=2, subset="Train", size=4, start=10, step=3),
        task("emptied.mp4", id=3, subset="Train", size=100),
        task("c.mp4", id=4, subset="Train", size=10),
    ]
    tracks = track(2, 3, task_id=1), track(10, 13, task_id=2), track(122, 123, task_id=4)
    expected = [("a.mp4", 0, 2, 3), ("b.mp4", 0, 10, 15), ("c.mp4", 0, 0, 1)]
    assert spans(read(*tracks, project=project)) == [*expected, ("emptied.mp4", None, None, None)]


def test_images_join_by_label_and_group(read):
    def image(frame, *groups):
        shapes = [box(frame, label="walk", group_id=group) for group in groups]
        return element("image", *shapes, element("tag", label="day"), id=frame)

    tubes = read(image(0, 1), image(1, 1, 2), image(2, 2), image(3), image(4, 2), image(5, 2))
    assert [span[2:] for span in spans(tubes)] == [(0, 1), (1, 2), (4, 5)]
    with pytest.raises(UsageError, match=r"line \d+: frame 1 has two shapes.*CVAT for video"):
        read(image(0, 1), image(1, 1, 1))


def test_a_folder_of_downloads_is_matched_to_the_videos(write, write_clip, tmp_path):
    for name in ("day1/clip.mp4", "day2/clip.mp4", "park/b.mp4", "park/job.mp4", "park/idle.mp4"):
        write_clip(f"videos/{name}")
    with zipfile.ZipFile(write("cvat/task_12.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", document(track(0, 1), meta=task("b.mov")))
        archive.writestr("images/frame_000000.PNG", "pixels")
        archive.writestr("__MACOSX/._annotations.xml", b"\0\5")
    write("cvat/day1/x.xml", document(track(2, 3)))
    write("cvat/y.xml", document(track(4, 5), meta=task(name="day2/clip")))
    write("cvat/job/annotations.xml", document(track(6, 7), kind="job", meta=task(None)))
    write("cvat/idle.XML", document(meta=task("idle.mp4")))
    write("cvat/camera.xml", "<NonRealTimeMeta/>")
    folder = str(tmp_path / "cvat")
    assert is_tubes_table(folder)
    assert spans(read_tubes(folder, list_videos(str(tmp_path / "videos")))) == [
        ("day1/clip.mp4", 0, 2, 3),
        ("day2/clip.mp4", 0, 4, 5),
        ("park/b.mp4", 0, 0, 1),
        ("park/idle.mp4", None, None, None),
        ("park/job.mp4", 0, 6, 7),
    ]
    write("cvat/day1/older.xml", document(track(2, 3)))
    with pytest.raises(UsageError, match=r"both annotate frame 0 of 'day1/clip.mp4'"):
        read_tubes(folder)


def test_a_name_that_fits_two_videos_or_none(read, write_clip, tmp_path):
    for day in ("day1", "day2"):
        write_clip(f"videos/{day}/clip.mp4")
    videos = list_videos(str(tmp_path / "videos"))
    with pytest.raises(UsageError, match=r"could be 'day1/clip.mp4' or 'day2/clip.mp4'"):
        read(track(0, 1), videos=videos)
    with pytest.raises(UsageError, match=r"does not name its video.*'clip.zip'"):
        read(track(0, 1), videos=videos, kind="job", meta=task(None))


def test_boxes_scale_to_a_copy_of_another_size(read, write_clip):
    videos = list_videos(write_clip("clip.mp4"))
    tubes = read(track(0, 1), videos=videos, meta=task(pixels=(128, 96)))
    assert rows(tubes, "x1", "y1", "x2", "y2")[0] == (5, 10, 15, 20)
    with pytest.raises(UsageError, match="drawn on frames of 48×64"):
        read(track(0, 1), videos=videos, meta=task(pixels=(48, 64)))
    with pytest.raises(UsageError, match=r"reaches frame 299, but .* ends at frame 29"):
        read(track(0, 1), videos=videos, meta=task(size=300))


def test_frames_that_nobody_saw_are_not_background(read, write, write_clip):
    part = task(start=10, size=10)
    with pytest.raises(UsageError, match=r"covers only frames 10 to 19.*manifest"):
        read(track(12, 13), videos=list_videos(write_clip("clip.mp4")), meta=part)
    videos = list_videos(
        write("m.csv", "path,first_frame,last_frame\nclip.mp4,10,12\nclip.mp4,13,19")
    )
    assert spans(truth_of(read(track(12, 13), videos=videos, meta=part), videos)) == [
        ("clip.mp4#10-12", 0, 12, 12),
        ("clip.mp4#13-19", 0, 13, 13),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            document(track(0, box(1, outside=1)), track(9, box(10, outside=1))),
            "Track and not Shape",
        ),
        (document(track(element("points", frame=0, points="1,2"))), "only points"),
        (document(track(0, 1))[:-30], r"line \d+: not valid XML"),
        (document(track(0, element("box", frame=1))), r"line \d+: the attribute 'xtl' is missing"),
        (document(track(0, box(1, ("1,5", 2, 3, 4)))), r"line \d+: .*'1,5'"),
        (document(track(0, box(1, ("nan", 2, 3, 4)))), "x1 is blank or NaN"),
        (document(track(0, 30)), "frame 30 is not among its task's, 0 to 29"),
        (document(track(5, 4)), "frame 4 of a track comes after frame 5"),
        (document(track(0, 1, label="")), "has no label"),
        ("<annotation><object/></annotation>", "no annotations in CVAT's XML"),
    ],
    ids=range(10),
)
def test_bad_documents(write, text, message):
    with pytest.raises(UsageError, match=message):
        read_tubes(write("a.xml", text))


def test_a_broken_download(write):
    with pytest.raises(UsageError, match="as a zip file"):
        read_tubes(write("a.zip", "<html>Sign in</html>"))


def test_a_folder_tells_the_video_even_if_its_namesake_has_no_export(write, write_clip, tmp_path):
    for day in ("day1", "day2"):
        write_clip(f"videos/{day}/clip.mp4")
    write("cvat/day2/task.xml", document(track(0, 1)))
    tubes = read_tubes(str(tmp_path / "cvat"), list_videos(str(tmp_path / "videos")))
    assert spans(tubes) == [("day2/clip.mp4", 0, 0, 1)]


@pytest.mark.parametrize("first", ["round1/task.xml", "task.xml"])
def test_two_rounds_of_one_video_are_refused_and_not_dropped(write, write_clip, tmp_path, first):
    videos = list_videos(write_clip("clip.mp4"))
    write(f"cvat/{first}", document(track(0, 1)))
    write("cvat/round2/task.xml", document(track(0, 1, 2)))
    with pytest.raises(UsageError, match=r"both annotate frame 0 of 'clip.mp4'"):
        read_tubes(str(tmp_path / "cvat"), videos)


@pytest.mark.parametrize(("file", "name"), [("day2/task.xml", "x"), ("task.xml", "day2/clip")])
def test_a_namesake_that_was_not_given_is_left_aside(write, write_clip, tmp_path, file, name):
    write_clip("videos/day2/clip.mp4")
    write("cvat/day1/task.xml", document(track(0, 1)))
    write(f"cvat/{file}", document(track(2, 3), meta=task(name=name)))
    videos = list_videos(str(tmp_path / "videos"))
    tubes = truth_of(read_tubes(str(tmp_path / "cvat"), videos), videos)
    assert spans(tubes) == [("day2/clip.mp4", 0, 2, 3)]
