"""Kernel blocks, and SVM training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from motionbeam.classify.kernels import chi_squared_rates, combine, compare
from motionbeam.classify.svm import membership, train_svms
from motionbeam.encoding.layout import APPEARANCE, Channel, channels
from motionbeam.execution.tasks import Task
from motionbeam.schemas.settings import Settings
from motionbeam.steps.learning.calibration import LOOKS_SCALE, MOVING
from motionbeam.steps.learning.vectors import BLOCK_VALUES, read_vectors
from motionbeam.store.arrays import read_arrays, write_arrays

MAX_BLOCK_VIDEOS = 1024


@dataclass(frozen=True, kw_only=True)
class KernelBlockTask(Task):
    """Each channel's inner products, or χ² distances, between two blocks of vector files."""

    rows: Sequence[str]
    columns: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class SvmTask(Task):
    """Train on some channels of some vector files, and score others."""

    training: Sequence[str]
    rows: slice  # of those, that the SVMs learn from. With any motion, they are the first
    classes_of: Sequence[Sequence[int]]
    num_classes: int
    test: Sequence[str]
    channels: Sequence[Channel]
    calibration: str | None  # the file with the scale of appearance, if that joins motion
    # The kernel's blocks as first row, first column and file. Its rows are the training videos and
    # then the test ones; blocks above the diagonal are left out. With none, vectors are streamed.
    blocks: Sequence[tuple[int, int, str]]
    is_model: bool


def block_videos(settings: Settings) -> int:
    return max(1, min(MAX_BLOCK_VIDEOS, BLOCK_VALUES // channels(settings)[-1].stop))


def compute_kernel_block(task: KernelBlockTask, settings: Settings) -> None:
    rows = read_vectors(task.rows)
    columns = rows if task.rows == task.columns else read_vectors(task.columns)
    blocks = [
        compare(rows, columns, [one.columns], _is_linear(one, settings))
        for one in channels(settings)
    ]
    write_arrays(task.outputs[0], {"gram": np.concatenate(blocks)})


def _is_linear(channel: Channel, settings: Settings) -> bool:
    return settings.encoding.method == "fisher" or channel.name == APPEARANCE


def train_classifier(task: SvmTask, settings: Settings) -> None:
    """Write the (test videos, classes) `scores` or, for a model, what `margins` needs."""
    members, scale = membership(task.classes_of, task.num_classes), LOOKS_SCALE
    if task.calibration:
        [scale] = read_arrays(task.calibration)[f"{MOVING}.scale"].tolist()
    train = _train_on_kernel if task.blocks else _train_streaming
    write_arrays(task.outputs[0], train(task, members, scale, settings))


def margins(vectors: np.ndarray, model: dict[str, np.ndarray]) -> np.ndarray:
    """(vectors, classes) scores under a model's arrays."""
    if "svm.weights" in model:
        return vectors @ model["svm.weights"].T + model["svm.biases"]
    parts = [slice(*bounds) for bounds in model["svm.channels"]]
    kernel = combine(compare(vectors, model["svm.vectors"], parts, False), model["svm.rates"])
    scores = kernel @ model["svm.coefficients"].T + model["svm.biases"]
    if (looks := model.get("svm.appearance_weights")) is not None:
        scores += vectors[:, -looks.shape[1] :] @ looks.T
    return scores


def _train_on_kernel(
    task: SvmTask, members: np.ndarray, scale: float, settings: Settings
) -> dict[str, np.ndarray]:
    count, learnt, rates = len(task.training), len(members), None
    motion = [channel for channel in task.channels if channel.name != APPEARANCE]
    if motion and settings.encoding.method == "bag":
        sums = np.zeros(len(motion))
        for rows, columns, block in _read_blocks(task, settings):
            among = block[
                : len(motion), : max(0, learnt - rows.start), : max(0, learnt - columns.start)
            ]
            sums += among.sum((1, 2), dtype=float) * (1 if rows == columns else 2)
        rates = chi_squared_rates(sums, learnt, [channel.name for channel in motion])
    kernel = np.empty((count + len(task.test), count))
    for rows, columns, block in _read_blocks(task, settings):
        looks = block[len(motion) :].sum(0, dtype=float)
        kernel[rows, columns] = values = combine(block[: len(motion)], rates) + scale * looks
        if rows.start < count:
            kernel[columns, rows] = values.T
    svms = train_svms(kernel[task.rows, task.rows], members, settings.svm.c)
    if not task.is_model:
        return {"scores": svms.scores(kernel[count:, task.rows])}
    del kernel
    blocks = _read_in_blocks(task, task.training[task.rows], scale, settings)
    weights = np.asarray(sum(svms.coefficients[:, part] @ vectors for part, vectors in blocks))
    if rates is None:
        return {"svm.weights": weights, "svm.biases": svms.biases}
    return {
        "svm.vectors": read_vectors(task.training[task.rows]),
        "svm.channels": np.array([(channel.start, channel.stop) for channel in motion]),
        "svm.rates": rates,
        "svm.coefficients": svms.coefficients,
        "svm.biases": svms.biases,
        **(
            {"svm.appearance_weights": weights[:, task.channels[-1].columns]}
            if task.calibration
            else {}
        ),
    }


def _train_streaming(
    task: SvmTask, members: np.ndarray, scale: float, settings: Settings
) -> dict[str, np.ndarray]:
    from motionbeam.classify.streaming import train_streaming  # here, as it loads Numba

    def read(rows: np.ndarray) -> np.ndarray:
        urls = [task.training[task.rows.start + row] for row in rows]
        return _read_channels(urls, task.channels, scale**0.5, settings)

    weights, biases = train_streaming(read, members, settings.svm.c, settings.seed)
    if task.channels[-1].name == APPEARANCE:
        weights[:, task.channels[-1].columns] *= scale**0.5
    model = {"svm.weights": weights, "svm.biases": biases}
    scores = np.empty((len(task.test), len(biases)), np.float32)
    for part, vectors in _read_in_blocks(task, task.test, 1, settings):
        scores[part] = margins(vectors, model)
    return model if task.is_model else {"scores": scores}


def _read_blocks(task: SvmTask, settings: Settings) -> Iterator[tuple[slice, slice, np.ndarray]]:
    chosen = [channel in task.channels for channel in channels(settings)]
    for row, column, url in task.blocks:
        block = read_arrays(url)["gram"][chosen]
        yield slice(row, row + block.shape[1]), slice(column, column + block.shape[2]), block


def _read_in_blocks(
    task: SvmTask, urls: Sequence[str], scale: float, settings: Settings
) -> Iterator[tuple[slice, np.ndarray]]:
    size = block_videos(settings)
    for part in (slice(start, start + size) for start in range(0, len(urls), size)):
        yield part, _read_channels(urls[part], task.channels, scale, settings)


def _read_channels(
    urls: Sequence[str], chosen: Sequence[Channel], scale: float, settings: Settings
) -> np.ndarray:
    """Vectors with their other channels zeroed, so that weights suit whole vectors.

    Any appearance is multiplied by `scale`.
    """
    vectors = read_vectors(urls)
    for channel in set(channels(settings)).difference(chosen):
        vectors[:, channel.columns] = 0
    if chosen[-1].name == APPEARANCE:
        vectors[:, chosen[-1].columns] *= scale
    return vectors
