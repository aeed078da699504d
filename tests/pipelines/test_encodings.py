"""Bags of features, pyramids, descriptor subsets, fusion, timelines, and unstored trajectories."""

import shutil
from collections import namedtuple

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.svm import SVC

import motionbeam
from motionbeam.datasets.synthetic import ACTIONS, draw_clip, write_video
from motionbeam.schemas.tables import to_matrix

FISHER = {"encoding": {"num_components": 8, "num_samples": 20_000}}
BAG = {
    "encoding": {
        "method": "bag",
        "num_words": 40,
        "num_samples": 2000,
        "pyramid": ["1x1x1", "1x2x2"],
    }
}


@pytest.fixture(scope="module")
def recognize(video_set, tmp_path_factory):
    """Each call gets a copy of one finished run, and says which stages it had to run."""

    def call(run, settings, **options):
        seen = []
        runner = motionbeam.Runner(on_progress=seen.append)
        result = motionbeam.recognize(
            video_set / "videos",
            run,
            splits=video_set / "splits",
            settings=settings,
            runner=runner,
            **options,
        )
        return result, {progress.title for progress in seen}

    base = tmp_path_factory.mktemp("encodings") / "run"
    call(base, FISHER)

    def in_copy(settings, **options):
        run = shutil.copytree(base, tmp_path_factory.mktemp("encodings") / "run")
        return run, *call(run, settings, **options)

    return in_copy


def sides(run):
    rows = pq.read_table(run / "vectors").sort_by("video_id")
    in_training = np.array(rows["role"]) == "train"
    labels = np.array([video_id.split("/")[0] for video_id in rows["video_id"].to_pylist()])
    return to_matrix(rows["vector"]).astype(float), in_training, labels


def svm_scores(kernel, in_training, labels):
    training, test = kernel[in_training][:, in_training], kernel[~in_training][:, in_training]
    svms = (
        SVC(C=100, kernel="precomputed").fit(training, labels[in_training] == one)
        for one in ACTIONS
    )
    return np.column_stack([svm.decision_function(test) for svm in svms])


def test_bags_use_the_multi_channel_chi_squared_kernel(recognize, video_set, tmp_path):
    run, result, _ = recognize(BAG)
    vectors, in_training, labels = sides(run)
    exponent, count = 0, in_training.sum()
    for channel in np.split(vectors, np.cumsum([40, 160] * 4)[:-1], axis=1):
        np.testing.assert_allclose(channel.sum(1), 1, rtol=1e-5)
        distances = -additive_chi2_kernel(channel.copy()) / 2
        exponent += (
            distances / (distances[in_training][:, in_training].sum() / (count * (count - 1))) / 2
        )
    expected = svm_scores(np.exp(-exponent), in_training, labels)
    np.testing.assert_allclose(to_matrix(result.predictions["scores"]), expected, atol=5e-3)
    assert result.metrics["accuracy"] >= 75
    assert list(result.metrics["without_pyramid"]) == ["shape", "hog", "hof", "mbh", "combined"]

    # A training video lies on or beyond its class's margin.
    predicted = motionbeam.predict(
        video_set / "videos/kick/kick_03.avi", tmp_path, model=run
    ).predictions
    assert (
        predicted["predicted"].to_pylist() == ["kick"]
        and max(predicted["scores"][0].as_py()) > 0.99
    )


def test_a_subset_of_descriptors_needs_no_second_encoding(recognize):
    run, result, stages = recognize(FISHER | {"svm": {"descriptors": ["hof", "shape"]}})
    assert stages == {"Comparing videos", "Training SVMs"}
    vectors, in_training, labels = sides(run)
    shape, _, hof, _ = np.split(vectors, 16 * np.cumsum([15, 48, 54]), axis=1)
    expected = svm_scores(shape @ shape.T + hof @ hof.T, in_training, labels)
    np.testing.assert_allclose(to_matrix(result.predictions["scores"]), expected, atol=5e-3)
    alone = np.array(ACTIONS)[svm_scores(shape @ shape.T, in_training, labels).argmax(1)]
    assert list(result.metrics["per_descriptor"]) == ["shape", "hof", "combined"]
    assert result.metrics["per_descriptor"]["shape"]["accuracy"] == 100 * np.mean(
        alone == labels[~in_training]
    )


