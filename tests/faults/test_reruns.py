"""Inputs and settings that change between runs, or during one, and jobs that meet in a folder."""

import shutil

import pytest

import motionbeam
from motionbeam import MotionbeamError, UsageError
from motionbeam.steps.extraction import ExtractionPlanner
from tests.faults import jobs
from tests.faults.jobs import assert_same_results, finished_work, results


@pytest.fixture
def copy(clips, undisturbed_run, tmp_path):
    """Videos to change, and a finished run of them."""
    shutil.copytree(clips, tmp_path, dirs_exist_ok=True)
    shutil.copytree(undisturbed_run, tmp_path / "run")
    return tmp_path


def recognize(folder, out="run", **settings):
    return motionbeam.recognize(
        folder / "videos",
        folder / out,
        splits=folder / "splits",
        settings=jobs.SMALL | settings,
        runner=motionbeam.Runner(1),
    )


def redone(run, before):
    """The folder of each result that is new since `before`."""
    return sorted(
        name.rpartition("/")[0] for name, _ in finished_work(run).items() - before.items()
    )


def test_added_replaced_and_removed_videos_leave_no_stale_row(copy):
    videos, run = copy / "videos", copy / "run"
    before = finished_work(run)
    shutil.copy(videos / "wave/wave_00.avi", videos / "wave/new.avi")
    shutil.copy(videos / "kick/kick_00.avi", videos / "jump/jump_00.avi")
    (videos / "kick/kick_00.avi").unlink()
    tests = copy / "splits/testlist01.txt"
    tests.write_text(tests.read_text().replace("kick/kick_00", "wave/new"))
    recognize(copy)
    # These are test videos, so the split's codebooks and other vectors stand.
    new = redone(run, before)
    assert (new.count("trajectories"), new.count("vectors")) == (2, 2)
    recognize(copy, "fresh")
    assert_same_results(run, results(copy / "fresh"))


def test_a_setting_redoes_only_its_own_stages_and_going_back_is_free(copy, undisturbed):
    run = copy / "run"
    before = finished_work(run)
    recognize(copy, svm={"c": 0.01})
    assert redone(run, before) == ["cache/svms"] * 6  # each descriptor, all, and the model
    assert results(run)["predictions"] != undisturbed["predictions"]
    recognize(copy)
    assert finished_work(run) == before
    assert_same_results(run, undisturbed)


def test_a_narrower_glob_or_a_missing_mount_destroys_nothing(copy, undisturbed):
    run = copy / "run"
    before = finished_work(run)
    (copy / "mount").mkdir()
    for missing in ("mount", "mount/videos"):
        with pytest.raises(UsageError):
            motionbeam.extract(copy / missing, run)
    assert_same_results(run, undisturbed)

    motionbeam.extract(f"{copy}/videos/*/*_00.avi", run, runner=motionbeam.Runner(1))
    narrow = results(run)
    assert len(narrow["videos"]) == 4 and all("_00.avi" in row for row in narrow["trajectories"])
    assert not (narrow["vectors"] or narrow["predictions"] or narrow["metrics"])
    recognize(copy)
    assert finished_work(run) == before
    assert_same_results(run, undisturbed)


def test_a_video_replaced_after_its_inspection_leaves_nothing_under_the_old_key(
    clips, tmp_path, monkeypatch
):
    videos, run = shutil.copytree(clips / "videos/jump", tmp_path / "videos"), tmp_path / "run"
    plan = ExtractionPlanner.plan

    def meddle(planner, source):
        shutil.copy(clips / "videos/kick/kick_00.avi", videos / "jump_00.avi")
        (videos / "jump_01.avi").touch()  # which changes nothing that matters
        return plan(planner, source)

    monkeypatch.setattr(ExtractionPlanner, "plan", meddle)
    result = motionbeam.extract(videos, run, runner=motionbeam.Runner(1))
    [error] = result.errors.to_pylist()
    assert error["video_id"] == "jump_00.avi" and "changed while" in error["reason"]
    assert len(list(run.glob("**/trajectories/*"))) == len(result.videos) == 1


def test_a_second_job_is_refused_and_disturbs_nothing(copy, undisturbed):
    refusals = []

    def intrude(progress):
        if not refusals:
            with pytest.raises(MotionbeamError, match="another job is using"):
                motionbeam.clean(copy / "run")
            arguments = "extract", copy / "videos/jump", "--out", copy / "run"
            refusals.append(jobs.finish(*arguments, status=1))

    runner = motionbeam.Runner(1, on_progress=intrude)
    motionbeam.extract(copy / "videos", copy / "run", runner=runner)
    assert "another job is using" in refusals[0]
    assert_same_results(copy / "run", undisturbed)
