"""Fit each split's codebooks, and the model's, to samples of their training descriptors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from motionbeam import keys
from motionbeam.encoding.layout import descriptor_sizes
from motionbeam.execution.tasks import Outcome, Plan, Stage, Task, each
from motionbeam.schemas.records import FailedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.schemas.tables import DESCRIPTORS
from motionbeam.steps.extraction import TrackedVideo, require_same_method
from motionbeam.steps.learning import samples
from motionbeam.steps.learning.samples import SampledVideo
from motionbeam.steps.learning.training_sets import TrainingSet, require_learnable, training_sets
from motionbeam.store import files
from motionbeam.store.arrays import write_arrays
from motionbeam.store.run_folder import RunFolder

CODEBOOKS = "cache/codebooks"
_COSTS = {"shape": 2, "hog": 4, "hof": 4, "mbh": 6}


@dataclass(frozen=True)
class Codebooks:
    split: int | None  # None for the model
    files: tuple[str, ...]  # of safetensors, whose arrays are named for their descriptor type


@dataclass(frozen=True, kw_only=True)
class CodebookTask(Task):
    descriptor: str
    video_ids: Sequence[str]
    samples: Sequence[str]
    num_filled: int  # of a mixture's Gaussians. The others stay empty, so vectors keep their length


def sample_stage(settings: Settings) -> Stage:
    function = each(samples.sample_descriptors, settings=settings)
    return Stage("sample", samples.TITLE, function, (samples.SHARED_SAMPLES, CODEBOOKS))


def codebook_stage(settings: Settings) -> Stage:
    function = each(fit_codebook, settings=settings)
    return Stage("codebooks", "Fitting codebooks", function, (CODEBOOKS,))


def plan_codebooks(
    videos: Sequence[TrackedVideo],
    errors: Sequence[FailedVideo],
    run: RunFolder,
    settings: Settings,
) -> Iterator[Plan[Plan[list[Codebooks]]]]:
    """The plan of sampling any stored trajectories. Its record is the plan of the fitting."""
    for video in videos:
        require_same_method(video, settings)
    sets, is_stored = training_sets(videos, settings), settings.storage.keep_trajectories
    sampled = [_sampled(one, is_stored) for one in sets]
    require_learnable(sets, list(map(bool, sampled)), videos, errors, settings)
    moving = list(filter(None, sampled))
    sampling = samples.shared_sample_tasks(moving, run, settings) if is_stored and moving else []
    codebooks, tasks = [], {}  # sets with the same training videos share their tasks
    for one, own in zip(sets, sampled, strict=True):
        sources = sampling or [video.sample for video in own if isinstance(video, SampledVideo)]
        encoding, video_ids = settings.encoding, [video.video_id for video in own]
        num_filled = min(encoding.num_components, encoding.components_per_video * len(own) or 1)
        video_keys = [video.key for video in own]
        rows_per_video = sources[0].max_rows if sources else None
        key = keys.codebooks_key(video_keys, rows_per_video, num_filled, settings)
        urls = tuple(run.path(CODEBOOKS, f"{key}-{name}.safetensors") for name in DESCRIPTORS)
        codebooks.append(Codebooks(one.split, urls))
        for name, url in zip(DESCRIPTORS, urls, strict=True):
            tasks[url] = CodebookTask(
                name=f"{name} codebook of {one.title}",
                outputs=(url,),
                cost=_COSTS[name],
                descriptor=name,
                video_ids=video_ids,
                samples=[task.outputs[0] for task in sources],
                num_filled=num_filled,
            )
    yield Plan(Plan(codebooks, list(tasks.values())), sampling, goals=list(tasks))


def _sampled(one: TrainingSet[TrackedVideo], is_stored: bool) -> list[TrackedVideo]:
    return [
        video
        for video in one.train
        if video.num_trajectories
        and (is_stored or (isinstance(video, SampledVideo) and one.split in video.splits))
    ]


def fit_codebook(task: CodebookTask, settings: Settings) -> None:
    # Here, to keep Numba out of the launcher.
    from motionbeam.encoding.codebooks import CODEBOOKS
    from motionbeam.encoding.fisher import FisherCodebook

    encoding = settings.encoding.updated({"num_components": task.num_filled})
    if task.video_ids:
        size = encoding.sample_size
        sample = samples.read_sample(task.samples, task.video_ids, task.descriptor, size)
    else:  # every training video is still, so the classifier will go by appearance alone
        sample = np.zeros((1, descriptor_sizes(settings.trajectories)[task.descriptor]), np.float32)
    codebook = CODEBOOKS[encoding.method].fit(sample, encoding, settings.seed)
    if isinstance(codebook, FisherCodebook):
        codebook = codebook.padded(settings.encoding.num_components)
    arrays = codebook.to_arrays()
    write_arrays(task.outputs[0], {f"{task.descriptor}.{name}": arrays[name] for name in arrays})


def finish_codebooks(outcome: Outcome[list[Codebooks]], run: RunFolder) -> list[Codebooks]:
    files.remove_folder(run.path(samples.SHARED_SAMPLES))
    return outcome.record