def test_unstored_trajectories_give_the_same_results(recognize, video_set, tmp_path):
    """With so few trajectories that both modes sample them all."""
    pyramid = {"encoding": FISHER["encoding"] | {"pyramid": ["1x1x1", "1x1x2"]}}
    _, stored, stages = recognize(pyramid)
    assert "Fitting codebooks" not in stages
    videos = shutil.copytree(video_set / "videos", tmp_path / "videos")
    (videos / "wave/broken.avi").write_bytes(b"?")
    write_video(videos / "wave/short.avi", np.zeros((5, 48, 48, 3), np.uint8))
    settings, run = pyramid | {"storage": {"keep_trajectories": False}}, tmp_path / "run"
    for expected_reused in (0, 21):
        result = motionbeam.recognize(videos, run, splits=video_set / "splits", settings=settings)
        assert result.num_reused == expected_reused and not (run / "trajectories").exists()
    np.testing.assert_allclose(
        to_matrix(result.predictions["scores"]), to_matrix(stored.predictions["scores"]), atol=1e-4
    )
    columns = ["video_id", "num_frames", "num_trajectories", "status"]
    short = dict(zip(columns, ["wave/short.avi", 5, 0, "too_short"], strict=True))
    rows = result.videos.select(columns).to_pylist()
    assert (
        short in rows
        and [row for row in rows if row != short] == stored.videos.select(columns).to_pylist()
    )
    assert result.errors["video_id"].to_pylist() == ["wave/broken.avi"]

    new = motionbeam.predict(videos / "wave", tmp_path / "new", model=run)
    assert new.predictions["predicted"].to_pylist() == [None, None, *["wave"] * 5]
    assert len(pq.read_table(tmp_path / "new/timeline")) == 5


def test_a_job_that_cannot_fit_is_refused_and_told_of_that_mode(video_set, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(2e7))
    with pytest.raises(motionbeam.UsageError, match=r"0.02 GB free.*keep_trajectories=false"):
        motionbeam.recognize(video_set / "videos", tmp_path, splits=video_set / "splits")
    assert not (tmp_path / "trajectories").exists()


def test_a_refused_job_leaves_the_last_results_in_place(recognize, video_set, monkeypatch):
    run, result, _ = recognize(FISHER)
    motionbeam.clean(run)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1e6))
    options = {"videos": video_set / "videos", "out": run, "splits": video_set / "splits"}
    for larger in ({}, {"trajectories": {"track_length": 9}}):
        with pytest.raises(motionbeam.UsageError, match="GB free"):
            motionbeam.recognize(**options, settings=larger)
        assert motionbeam.clean(run) == 0 and (run / "metrics.json").exists()
    assert motionbeam.recognize(**options, settings=FISHER).metrics == result.metrics


def test_another_models_scores_are_fused(recognize, video_set, tmp_path):
    """The other model is sure that every video is a kick."""
    lines = [
        f"{name},0,0,1,0" for name in (video_set / "splits/testlist01.txt").read_text().split()
    ]
    (tmp_path / "other.csv").write_text("\n".join([",".join(["video_id", *ACTIONS]), *lines]))
    _, result, stages = recognize(
        FISHER | {"fusion": {"weights": [1, 3]}}, scores=tmp_path / "other.csv"
    )
    assert stages == set() and set(result.predictions["predicted"].to_pylist()) == {"kick"}
    by_source = {
        name: figures["accuracy"] for name, figures in result.metrics["per_source"].items()
    }
    assert by_source == {
        "svm": result.metrics["per_descriptor"]["combined"]["accuracy"],
        "1: other.csv": 25,
    }
    with pytest.raises(motionbeam.UsageError, match="one number for each"):
        recognize(FISHER | {"fusion": {"weights": [1, 1, 1]}}, scores=[tmp_path / "other.csv"])


def test_a_long_video_gets_a_timeline(recognize, tmp_path):
    model, _, _ = recognize(FISHER)
    wave, cartwheel = (
        [frame for frame, _ in draw_clip(action, 75, np.random.default_rng(50))]
        for action in ("wave", "cartwheel")
    )
    write_video(tmp_path / "long.avi", np.array(wave + wave[-1:] * 75 + cartwheel))
    motionbeam.predict(tmp_path / "long.avi", run := tmp_path / "run", model=model)
    rows = pq.read_table(run / "timeline").to_pylist()
    assert not (run / "window_vectors").exists()
    assert (rows[0]["start_frame"], rows[0]["end_frame"], rows[1]["start_frame"]) == (0, 29, 8)
    assert (rows[-1]["end_frame"], rows[-1]["end_seconds"]) == (224, 9)
    for first, last, label in ((0, 70, "wave"), (90, 135, None), (158, 224, "cartwheel")):
        assert {
            row["predicted"]
            for row in rows
            if first <= row["start_frame"] and row["end_frame"] <= last
        } == {label}

    timeline = {"window_seconds": 9, "keep_vectors": True}
    motionbeam.predict(tmp_path / "long.avi", run, model=model, settings={"timeline": timeline})
    assert len(pq.read_table(run / "timeline")) == 1
    np.testing.assert_array_equal(
        *(to_matrix(pq.read_table(run / name)["vector"]) for name in ("window_vectors", "vectors"))
    )


@pytest.mark.long
def test_few_videos_fill_few_gaussians(video_set, tmp_path):
    def filled(per_video):
        encoding = {"num_components": 32, "num_samples": 2000, "components_per_video": per_video}
        settings = {"encoding": encoding, "job": {"save_model": False}}
        videos, splits = video_set / "videos", video_set / "splits"
        motionbeam.recognize(videos, tmp_path, splits=splits, method="dt", settings=settings)
        training = motionbeam.open_run(tmp_path).vectors(1, "train").matrix
        assert training.shape == (12, 2 * 32 * 213)
        return training[:, : 32 * 15].reshape(12, 32, 15).any((0, 2)).sum()

    assert (filled(2), filled(3)) == (24, 32)
