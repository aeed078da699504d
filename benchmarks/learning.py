"""The learning steps beside their usual peers, on the descriptors and vectors of a real run."""

import ctypes
import ctypes.util
import functools
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import faiss
import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from skimage.feature import fisher_vector as skimage_fisher_vector
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.mixture import GaussianMixture
from sklearn.svm import LinearSVC

import motionbeam
from benchmarks import floors
from benchmarks.data_set import recognize
from benchmarks.measure import Cost, measure_call
from benchmarks.table import Row
from motionbeam.classify.chi_squared import chi_squared_distances
from motionbeam.classify.svm import train_svms
from motionbeam.encoding.bag import BagCodebook
from motionbeam.encoding.fisher import fisher_vector, tally_points
from motionbeam.encoding.gmm import fit_mixture
from motionbeam.encoding.statistics import Mixture, Statistics
from motionbeam.schemas.tables import DESCRIPTORS
from motionbeam.steps.extraction import descriptor_matrix

COMPONENTS, EM_STEPS, SAMPLES, HELD_OUT = 256, 20, 128_000, 50_000


def rows(options: Namespace) -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    run, _ = recognize(options)
    for descriptor in ("shape", "hog", "mbh"):
        yield from compare_encoding(run, descriptor)
    yield from compare_bags(run)
    yield compare_svms(run)


def row(
    work: str,
    shape: tuple[int, ...],
    ours: Cost,
    peer: str,
    theirs: Cost,
    operations: float,
    remark: str = "",
) -> Row:
    size, floor = " × ".join(f"{side:,}" for side in shape), floors.of_operations(operations)
    return Row(
        work, size, ours.cpu_seconds, ours.peak_megabytes, peer, theirs.cpu_seconds, floor, remark
    )


def statistics_of(mixture: Mixture, points: np.ndarray) -> Statistics:
    statistics = Statistics(mixture)
    statistics.add(points)
    return statistics


def read_points(run: Path, descriptor: str, count: int) -> np.ndarray:
    """Random descriptors from all videos, reduced to half their size."""
    random, paths = np.random.default_rng(0), sorted((run / "trajectories").glob("*.parquet"))
    share = 1.1 * count / ds.dataset(paths).count_rows()
    parts = []
    for path in paths:
        rows = pq.read_table(path, columns=list(DESCRIPTORS[descriptor]))
        if len(rows := rows.filter(random.random(len(rows)) < share)):
            parts.append(descriptor_matrix(rows, descriptor))
    sample = random.permutation(np.concatenate(parts))[:count]
    return np.ascontiguousarray(PCA(sample.shape[1] // 2).fit_transform(sample))


def compare_encoding(run: Path, descriptor: str) -> Iterator[Row]:
    points = read_points(run, descriptor, SAMPLES + HELD_OUT)
    held_out, points = points[:HELD_OUT], points[HELD_OUT:]
    fit_mixture(points[:1000], COMPONENTS, 1, seed=0)  # loads the kernels
    ours, mixture = measure_call(lambda: fit_mixture(points, COMPONENTS, EM_STEPS, seed=0))
    gmm = GaussianMixture(COMPONENTS, covariance_type="diag", max_iter=EM_STEPS, random_state=0)
    theirs, _ = measure_call(lambda: gmm.fit(points))
    likelihood = statistics_of(mixture, held_out).log_likelihood / len(held_out)
    remark = f"held-out log-likelihood {likelihood:.2f} against {gmm.score(held_out):.2f}"
    operations = EM_STEPS * 2 * points.size * COMPONENTS
    yield row(f"GMM, {descriptor}", points.shape, ours, "scikit-learn", theirs, operations, remark)

    same = Mixture(*(a.astype(np.float32) for a in (gmm.weights_, gmm.means_, gmm.covariances_)))
    peers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "scikit-image": functools.partial(skimage_fisher_vector, gmm=gmm, improved=True)
    }
    if library := ctypes.util.find_library("vl"):
        peers["VLFeat"] = functools.partial(vlfeat_fisher_vector, ctypes.CDLL(library), same)
    for video in (held_out[:1000], held_out):
        ours, vector = measure_call(lambda v=video: fisher_vector(same, tally_points(same, v)), 5)
        for peer, encode in peers.items():
            theirs, other = measure_call(functools.partial(encode, video), 3)
            remark = f"cosine {vector @ other:.4f}" if peer == "VLFeat" else ""
            operations = 2 * video.size * COMPONENTS
            yield row(f"Fisher, {descriptor}", video.shape, ours, peer, theirs, operations, remark)


def vlfeat_fisher_vector(library: ctypes.CDLL, mixture: Mixture, points: np.ndarray) -> np.ndarray:
    vector, (components, size) = np.empty(2 * mixture.means.size, np.float32), mixture.means.shape
    as_float, improved = 1, 3
    library.vl_fisher_encode(
        vector.ctypes,
        as_float,
        mixture.means.ctypes,
        ctypes.c_size_t(size),
        ctypes.c_size_t(components),
        mixture.variances.ctypes,
        mixture.weights.ctypes,
        points.ctypes,
        ctypes.c_size_t(len(points)),
        improved,
    )
    return vector


def compare_bags(run: Path) -> Iterator[Row]:
    points = read_points(run, "mbh", 104_000)
    words, points = points[:4000], points[4000:]
    index = faiss.IndexFlatL2(words.shape[1])
    index.add(words)
    codebook = BagCodebook(words, len(words))
    batches = np.array_split(points, 25)  # as they come from the table
    ours, tallies = measure_call(lambda: [codebook.tally(batch) for batch in batches], 2)
    theirs, (_, nearest) = measure_call(lambda: index.search(points, 1), 2)
    agreeing = np.minimum(sum(tallies), np.bincount(nearest[:, 0], minlength=4000)).sum()
    remark = f"{100 * agreeing / len(points):.2f}% agree"
    yield row(
        "Nearest of 4,000 words", points.shape, ours, "FAISS", theirs, points.size * 4000, remark
    )

    random = np.random.default_rng(0)
    histograms = random.multinomial(15_000, sum(tallies) / len(points), 400) / np.float32(15_000)
    histograms = histograms.astype(np.float32)
    ours, distances = measure_call(lambda: chi_squared_distances(histograms, histograms), 3)
    theirs, kernel = measure_call(lambda: additive_chi2_kernel(histograms), 3)
    remark = f"largest difference {abs(distances + kernel / 2).max():.0e}"
    operations = 2 * histograms.size * len(histograms)
    yield row("χ² distances", histograms.shape, ours, "scikit-learn", theirs, operations, remark)


def compare_svms(run: Path) -> Row:
    training, test = (motionbeam.open_run(run).vectors(1, role) for role in ("train", "test"))
    labels, vectors = np.array(training.labels), training.matrix
    classes = np.unique(labels)

    def train() -> tuple[np.ndarray, np.ndarray]:
        svms = train_svms(vectors @ vectors.T, labels[:, None] == classes, c=100)
        return svms.coefficients @ vectors, svms.biases

    ours, (weights, biases) = measure_call(train, 3)
    theirs, peer = measure_call(lambda: LinearSVC(C=100).fit(vectors, labels))
    accuracies = [
        100 * np.mean(predicted == test.labels)
        for predicted in (
            classes[(test.matrix @ weights.T + biases).argmax(1)],
            peer.predict(test.matrix),
        )
    ]
    remark = f"accuracy {accuracies[0]:.1f} against {accuracies[1]:.1f}"
    return row(
        "SVMs", vectors.shape, ours, "LinearSVC", theirs, vectors.size * len(vectors) / 2, remark
    )
