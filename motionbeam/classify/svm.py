"""One-versus-rest SVMs, trained on a kernel matrix that all classes share.

With a hundred thousand dimensions and far fewer videos, this is much quicker than solving for the
weights. A linear SVM's weights are `coefficients @ training vectors`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DualSvms:
    coefficients: NDArray[np.float32]  # (classes, training videos)
    biases: NDArray[np.float32]  # (classes,)

    def scores(self, kernel: NDArray[np.floating]) -> NDArray[np.float32]:
        """(videos, classes) margins, from the (videos, training videos) kernel."""
        return (kernel @ self.coefficients.T + self.biases).astype(np.float32)


def membership(classes_of: Sequence[Sequence[int]], num_classes: int) -> NDArray[np.bool_]:
    """[i, k] says whether video i is in class k."""
    members = np.zeros((len(classes_of), num_classes), bool)
    for row, own in zip(members, classes_of, strict=True):
        row[list(own)] = True
    return members


def train_svms(kernel: NDArray[np.floating], members: NDArray[np.bool_], c: float) -> DualSvms:
    """Train on an (n, n) kernel; members[i, k] says whether video i is in class k.

    A class with no member scores -1 everywhere, and one with only members +1.
    """
    from sklearn import config_context  # here, because importing it takes a second
    from sklearn.svm import SVC

    kernel = np.ascontiguousarray(kernel, np.float64)
    coefficients = np.zeros(members.shape[::-1], np.float32)
    biases = np.where(members.any(0), 1, -1).astype(np.float32)
    for index, is_member in enumerate(members.T):
        if is_member.any() and not is_member.all():
            with config_context(assume_finite=True):
                svm = SVC(C=c, kernel="precomputed").fit(kernel, is_member)
            coefficients[index, svm.support_] = svm.dual_coef_[0]
            biases[index] = svm.intercept_[0]
    return DualSvms(coefficients, biases)
