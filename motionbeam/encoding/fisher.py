"""Fisher vectors of one descriptor type: PCA, a Gaussian mixture, and its gradients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motionbeam.encoding.gmm import fit_mixture
from motionbeam.encoding.layout import reduced_size
from motionbeam.encoding.statistics import Mixture, Statistics
from motionbeam.schemas.settings import EncodingSettings
from motionbeam.simd import Floats


@dataclass(frozen=True)
class FisherCodebook:
    """What is learnt for one descriptor type of d values, reduced to D."""

    mean: Floats  # (d,)
    axes: Floats  # (d, D), the principal axes, largest first
    mixture: Mixture

    @classmethod
    def fit(cls, descriptors: Floats, settings: EncodingSettings, seed: int) -> Self:
        """Learn from (n, d) descriptors, n ≥ 1."""
        mean = descriptors.mean(0, dtype=float).astype(np.float32)
        blocks = np.array_split(descriptors, len(descriptors) // 8192 + 1)
        scatter = np.zeros((len(mean), len(mean)))
        for block in blocks:
            centred = block - mean
            scatter += centred.T @ centred
        size = reduced_size(len(mean), settings.pca_fraction)
        axes = np.linalg.eigh(scatter).eigenvectors[:, ::-1][:, :size]
        # An axis's sign is arbitrary, and would otherwise depend on the machine's LAPACK.
        axes = (axes * np.sign(axes[abs(axes).argmax(0), range(size)])).astype(np.float32, "C")
        points = np.concatenate([(block - mean) @ axes for block in blocks])
        mixture = fit_mixture(points, settings.num_components, settings.em_steps, seed)
        return cls(mean, axes, mixture)

    def padded(self, num_components: int) -> Self:
        """With empty Gaussians after its own, to make up this number."""
        own, more = self.mixture, (0, num_components - len(self.mixture.weights))
        means, variances = (
            np.pad(one, (more, (0, 0)), "edge") for one in (own.means, own.variances)
        )
        return replace(self, mixture=Mixture(np.pad(own.weights, more), means, variances))

    def reduce(self, descriptors: Floats) -> Floats:
        """(n, d) descriptors as (n, D) points."""
        points = descriptors @ self.axes
        points -= self.mean @ self.axes
        return points

    @property
    def tally_size(self) -> int:
        return len(self.mixture.weights) + 2 * self.mixture.means.size

    def tally(self, descriptors: Floats) -> NDArray[np.float64]:
        return tally_points(self.mixture, self.reduce(descriptors))

    def encode(self, tallies: NDArray[np.float64]) -> Floats:
        """Each cell's Fisher vector, scaled so that together they have length 1 at most."""
        vectors = np.concatenate([fisher_vector(self.mixture, tally) for tally in tallies])
        return vectors / np.float32(len(tallies) ** 0.5)

    def to_arrays(self) -> dict[str, Floats]:
        names = "weights", "means", "variances"
        return {"mean": self.mean, "axes": self.axes} | {
            name: getattr(self.mixture, name) for name in names
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        mixture = Mixture(arrays["weights"], arrays["means"], arrays["variances"])
        return cls(arrays["mean"], arrays["axes"], mixture)


def tally_points(mixture: Mixture, points: Floats) -> NDArray[np.float64]:
    """The Statistics of (n, D) points in one array, which can be added to another's."""
    statistics = Statistics(mixture)
    statistics.add(points)
    return np.concatenate([statistics.counts, statistics.first.ravel(), statistics.second.ravel()])


def fisher_vector(mixture: Mixture, tally: NDArray[np.float64]) -> Floats:
    """The 2 K D gradients, power- and L2-normalised; zeros if there were no points.

    With z = (x - μ) / σ: first Σ γ z / √w for each component, then Σ γ (z² - 1) / √(2 w). This is
    VLFeat's order and sign. The usual factor 1 / n cancels in the normalisation.
    """
    scales, count_scales = mixture.gradient_scales
    sums = tally.astype(np.float32)
    gradients = sums[len(count_scales) :].reshape(scales.shape) * scales
    gradients[1] -= sums[: len(count_scales), None] * count_scales
    magnitudes = abs(gradients.ravel())
    magnitudes /= magnitudes.sum() or 1
    return np.copysign(np.sqrt(magnitudes, out=magnitudes), gradients.ravel(), out=magnitudes)
