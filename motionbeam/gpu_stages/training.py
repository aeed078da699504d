"""Train a detector from video files and a table of tubes.

A model folder holds model.json and a sub-folder for each training, named by its key. Only the
sub-folder that model.json names is in use; the others wait in case their inputs come back.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import pyarrow as pa
import torch

from motionbeam import keys
from motionbeam.annotations.reading import annotated_names, rows_by_video, rows_of, truth_of
from motionbeam.datasets.leaks import content_of
from motionbeam.gpu_stages.anchor_tubes import AnchorTubes
from motionbeam.gpu_stages.detection import TraMNetDetector, detect_steps, load_network
from motionbeam.gpu_stages.devices import Hardware, choose_hardware
from motionbeam.gpu_stages.loader import training_batches
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.gpu_stages.optimisation import Trainer, save_tensors
from motionbeam.gpu_stages.training_videos import Inspector, inspect_for_training, inspect_whole
from motionbeam.schemas.detector_settings import Padding, TubeSettings
from motionbeam.schemas.errors import MotionbeamError, UsageError
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.store import files
from motionbeam.tubes.anchors import anchor_levels
from motionbeam.tubes.events import TrainingProgress, TrainingSummary, VideoFailed, VideoStep
from motionbeam.tubes.model import (
    MODEL_FILE,
    DetectorModel,
    read_model,
    require_tunable,
    write_model,
)
from motionbeam.tubes.pairs import PairSampler
from motionbeam.tubes.tracks import AnnotatedVideo, read_tracks
from motionbeam.tubes.transitions import count_transitions
from motionbeam.tubes.validation import USUAL_TRIM_RATIO, choose_trimming, hold_out, unseen_groups
from motionbeam.video.storage import digest_if_readable


class _Reporter:
    def __init__(self, on_progress: Callable[[TrainingProgress], None], hardware: Hardware) -> None:
        self._on_progress, self._device = on_progress, str(hardware)

    def phase(
        self, name: Literal["reading", "training", "validating"], total: int
    ) -> Callable[..., None]:
        return lambda done, loss=None: self._on_progress(
            TrainingProgress(name, done, total, self._device, loss)
        )


def train_detector(
    videos: Sequence[Video],
    annotations: pa.Table,
    groups: Mapping[str, str],
    settings: TubeSettings,
    folder: str,
    seed: int = 0,
    on_progress: Callable[[TrainingProgress], None] = lambda progress: None,
    inspect: Inspector = inspect_whole,
    start_folder: str | None = None,
) -> TrainingSummary:
    """Do whatever remains to be done for `folder` to hold the model of these inputs.

    `annotations` has the schema and order of ANNOTATIONS; rows of other videos are ignored.
    A range that has no rows of its own takes its file's.
    `groups` maps each video_id to a group, which is held out whole or not at all.
    `start_folder` holds a trained model to fine-tune.
    """
    start = None if start_folder is None else read_model(start_folder)
    if start:
        require_tunable(start, settings.detector)
    hardware = choose_hardware(settings.training.device, settings.training.precision)
    report = _Reporter(on_progress, hardware)
    annotated = annotated_names(annotations, videos)
    unannotated = [video.video_id for video in videos if video.video_id not in annotated]
    videos = sorted((v for v in videos if v.video_id in annotated), key=lambda v: v.video_id)
    if not len(rows_of(annotations, annotated.values())["label"].drop_null()):
        raise UsageError(
            "none of the training videos has an annotated tube; "
            "check that the annotations' video_ids are those of the videos"
        )

    def on_file(done: int, total: int) -> None:
        report.phase("reading", total)(done)

    found = inspect_for_training(videos, f"{folder}/videos", hardware.decoders, on_file, inspect)
    sources = list(found.sources.values())
    videos = [source.video for source in sources]
    truth = truth_of(annotations, videos, keep_gaps=True)
    if not len(truth["label"].drop_null()):
        if not found.failures:
            raise UsageError("no annotated tube lies within the training videos' ranges of frames")
        video_id, reason = found.failures[0]
        raise MotionbeamError(f"no video with an annotated tube can be read; {video_id}: {reason}")
    weights = start.key if start else settings.detector.weights
    first_weights = weights if start or weights in ("hub", "none") else digest_if_readable(weights)
    grouped = [(video_id, groups[video_id]) for video_id in found.sources]
    key = keys.detector_key(found.key, grouped, truth, first_weights, settings, seed)
    own = f"{folder}/{key}"

    current = _model_in(folder)
    model = current if current and current.key == key else _model_in(own)
    steps_run = 0
    if model is None:
        classes, clips = read_clips(sources, truth, settings.training.padding)
        inherited = start.seen_content if start else []
        unseen = unseen_groups(set(found.sources), sources, groups, inherited)
        candidates = [clip for clip in clips if clip.video.video_id in unseen]
        held_out = hold_out(candidates, groups, settings.training.validation_share, seed)
        held_out = unseen_groups(held_out, sources, groups, inherited)
        clips = [clip for clip in clips if clip.video.video_id not in held_out]
        sampler = PairSampler(clips, classes, settings.training, settings.detector.single_frames)
        levels = anchor_levels(settings.detector.input_size)
        model = DetectorModel(
            key=key,
            classes=classes,
            settings=settings,
            seed=seed,
            transitions=count_transitions(sampler.microtubes(), levels),
            trained_on=[clip.video.video_id for clip in clips],
            validated_on=sorted(held_out),
            content=list(map(content_of, sources)),
            # These hold unless validation chooses others, for which it needs unseen videos.
            trim=start.trim if start else False,
            trim_ratio=start.trim_ratio if start and start.trim_ratio else USUAL_TRIM_RATIO,
            started_from=start.key if start else None,
            inherited_videos=sorted(set(start.seen_videos)) if start else [],
            inherited_content=sorted(set(inherited)),
        )
        model, steps_run = _fit(model, sampler, folder, start_folder, hardware, report)
    if model is not current or _validated_with(model.settings) != _validated_with(settings):
        model = _validate(model, videos, truth, settings, folder, hardware, report)
        if current and current.key != key:
            write_model(f"{folder}/{current.key}", current)
        write_model(folder, model)
    return TrainingSummary(model, str(hardware), steps_run, sources, found.failures, unannotated)


def read_clips(
    sources: Sequence[InspectedVideo], annotations: pa.Table, padding: Padding = (0, 0)
) -> tuple[list[str], list[AnnotatedVideo]]:
    """The sorted class names, and the annotated videos with their tubes."""
    by_id = {source.video.video_id: source for source in sources}
    rows = rows_of(annotations, by_id)
    classes = sorted(rows["label"].drop_null().unique().to_pylist())
    clips = []
    for video_id, own in rows_by_video(rows).items():
        source = by_id[video_id]
        video, info = source.video, source.info
        tracks = read_tracks(own, classes, info.width, info.height, padding)
        last_frame = video.first_frame + source.expected_frames - 1
        clips.append(AnnotatedVideo(video, last_frame, tracks, source.landmark_for))
    return classes, clips


def _fit(
    model: DetectorModel,
    sampler: PairSampler,
    folder: str,
    start_folder: str | None,
    hardware: Hardware,
    report: _Reporter,
) -> tuple[DetectorModel, int]:
    """Write the weights, and then the unvalidated model beside them. Also count the steps run."""
    settings, checkpoint = model.settings, f"{folder}/{model.key}/checkpoint.safetensors"
    resumes = files.exists(checkpoint)
    torch.manual_seed(model.seed)
    is_new = not resumes and start_folder is None
    first_weights = settings.detector if is_new else replace(settings.detector, weights="none")
    network = TraMNet(first_weights, len(model.classes))
    if start_folder is not None and not resumes:
        start = read_model(start_folder)
        shared = set(model.classes).intersection(start.classes)
        network.take_from(
            load_network(start_folder, start),
            {model.classes.index(name): start.classes.index(name) for name in shared},
        )
    anchors = AnchorTubes(network.levels, model.transitions, settings.transitions, hardware.device)
    trainer = Trainer(network, anchors, settings.training, hardware)
    if resumes:
        trainer.resume(checkpoint)
    first_step, on_loss = trainer.steps_done, report.phase("training", settings.training.steps)
    on_loss(first_step)
    batches = training_batches(sampler, settings, hardware, model.seed, first_step)
    with contextlib.closing(batches):
        try:
            trainer.run(batches, checkpoint, on_loss)
        except torch.OutOfMemoryError:  # for what smaller batches cannot shrink
            raise MotionbeamError(
                "the GPU has too little free memory for the network and its optimiser; free some, "
                "or choose a smaller detector.backbone"
            ) from None
    save_tensors(model.weights_url(folder), network.state_dict())
    model = replace(model, losses=trainer.losses)
    write_model(f"{folder}/{model.key}", model)
    files.remove(checkpoint)
    return model, trainer.steps_done - first_step


def _validate(
    model: DetectorModel,
    videos: Sequence[Video],
    annotations: pa.Table,
    settings: TubeSettings,
    folder: str,
    hardware: Hardware,
    report: _Reporter,
) -> DetectorModel:
    model, held_out = replace(model, settings=settings), set(model.validated_on)
    videos = [video for video in videos if video.video_id in held_out]
    truth = truth_of(annotations, videos)
    if not len(truth["label"].drop_null()):
        return model
    detector = TraMNetDetector(model, [load_network(folder, model)], settings, hardware)
    on_video, done, steps = report.phase("validating", len(held_out)), 0, []
    for event in detect_steps(detector, videos):
        if isinstance(event, VideoFailed):
            raise MotionbeamError(
                f"cannot validate on {event.video.video_id}: {event.reason}; run the command again"
            )
        steps.append(event)
        if not isinstance(event, VideoStep):
            done += 1
            on_video(done)
    return choose_trimming(model, truth, steps)


def _validated_with(settings: TubeSettings) -> tuple[object, ...]:
    """The settings that validation depends on, beyond those of the key."""
    return settings.detection, settings.linking


def _model_in(folder: str) -> DetectorModel | None:
    return read_model(folder) if files.exists(f"{folder}/{MODEL_FILE}") else None
