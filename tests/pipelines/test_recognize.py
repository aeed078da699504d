import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import motionbeam
from motionbeam.cli.messages import print_result
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.schemas.tables import to_matrix
from motionbeam.steps.learning import svms

SMALL = {
    "encoding": {"num_components": 8, "num_samples": 2000},
    "trajectories": {"track_length": 12},
}


def write_clip(path, action, seed, num_frames=30, fps=25, zoom=1):
    frames = np.array(
        [frame for frame, _ in draw_clip(action, num_frames, np.random.default_rng(seed))]
    )
    if action == "rest":
        frames = frames[[0] * num_frames]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames.repeat(fps // 25, 0).repeat(zoom, 1).repeat(zoom, 2), fps)


def by_video(table, column):
    return dict(zip(table["video_id"].to_pylist(), table[column].to_pylist(), strict=True))


@pytest.fixture(scope="module")
def trained(video_set, tmp_path_factory):
    run = tmp_path_factory.mktemp("recognize") / "run"
    return run, motionbeam.recognize(
        video_set / "videos", run, splits=video_set / "splits", settings=SMALL
    )


def test_actions_are_recognised(trained):
    run, result = trained
    predictions, metrics = (
        pq.read_table(run / "predictions"),
        json.loads((run / "metrics.json").read_text()),
    )
    assert metrics == result.metrics and metrics["accuracy"] >= 87.5
    rows = predictions.to_pylist()
    assert len(rows) == 8
    assert [row["predicted"] for row in rows] == [
        metrics["classes"][np.argmax(row["scores"])] for row in rows
    ]

    vectors = pq.read_table(run / "vectors")
    assert sorted(vectors["role"].to_pylist()) == ["test"] * 8 + ["train"] * 12
    parts = np.split(to_matrix(vectors["vector"]), 2 * 8 * np.cumsum([12, 48, 54, 96]), axis=1)
    assert parts.pop().size == 0
    for part in parts:
        np.testing.assert_allclose(np.linalg.norm(part, axis=1), 1, rtol=1e-5)


def test_a_rerun_runs_no_stage(trained, video_set):
    run, result = trained
    seen = []
    runner = motionbeam.Runner(on_progress=seen.append)
    again = motionbeam.recognize(
        video_set / "videos", run, splits=video_set / "splits", settings=SMALL, runner=runner
    )
    assert seen == [] and again.predictions.equals(result.predictions)


def test_test_videos_reach_nothing_that_is_fitted(trained, video_set, tmp_path):
    """With some test videos changed, broken or still, the others score exactly as before."""
    run, result = trained
    videos = shutil.copytree(video_set / "videos", tmp_path / "videos")
    write_clip(videos / "jump/jump_00.avi", "cartwheel", seed=99)
    write_clip(videos / "kick/kick_00.avi", "rest", seed=99)
    (videos / "wave/wave_00.avi").write_bytes(b"broken")
    changed = motionbeam.recognize(
        videos, tmp_path / "run", splits=video_set / "splits", settings=SMALL
    )

    before, after = by_video(result.predictions, "scores"), by_video(changed.predictions, "scores")
    for video_id in before:
        if video_id.endswith("_01.avi"):
            np.testing.assert_allclose(after[video_id], before[video_id], atol=1e-5)
    labels = by_video(changed.predictions, "predicted")
    assert labels["kick/kick_00.avi"] is None and labels["wave/wave_00.avi"] is None
    [split] = changed.metrics["splits"]
    assert (split["num_test"], split["num_without_label"]) == (8, 2) and split["accuracy"] <= 62.5
    assert len(pq.read_table(run / "errors")) == 0 and len(changed.errors) == 1


def test_kernel_blocks_add_up(trained, video_set, tmp_path, monkeypatch):
    run, result = trained
    copy = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(copy / "cache/svms")
    monkeypatch.setattr(svms, "MAX_BLOCK_VIDEOS", 5)
    again = motionbeam.recognize(
        video_set / "videos", copy, splits=video_set / "splits", settings=SMALL
    )
    np.testing.assert_allclose(
        to_matrix(again.predictions["scores"]), to_matrix(result.predictions["scores"]), atol=5e-3
    )


def test_the_streaming_solver_takes_over_from_the_kernel(trained, video_set, tmp_path):
    run, result = trained
    copy, seen = shutil.copytree(run, tmp_path / "run"), []
    again = motionbeam.recognize(
        video_set / "videos",
        copy,
        splits=video_set / "splits",
        settings=SMALL | {"svm": {"max_kernel_videos": 10}},
        runner=motionbeam.Runner(on_progress=seen.append),
    )
    # The two that compare videos are the split's calibration and the model's, and no kernel block.
    assert {one.title: one.total for one in seen} == {"Comparing videos": 2, "Training SVMs": 6}
    assert again.predictions["predicted"].equals(result.predictions["predicted"])


def test_predict_uses_the_models_own_settings(trained, tmp_path):
    model = tmp_path / "model"
    shutil.copytree(trained[0] / "models", model / "models")  # all that a model needs
    write_clip(tmp_path / "new/a.avi", "wave", seed=100)
    write_clip(tmp_path / "new/phone.avi", "cartwheel", seed=101, fps=50, zoom=2)
    write_clip(tmp_path / "new/still.avi", "rest", seed=102)
    result = motionbeam.predict(tmp_path / "new", tmp_path / "out", model=model)
    assert by_video(result.predictions, "predicted") == {
        "a.avi": "wave",
        "phone.avi": "cartwheel",
        "still.avi": None,
    }
    settings = yaml.safe_load((tmp_path / "out/config.yaml").read_text())
    assert settings["trajectories"]["track_length"] == 12
    assert settings["video"] == {"crop": None, "short_side": 120, "fps": 25}

    recipe = yaml.safe_load((trained[0] / "config.yaml").read_text())
    assert (
        motionbeam.predict(
            tmp_path / "new", tmp_path / "out", model=model, settings=recipe
        ).num_reused
        == 3
    )
    with pytest.raises(motionbeam.UsageError, match="the model fixes the 'trajectories' settings"):
        motionbeam.predict(
            tmp_path / "new",
            tmp_path / "out",
            model=model,
            settings={"trajectories": {"method": "dt"}},
        )
    with pytest.raises(motionbeam.UsageError, match="holds no classifier"):
        motionbeam.predict(tmp_path / "new", tmp_path / "other", model=tmp_path / "out")


def test_folds_keep_sources_together_and_still_videos_can_teach_a_label(tmp_path):
    for action in ("rest", "wave"):
        for group in range(3):
            for clip in range(2):
                name = f"videos/{action}/v_{action}_g{group:02}_c{clip}.avi"
                write_clip(tmp_path / name, action, seed=[group, clip], num_frames=20)
    write_clip(tmp_path / "videos/rest/v_rest_g00_short.avi", "rest", seed=0, num_frames=5)
    result = motionbeam.recognize(tmp_path / "videos", tmp_path / "run", settings=SMALL)
    assert result.metrics["grouping"] == "3 folds of 6 groups by _gNN_ in the names"
    folds = by_video(result.predictions, "split")
    assert len({(video_id.rpartition("_")[0], fold) for video_id, fold in folds.items()}) == 6
    for row in result.predictions.to_pylist():
        assert row["predicted"] == (None if "short" in row["video_id"] else row["label"])


def test_nothing_to_learn_from_is_explained(tmp_path):
    for number in range(4):
        write_clip(
            tmp_path / f"videos/{'ab'[number % 2]}/{number}.avi", "rest", seed=number, num_frames=20
        )
    with pytest.raises(
        motionbeam.MotionbeamError, match=r"no training video with trajectories \(videos: 4 still"
    ):
        motionbeam.recognize(tmp_path / "videos", tmp_path / "run")


@pytest.mark.parametrize("lists_its_videos", [True, False])
def test_predict_scores_only_new_videos_of_known_classes(
    trained, video_set, tmp_path, capsys, lists_its_videos
):
    model, new = shutil.copytree(trained[0], tmp_path / "model"), tmp_path / "new"
    if not lists_its_videos:  # as releases before this one saved it
        description = json.loads((model / "models/classifier.json").read_text())
        del description["trained_on"]
        (model / "models/classifier.json").write_text(json.dumps(description))
    write_clip(new / "Jump/right.avi", "jump", seed=101)
    write_clip(new / "kick/wrong.avi", "jump", seed=102)
    write_clip(new / "unsorted/other.avi", "wave", seed=103)
    shutil.copy(video_set / "videos/wave/wave_02.avi", new / "kick/renamed.avi")

    result = motionbeam.predict(new, tmp_path / "out", model=model)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics == result.metrics
    assert (metrics["accuracy"], metrics["num_test"]) == (50, 2)
    assert metrics["trained_videos"] == ["kick/renamed.avi"]
    labels = by_video(result.predictions, "label")
    assert (labels["Jump/right.avi"], labels["unsorted/other.avi"]) == ("jump", None)
    assert "On the new videos with a known class: 2." in Path(result.report).read_text()
    print_result(result)
    assert "Accuracy: 50.0% (1 of 2 right" in capsys.readouterr().out

    result = motionbeam.predict(new / "unsorted", tmp_path / "out", model=model)
    assert result.metrics is None and not (tmp_path / "out/metrics.json").exists()
