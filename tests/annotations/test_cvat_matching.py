import fsspec
import pytest

from motionbeam.annotations.reading import read_annotations, video_named
from motionbeam.datasets.listing import list_videos
from motionbeam.schemas.errors import UsageError
from tests.annotations.cvat_samples import document, task, track

# Each way to tell a task's folder: its export's path, what is given as --annotations, its fields.
TELLINGS = {
    "source": ("cvat/{n}.xml", "cvat", {"source": "{day}/clip.avi"}),
    "whole source": ("cvat/{n}.xml", "cvat", {"source": "C:\\lab\\{day}\\clip.avi"}),
    "deeper source": ("cvat/{n}.xml", "cvat", {"source": "{day}/small/clip.avi"}),
    "name": ("cvat/{n}.xml", "cvat", {"name": "{day}/clip"}),
    "export's folder": ("cvat/{day}/task.xml", "cvat", {}),
    "despite source": ("cvat/{day}/task.xml", "cvat", {"source": "data/clip.avi"}),
    "unpacked download": ("cvat/{day}/task_{n}/annotations.xml", "cvat", {}),
    "job": ("cvat/{day}/clip.xml", "cvat", {"source": None}),
}
STATED = ["source", "whole source", "deeper source", "name"]
HINTS = {
    "title": ("cvat/{n}.xml", "cvat", {"name": "{day}"}),
    "longer title": ("cvat/{n}.xml", "cvat", {"name": "clip.avi ({day})"}),
    "unpacked": ("cvat/{day}/annotations.xml", "cvat", {}),
    "words": ("cvat/{n}.xml", "cvat", {"name": "{day} walking"}),
    "download": ("cvat/task_{day}-2024_05_01_10_00_00-cvat for video 1.1/a.xml", "cvat", {}),
    "given folder": ("cvat/{day}/task.xml", "cvat/{day}", {}),
    "given file": ("cvat/{day}/task.xml", "cvat/{day}/task.xml", {}),
}
every_telling = pytest.mark.parametrize("telling", TELLINGS | HINTS)


@pytest.fixture
def export(write, tmp_path):
    """Export a task whose one track has its folder as label, and return the path to give."""

    def write_task(telling, day):
        path, given, fields = (TELLINGS | HINTS)[telling]
        values = {"day": day, "n": sum(day.encode())}
        fields = {name: text and text.format(**values) for name, text in fields.items()}
        meta = task(**{"source": "clip.avi"} | fields).replace("Monday's", "First")
        write(path.format(**values), document(track(0, 1, label=day), meta=meta))
        return tmp_path / given.format(**values)

    return write_task


@pytest.fixture
def videos(write, tmp_path):
    """Make these files, and list one folder of them."""

    def make(*names, given=""):
        for name in names:
            write(f"videos/{name}")
        return list_videos(str(tmp_path / "videos" / given))

    return make


def labels(path, videos, others=()):
    rows = read_annotations(path, videos, others).to_pylist()
    return {(row["video_id"], row["label"]) for row in rows}


def require_no_match(path, videos, others=()):
    with pytest.raises(UsageError, match="annotates none of the videos"):
        read_annotations(path, videos, others)


@every_telling
def test_a_task_goes_to_the_video_in_its_folder(export, videos, telling):
    path = export(telling, "monday")
    monday, tuesday = videos("monday/clip.avi", "tuesday/clip.avi")
    assert labels(path, [monday, tuesday]) == {("monday/clip.avi", "monday")}
    require_no_match(path, [tuesday], others=[monday])


@every_telling
@pytest.mark.parametrize("below", ["", "raw/"])
def test_a_namesake_on_the_disk_keeps_its_task(export, videos, telling, below):
    listed = videos(f"monday/{below}clip.avi", f"tuesday/{below}clip.avi", given=f"tuesday/{below}")
    require_no_match(export(telling, "monday"), listed)
    assert labels(export(telling, "tuesday"), listed) == {("clip.avi", "tuesday")}


@every_telling
@pytest.mark.parametrize("namesake", ["mon/clip.mp4", "MON/Clip.AVI", "Mon/clip.avi"])
def test_a_namesake_may_differ_in_case_and_extension(export, videos, telling, namesake):
    require_no_match(export(telling, "Mon"), videos(namesake, "tue/clip.avi", given="tue"))


