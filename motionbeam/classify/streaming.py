"""Linear one-versus-rest SVMs for more videos than a kernel matrix can hold.

This is dual coordinate descent (Hsieh et al., 2008), a block of videos at a time. Only the
weights, one block and a number per video and class are ever in memory.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import kernel
from motionbeam.simd import Floats

BLOCK_VIDEOS = 256
MAX_PASSES = 20
TOLERANCE = 0.02  # the root mean square of a pass's changes to the margins, at which to stop
BLOCK_SWEEPS = 5


def train_streaming(
    read: Callable[[NDArray[np.intp]], Floats], members: NDArray[np.bool_], c: float, seed: int
) -> tuple[Floats, Floats]:
    """(classes, d) weights and (classes,) biases. `read` gives the vectors of some videos.

    members[i, k] says whether video i is in class k. The bias is the weight of a constant 1.
    """
    random, count = np.random.default_rng(seed), len(members)
    signs = np.where(members, 1, -1).astype(np.float32)
    coefficients = np.zeros_like(signs)
    weights = np.zeros((members.shape[1], read(np.arange(1)).shape[1]), np.float32)
    biases = np.zeros(members.shape[1], np.float32)
    for _ in range(MAX_PASSES):
        squared_changes = 0.0
        for block in np.array_split(random.permutation(count), -(-count // BLOCK_VIDEOS)):
            vectors = read(block)
            before = vectors @ weights.T + biases
            margins, solved = before.copy(), coefficients[block]
            _descend(vectors @ vectors.T + 1, signs[block], np.float32(c), solved, margins)
            change = solved - coefficients[block]
            coefficients[block] = solved
            weights += change.T @ vectors
            biases += change.sum(0)
            squared_changes += float(((margins - before) ** 2).sum())
        if squared_changes < TOLERANCE**2 * signs.size:
            break
    return weights, biases


@kernel
def _descend(
    gram: Floats, signs: Floats, c: np.float32, coefficients: Floats, margins: Floats
) -> None:
    """Move each coefficient y α to where its margin is y, within 0 ≤ α ≤ c; update the margins."""
    steps = np.empty(signs.shape[1], np.float32)
    for _ in range(BLOCK_SWEEPS):
        for video in range(len(gram)):
            for k in range(len(steps)):
                sign, old = signs[video, k], coefficients[video, k]
                alpha = sign * (old + (sign - margins[video, k]) / gram[video, video])
                coefficients[video, k] = sign * min(max(alpha, 0), c)
                steps[k] = coefficients[video, k] - old
            for other in range(len(gram)):
                for k in range(len(steps)):
                    margins[other, k] += gram[video, other] * steps[k]
