import multiprocessing
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

pytest.importorskip("torch", reason="needs the [tubes] extra")

import torch

from motionbeam.annotations.reading import truth_of
from motionbeam.gpu_stages.detection import detect_tubes, load_detector, load_network
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.gpu_stages.optimisation import learning_rate
from motionbeam.gpu_stages.training import read_clips, train_detector
from motionbeam.gpu_stages.training_videos import _usable_part
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.records import Video, VideoInfo
from motionbeam.schemas.tables import ANNOTATIONS
from motionbeam.tubes.events import VideoStep
from motionbeam.tubes.microtubes import MicroTubes
from motionbeam.tubes.model import read_model, write_model
from motionbeam.tubes.validation import choose_trimming, score_events


@pytest.fixture
def train(figures, tiny_settings, tmp_path):
    def run(
        folder=tmp_path, *, videos=figures.videos, tubes=figures.annotations, start=None, **training
    ):
        short = {"steps": 2, "batch_size": 2, "validation_share": 0} | training
        groups = {video.video_id: video.video_id for video in videos}
        settings = tiny_settings.updated({"training": short})
        return train_detector(videos, tubes, groups, settings, str(folder), start_folder=start)

    return run


def test_learns_to_find_figures_in_held_out_videos(trained):
    model = read_model(trained.folder)
    assert model.classes == ["tall", "wide"]
    assert (len(model.trained_on), len(model.validated_on)) == (12, 4)
    assert not set(model.trained_on) & set(model.validated_on)
    figures = model.validation["trimmed" if model.trim else "untrimmed"]
    assert figures["video_map"]["0.5"] > 90
    assert figures["frame_map"] > 80
    assert model.losses[-1][1] < model.losses[0][1] / 2


def test_reports_every_phase_to_its_end(trained):
    ends = [
        (report.phase, report.done) for report in trained.reports if report.done == report.total
    ]
    assert ends == [("reading", 16), ("training", 200), ("validating", 4)]
    losses = [report.loss for report in trained.reports if report.loss]
    assert losses == [loss for _, loss in trained.summary.model.losses]


def test_finished_training_is_not_repeated_even_for_copied_videos(
    trained, figures, tiny_settings, tmp_path
):
    def written():
        return {path: path.stat().st_mtime_ns for path in Path(trained.folder).rglob("*")}

    copies = [replace(video, uri=shutil.copy(video.uri, tmp_path)) for video in figures.videos]
    before, reports = written(), []
    summary = train_detector(
        copies,
        figures.annotations,
        figures.groups,
        tiny_settings,
        trained.folder,
        0,
        reports.append,
    )
    assert (summary.steps_run, reports, written()) == (0, [], before)


def test_new_linking_settings_only_validate_again(trained, figures, tiny_settings, tmp_path):
    folder = str(shutil.copytree(trained.folder, tmp_path / "copy"))
    settings = tiny_settings.updated({"linking": {"min_score": 1}})
    summary = train_detector(figures.videos, figures.annotations, figures.groups, settings, folder)
    assert summary.steps_run == 0
    assert read_model(folder).validation["untrimmed"]["frame_map"] < 50


def test_superseded_training_is_kept_and_used_again(train, figures, tmp_path):
    first = train()
    annotations = figures.annotations
    moved = annotations.set_column(6, "x1", pc.add(annotations["x1"], 1))
    swapped = [replace(figures.videos[0], uri=figures.videos[1].uri), *figures.videos[1:]]
    others = [train(learning_rate=1e-3), train(tubes=moved), train(videos=swapped)]
    assert [other.steps_run for other in others] == [2, 2, 2]
    assert train().steps_run == 0
    assert read_model(str(tmp_path)).key == first.model.key


@pytest.mark.long
def test_five_key_frames_a_tube_teach_a_detector_at_the_default_deltas(
    figures, tiny_settings, tmp_path
):
    keys = figures.annotations.filter(pc.field("frame").isin([7, 12, 17, 22, 28]))
    summary = train_detector(figures.videos, keys, figures.groups, tiny_settings, str(tmp_path))
    unseen = [video for video in figures.videos if video.video_id in summary.model.validated_on]
    found = detect_tubes(load_detector(str(tmp_path), tiny_settings), unseen)
    scores = score_events(truth_of(figures.annotations, unseen), found)
    assert scores["video_map"]["0.5"] > 90 and scores["frame_map"] > 80