def test_an_export_is_no_namesake(write, videos):
    path = write("videos/cvat/clip/annotations.xml", document(track(0, 1), meta=task("cvat/clip")))
    write("videos/cvat/clip.xml")
    assert labels(path, videos("tue/clip.avi", given="tue")) == {("clip.avi", "walk")}


@pytest.mark.parametrize("telling", [name for name in TELLINGS | HINTS if name not in STATED])
@pytest.mark.parametrize(
    ("other", "own"), [("batch1", "batch2"), ("2025", "2024"), ("2024-06-12", "2024-05-01")]
)
def test_other_clues_need_a_real_namesake(export, videos, telling, other, own):
    listed = videos(f"{own}/clip.avi", f"{other}/another.avi")
    assert labels(export(telling, other), listed) == {(f"{own}/clip.avi", other)}


@pytest.mark.parametrize("telling", STATED)
@pytest.mark.parametrize(("other", "own"), [("day1", "day2"), ("2024-05-01", "2024-05-12")])
def test_numbered_folders_differ_though_only_one_is_here(export, videos, telling, other, own):
    path = export(telling, other)
    require_no_match(path, videos(f"{own}/clip.avi", given=own))
    require_no_match(path, videos())
    require_no_match(path, [video_named(f"{own}/clip.avi")])


@pytest.mark.parametrize("telling", [name for name in TELLINGS if name != "deeper source"])
def test_a_task_yields_to_one_that_names_the_videos_folder(export, videos, telling):
    export(telling, "monday")
    path = export(telling, "tuesday")
    assert labels(path, videos("tuesday/clip.avi", given="tuesday")) == {("clip.avi", "tuesday")}


@pytest.mark.parametrize("telling", STATED)
def test_a_folder_of_other_videos_is_not_this_ones(export, videos, telling):
    require_no_match(export(telling, "monday"), videos("monday/a.avi", "tuesday/clip.avi"))


@every_telling
@pytest.mark.parametrize("name", ["clip.avi", "walk/clip.mp4", "day2/clip.avi"])
def test_a_folder_that_the_user_lacks_is_ignored(export, videos, telling, name):
    path = export(telling, "uploads")
    assert labels(path, videos(name, "other.avi")) == {(name, "uploads")}
    assert labels(path, [video_named(name)]) == {(name, "uploads")}


def test_what_is_ambiguous_is_refused(export, videos):
    path = export("source", "uploads")
    listed = videos("clip.avi", "walk/clip.avi")
    with pytest.raises(UsageError, match=r"could be 'clip.avi' or 'walk/clip.avi'"):
        read_annotations(path, listed)
    with pytest.raises(UsageError, match=r"both annotate frame 0 of 'clip.avi'"):
        read_annotations(export("source", "downloads"), listed[:1])


def test_an_extension_tells_apart_two_files_of_one_folder(export, videos):
    listed = videos("clip.avi", "clip.mp4")
    assert labels(export("source", "uploads"), listed) == {("clip.avi", "uploads")}


def test_a_tasks_own_word_outranks_where_its_export_lies(write, videos):
    listed = videos("day1/clip.avi", "day2/clip.avi")
    path = write("videos/day1/all.xml", document(track(0, 1), meta=task("day2/clip.avi")))
    assert labels(path, listed) == {("day2/clip.avi", "walk")}
    require_no_match(path, videos(given="day1"))


def test_folders_above_one_that_agrees_still_count(export, videos):
    listed = videos("day2/left/clip.avi", given="day2/left")
    require_no_match(export("source", "day1/left"), listed)


def test_a_link_is_no_namesake(export, videos, tmp_path):
    [original] = videos("all/clip.avi")
    (tmp_path / "videos/chosen").mkdir()
    (tmp_path / "videos/chosen/clip.avi").symlink_to(original.uri)
    assert labels(export("source", "all"), videos(given="chosen")) == {("clip.avi", "all")}


def test_a_namesake_in_a_bucket_keeps_its_task(export, tmp_path):
    top = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{top}/{day}/clip.avi": b"video" for day in ("mon", "tue")})
    require_no_match(export("source", "mon"), list_videos(f"{top}/tue"))
