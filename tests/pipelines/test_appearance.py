"""Appearance beside motion, confidence, and videos that are unlike all that a model has learnt."""

import json
import shutil

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.datasets.synthetic import draw_clip, write_video
from tests.faults.jobs import finished_work
from tests.networks import save_network

SMALL = {"encoding": {"num_components": 16, "num_samples": 4000}}
TINTS = {"red": (0, 0, 90), "green": (0, 90, 0), "blue": (90, 0, 0), "grey": (30, 30, 30)}


def tinted(action, tint, seed):
    """With no action, nothing moves."""
    clip = draw_clip(action or "wave", 22, np.random.default_rng(seed))
    frames = np.array([frame for frame, _ in clip])
    return (frames if action else frames[[0] * 22]) // 4 * 2 + np.array(tint, np.uint8)


def write_set(folder, classes, count, seed=0):
    for number, (label, (action, tint)) in enumerate(classes.items()):
        (folder / label).mkdir(parents=True)
        for clip in range(count):
            frames = tinted(action, TINTS[tint], [seed, number, clip])
            write_video(folder / label / f"{'abcdefgh'[clip]}.avi", frames)
    return folder


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return {"appearance": {"model": save_network(tmp_path_factory.mktemp("network"))}}


CLASSES = {
    "wave in red": ("wave", "red"),
    "wave in green": ("wave", "green"),
    "cartwheel": ("cartwheel", "red"),
    "sit": (None, "red"),
    "sleep": (None, "blue"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, network):
    folder = tmp_path_factory.mktemp("trained")
    videos = write_set(folder / "videos", CLASSES, 8)
    settings = SMALL | network | {"folds": {"count": 2}}
    return folder, settings, motionbeam.recognize(videos, folder / "run", settings=settings)


def test_motion_and_looks_each_tell_what_the_other_cannot(trained):
    folder, _, result = trained
    figures = {name: one["accuracy"] for name, one in result.metrics["per_feature"].items()}
    assert max(figures["motion"], figures["appearance"]) < 90 < figures["both"]
    assert result.metrics["accuracy"] == figures["both"]
    assert all(0.3 < one <= 1 for one in result.predictions["confidence"].to_pylist())
    assert len(motionbeam.query(folder / "run", "SELECT DISTINCT video_id FROM embeddings")) == 40
    assert all(
        word in (folder / "run/report.html").read_text() for word in ("By feature", "runnerUp")
    )


@pytest.mark.parametrize(
    "change", [{"svm": {"max_kernel_videos": 0}}, {"encoding": {"method": "bag", "num_words": 50}}]
)
def test_the_other_solvers_use_appearance_too(trained, tmp_path, change):
    folder, settings, _ = trained
    run = shutil.copytree(folder / "run", tmp_path / "run")
    result = motionbeam.recognize(folder / "videos", run, settings=settings | change)
    assert result.metrics["accuracy"] >= 90
    shutil.copytree(run / "embeddings", tmp_path / "new/embeddings")
    shutil.copy(run / "motionbeam.json", tmp_path / "new")
    forced = {"prediction": {"force_choice": True}}
    new = motionbeam.predict(
        folder / "videos/*/a.avi", tmp_path / "new", model=run, settings=forced
    )
    assert new.predictions["predicted"] == new.predictions["label"]


def test_a_model_remembers_its_network_and_refuses_other_weights(trained, tmp_path):
    folder, settings, _ = trained
    new = write_set(tmp_path / "new", CLASSES, 2, seed=1)
    result = motionbeam.predict(new, tmp_path / "labels", model=folder / "run")
    by_looks = result.predictions["predicted"].to_pylist()[2:8]  # which motion cannot tell apart
    assert by_looks == [name for name in ("sit", "sleep", "wave in green") for _ in range(2)]
    assert result.metrics["accuracy"] >= 80

    moved = shutil.copytree(settings["appearance"]["model"], tmp_path / "moved")
    before, changes = finished_work(tmp_path / "labels"), {"appearance": {"model": str(moved)}}
    motionbeam.predict(new, tmp_path / "labels", model=folder / "run", settings=changes)
    assert finished_work(tmp_path / "labels") == before
    save_network(moved, seed=1)
    for own, message in ((changes, "other weights"), ({"appearance": {"fps": 9}}, "at 2 frames")):
        with pytest.raises(motionbeam.UsageError, match=message):
            motionbeam.predict(new, tmp_path / "labels", model=folder / "run", settings=own)


@pytest.mark.long
def test_still_videos_alone_are_learnt_by_their_looks(tmp_path, network):
    videos = write_set(tmp_path / "videos", {name: CLASSES[name] for name in ("sit", "sleep")}, 4)
    settings = SMALL | network | {"folds": {"count": 2}}
    assert (
        motionbeam.recognize(videos, tmp_path / "run", settings=settings).metrics["accuracy"] == 100
    )


@pytest.mark.long
def test_a_background_that_gives_away_only_the_group_gets_no_weight(tmp_path, network):
    rows, random = ["path,label,group,role"], np.random.default_rng(0)
    for group, tint in enumerate(tints := random.integers(100, size=(8, 3))):
        label, other = ("wave", "jump") if group % 2 else ("jump", "wave")
        for clip, (action, role) in enumerate([(label, "train")] * 2 + [(other, "test")]):
            write_video(tmp_path / f"{group}{clip}.avi", tinted(action, tint, [group, clip]))
            rows.append(
                f"{group}{clip}.avi,{action},{group + len(tints) * (role == 'test')},{role}"
            )
    (tmp_path / "list.csv").write_text("\n".join(rows))
    settings = SMALL | network | {"job": {"save_model": False}}
    metrics = motionbeam.recognize(
        tmp_path / "list.csv", tmp_path / "run", settings=settings
    ).metrics
    assert metrics["per_feature"]["appearance"]["accuracy"] <= 50
    assert (metrics["splits"][0]["appearance_weight"], metrics["accuracy"]) == (0, 100)


def test_footage_in_which_nothing_acts_gets_no_label_unless_one_is_forced(video_set, tmp_path):
    motionbeam.recognize(video_set / "videos", tmp_path / "run", splits=video_set / "splits")
    (new := tmp_path / "new").mkdir()
    scene = np.hstack(stills := [tinted(None, (0, 0, 0), seed)[0] * 2 for seed in (1, 2)])
    pan = np.array([scene[:, 2 * time : 2 * time + 160] for time in range(40)])
    pan[:, :, :25] = pan[:, :, -25:] = 0
    clock = [
        cv2.putText(stills[0].copy(), f"00:{4 * time:03}", (5, 20), 0, 0.6, (255, 255, 255), 2)
        for time in range(40)
    ]
    for name, frames in {"cut": np.repeat(stills, 20, 0), "pan": pan, "clock": clock}.items():
        write_video(new / f"{name}.avi", np.array(frames))
    shutil.copy(video_set / "videos/wave/wave_00.avi", new / "wave.avi")

    result = motionbeam.predict(new, out := tmp_path / "labels", model=tmp_path / "run")
    *others, wave = result.predictions.to_pylist()
    assert wave["predicted"] == "wave" and wave["confidence"] > 0.5
    assert [(row["predicted"], row["confidence"]) for row in others] == [(None, None)] * 3
    moving = [row["video_id"] for row in others if row["num_trajectories"]]
    assert moving == [row["video_id"] for row in others if row["scores"]] and len(moving) > 1
    assert any(f"not labelled: {len(moving)} of the videos" in note for note in result.notes)
    classes = pq.read_table(out / "predictions").schema.metadata[b"motionbeam.classes"]
    assert json.loads(classes)[np.argmax(wave["scores"])] == "wave"

    settings = {"prediction": {"force_choice": True}}
    forced = motionbeam.predict(new, out, model=tmp_path / "run", settings=settings).predictions
    assert forced["scores"] == result.predictions["scores"]
    assert forced["predicted"].is_valid() == forced["scores"].is_valid()