def test_fine_tuning_keeps_the_heads_of_classes_that_remain(train, trained, figures, tmp_path):
    labels = pc.replace_substring(figures.annotations["label"], "tall", "x")
    tubes = figures.annotations.set_column(2, "label", labels)
    options = {"tubes": tubes, "learning_rate": 0, "validation_share": 0.25}
    model = train(start=trained.folder, **options).model
    assert (model.classes, model.started_from) == (["wide", "x"], trained.summary.model.key)
    assert model.validated_on == []  # the first model has seen every video
    old, new = load_network(trained.folder, trained.summary.model), load_network(tmp_path, model)
    for (name, before), after in zip(old.named_parameters(), new.parameters(), strict=True):
        if name.startswith("heads"):
            before, after = (values.unflatten(0, (-1, 11)) for values in (before, after))
            assert not torch.equal(before[:, 9], after[:, 10])
            before, after = before[:, [*range(9), 10]], after[:, :10]
        assert torch.equal(before, after), name
    assert train(**options).model.key != model.key


def test_fine_tuning_on_seen_videos_keeps_the_choice_of_trimming(train, trained, tmp_path):
    start = str(shutil.copytree(trained.folder, tmp_path / "start"))
    write_model(start, replace(read_model(start), trim=True, trim_ratio=0.5))
    model = train(tmp_path / "tuned", start=start, validation_share=0.25).model
    assert (model.validated_on, model.trim, model.trim_ratio) == ([], True, 0.5)


def test_fine_tuning_validates_on_every_class_of_the_new_videos(train, figures, tmp_path):
    ids, labels = (figures.annotations[name].to_pylist() for name in ("video_id", "label"))
    label_of = {video_id: label for video_id, label in zip(ids, labels, strict=True) if label}
    new = []
    for label in ("tall", "wide"):
        new += [video_id for video_id in label_of if label_of[video_id] == label][:2]
    train(tmp_path / "start", videos=[v for v in figures.videos if v.video_id not in new])
    model = train(tmp_path / "tuned", start=str(tmp_path / "start"), validation_share=0.1).model
    assert set(model.validated_on) < set(new)
    assert sorted(map(label_of.get, model.validated_on)) == ["tall", "wide"]


def test_sgd_steps_its_rate_down_and_resumes_exactly(figures, tiny_settings, tmp_path):
    training = {"steps": 22, "batch_size": 1, "checkpoint_seconds": 0, "validation_share": 0}
    training |= {"optimiser": "sgd", "learning_rate": 0.01, "decay_steps": [10, 21]}
    settings = tiny_settings.updated({"training": training})
    rates = [learning_rate(settings.training, step) for step in (1, 10, 11, 21, 22)]
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-3, 1e-4])

    def interrupt(progress):
        if progress.loss:
            raise KeyboardInterrupt

    inputs = figures.videos[:2], figures.annotations, figures.groups, settings
    folders = [str(tmp_path / name) for name in ("stopped", "whole")]
    with pytest.raises(KeyboardInterrupt):
        train_detector(*inputs, folders[0], 0, interrupt)
    resumed, whole = (train_detector(*inputs, folder) for folder in folders)
    assert (resumed.steps_run, resumed.model.losses) == (2, whole.model.losses)
    assert len({Path(whole.model.weights_url(folder)).read_bytes() for folder in folders}) == 1


