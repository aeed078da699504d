import time
import uuid

import pyarrow as pa
import pytest

import motionbeam
from motionbeam import MotionbeamError, UsageError, status
from motionbeam.store import files
from motionbeam.store.job_log import JobLog, StageLog, Tally
from motionbeam.store.run_folder import RunFolder

KEY = "0123456789abcdef" * 2


@pytest.fixture(params=["disk", "memory"])
def run(request, tmp_path):
    name = "run [1]*"
    local = request.param == "disk"
    run = RunFolder(tmp_path / name if local else f"memory://{uuid.uuid4().hex}/{name}")
    with run.claim():
        return run


def test_superseded_files_come_back_until_they_are_cleaned(run):
    first, second = pa.table({"n": [1]}), pa.table({"n": [2]})
    run.write_table("videos", first)
    [name] = run.names("videos")
    run.write_table("videos", second)
    assert run.read_table("videos", first.schema) == second
    assert run.arrange("videos", [name]) == {name}
    assert run.read_table("videos", first.schema) == first
    [other] = run.names("superseded/videos")
    size = len(files.read_bytes(run.path("superseded/videos", other)))
    assert motionbeam.clean(run.url) == size
    assert run.arrange("videos", [name, other]) == {name}


def test_a_users_files_are_never_moved_or_deleted(run):
    mine = [
        "notes.txt",
        "videos/mine.parquet",
        f"videos/{KEY}.txt",
        f"videos/{KEY}.parquet.bak",
        "videos/.mine.partial",
        "superseded/videos/notes.txt",
        "job/notes.txt",
        f"another-run/videos/.{KEY}.partial",
    ]
    for name in mine:
        files.write_bytes(run.path(name), b"mine")
    with run.claim():
        run.withdraw("videos")
        files.remove_folder(run.path("job"))
    assert motionbeam.clean(run.url) == 0
    assert all(files.read_bytes(run.path(name)) == b"mine" for name in mine)


def test_a_folder_of_the_users_with_a_tables_name_is_refused(tmp_path):
    (tmp_path / "videos").mkdir()
    with pytest.raises(UsageError, match="holds 'videos'"), RunFolder(tmp_path).claim():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["videos"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(run):
    url = run.path("models", "file")
    files.write_bytes(url, b"old")
    with pytest.raises(KeyError), files.write_atomically(url) as path, open(path, "w") as file:
        file.write("half")
        raise KeyError
    filesystem, folder = files.locate(run.path("models"))
    assert files.read_bytes(url) == b"old" and len(filesystem.ls(folder)) == 1


def test_a_shard_that_ran_twice_counts_once_at_its_best(run):
    log = StageLog(run.path("job", KEY, "01-extract"))
    log.write_plan("Extracting", [["a"], ["b"]], [1, 1])
    log.start(0, "worker")
    log.finish(0, [None])
    log.finish(0, ["crashed"])
    log.start(1, "worker")
    assert log.states() == {0: "done", 1: "started"}
    files.write_bytes(run.path("job", KEY, "not-a-stage"), b"")
    assert [stage.done for stage in status(run.url).stages] == [1]


def test_workers_of_an_earlier_job_start_nothing_more(run):
    (log := JobLog(run.path("job", KEY))).begin()
    assert not log.has_ended()
    files.remove_folder(run.path("job"))
    with pytest.raises(MotionbeamError, match="a later job"):
        log.has_ended()


def test_status_gives_the_rate_of_a_resumed_training_from_its_own_steps(run, monkeypatch):
    tally, now = Tally(run.path("job")), time.time()
    with run.claim():
        for seconds, done in ((0, 500), (10, 520)):
            monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
            tally.record("Training", done, 1000)
        [stage] = status(run.url).stages
    assert (stage.done, stage.total) == (520, 1000)
    assert (stage.per_second, stage.seconds_left) == pytest.approx((2, 240))


def test_an_unknown_protocol_is_a_usage_error():
    with pytest.raises(UsageError, match="cannot use nowhere://run"):
        RunFolder("nowhere://run")