def test_killed_training_resumes_to_the_same_weights(figures, tiny_settings, tmp_path):
    training = {"steps": 30, "batch_size": 2, "pool_pairs": 16, "checkpoint_seconds": 0}
    settings = tiny_settings.updated({"training": training | {"validation_share": 0}})
    inputs = (figures.videos, figures.annotations, figures.groups, settings)
    code = (
        "import os, signal\n"
        "from motionbeam.gpu_stages.training import train_detector\n"
        "train_detector(*inputs, 0, lambda now: now.loss and os.kill(os.getpid(), signal.SIGKILL))"
    )
    killed, whole = str(tmp_path / "killed"), str(tmp_path / "whole")
    child = multiprocessing.get_context("spawn").Process(
        target=exec, args=(code, {"inputs": (*inputs, killed)})
    )
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    resumed, undisturbed = train_detector(*inputs, killed), train_detector(*inputs, whole)
    assert (resumed.steps_run, undisturbed.steps_run) == (10, 30)
    assert resumed.model.losses == undisturbed.model.losses
    weights = [Path(resumed.model.weights_url(folder)).read_bytes() for folder in (killed, whole)]
    assert weights[0] == weights[1]
    assert "checkpoint.safetensors" not in os.listdir(f"{killed}/{resumed.model.key}")


def test_unreadable_and_unannotated_videos_are_reported_and_left_out(train, figures, tmp_path):
    (tmp_path / "text.avi").write_text("no video")
    broken = replace(figures.videos[0], uri=str(tmp_path / "text.avi"))
    missing = replace(figures.videos[1], uri=str(tmp_path / "absent.avi"))
    unknown = Video("unknown.avi", figures.videos[2].uri)
    summary = train(
        f"memory://{tmp_path.name}", videos=[broken, missing, unknown, *figures.videos[2:]]
    )
    assert [video_id for video_id, _ in summary.failures] == ["tall0.avi", "tall1.avi"]
    assert summary.unannotated == ["unknown.avi"]
    assert summary.model.trained_on == [video.video_id for video in figures.videos[2:]]


def test_frames_after_a_loss_are_not_matched_with_boxes(trained, figures):
    source = _usable_part(replace(trained.summary.sources[0], breaks=(12, 20)))
    [clip] = read_clips([source], figures.annotations)[1]
    assert clip.last_frame == 11


def test_validation_picks_the_better_way_of_trimming(trained, figures):
    """A weak path, which runs on for long before the action."""
    video = replace(figures.videos[0], last_frame=99)
    box = np.float32([[[0, 0, 50, 50]] * 2])
    steps = [
        VideoStep(
            video,
            VideoInfo(160, 120, 25, 100),
            MicroTubes(f, f + 1, box, np.float32([0.3 if f >= 80 else 0.07]), np.array([0])),
        )
        for f in range(99)
    ]
    row = {"video_id": video.video_id, "tube_id": 0, "label": "tall", "frame": 90}
    row |= {"x1": 0, "y1": 0, "x2": 50, "y2": 50, "start_frame": 80, "end_frame": 99}
    truth, model = pa.Table.from_pylist([row], ANNOTATIONS), trained.summary.model
    chosen = choose_trimming(replace(model, trim_ratio=0.2), truth, steps)
    assert (chosen.trim, chosen.trim_ratio) == (True, 0.3)
    older = choose_trimming(replace(model, trim_ratio=None), truth, steps)
    assert (older.trim, older.trim_ratio) == (False, None)


def test_nothing_to_learn_from_is_explained(train, figures):
    with pytest.raises(UsageError, match="none of the training videos has an annotated tube"):
        train(videos=[Video("unknown.avi", figures.videos[0].uri)])
    with pytest.raises(MotionbeamError, match=r"tall0\.avi: cannot open"):
        train(videos=[Video("tall0.avi", "/no/such/file.avi")])
    with pytest.raises(UsageError, match=r"tall, wide .* 500 apart"):
        train(deltas=[500])


def test_a_batch_too_large_for_memory_is_taken_in_parts(train, tmp_path, monkeypatch):
    # Batch normalisation alone depends on the size of a part.
    monkeypatch.setattr(TraMNet, "train", lambda self, _=True: torch.nn.Module.train(self, False))
    options = {"batch_size": 4, "precision": "float32"}
    whole, forward = train(tmp_path / "whole", **options), TraMNet.forward

    def limited(self, images):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return forward(self, images)

    monkeypatch.setattr(TraMNet, "forward", limited)
    [(_, loss)] = train(tmp_path / "parts", **options).model.losses
    assert loss == pytest.approx(whole.model.losses[0][1], rel=1e-4)
