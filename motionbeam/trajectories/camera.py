"""The camera's step between two frames, as a homography."""

import numpy as np
from numpy.typing import NDArray

from motionbeam.compiling import kernel
from motionbeam.flow.pyramid import Level
from motionbeam.simd import (
    Bytes,
    Floats,
    Ints,
    planes,
)
from motionbeam.trajectories.corners import choose_features, find_corners, match_features
from motionbeam.trajectories.homography import fit_homography

MIN_MATCHES, MIN_INLIERS = 51, 26  # with fewer, the camera is taken to be still
TOLERANCE, FEATURE_TOLERANCE = 1.0, 0.5  # pixels; features alone are the more precise
FEATURE_ADVANTAGE = 2  # features are fitted alone if so many times the share of them then agree
SUBJECT_WIDTH, SUBJECT_AREA = 2 / 3, 1 / 4  # the most of the frame that a lone subject takes up


class Camera:
    """Follows the camera through a video: `observe` each frame, then `estimate` its step."""

    def __init__(self, level: Level) -> None:
        self._width, self._height = level.width, level.height
        self._background = planes(level.height, level.width, dtype=np.uint8)
        self._earlier_corners = self._corners = np.empty((0, 2), np.int32)
        self._earlier_features = self._features = self._corners
        self._has_boxes = False

    def observe(self, eigenvalues: Floats, person_boxes: Floats) -> None:
        """Find a new frame's corners outside (n, 4) boxes: left, top, right, bottom, inclusive."""
        self._background.fill(1)
        self._has_boxes = bool(len(person_boxes))
        size = self._width, self._height
        for box in person_boxes:
            left, top = np.ceil(box[:2]).clip(0, size).astype(int)
            right, bottom = (np.floor(box[2:]) + 1).clip(0, size).astype(int)
            self._background[top:bottom, left:right] = 0
        self._earlier_corners, self._earlier_features = self._corners, self._features
        self._corners = find_corners(eigenvalues, self._width, self._background)
        self._features = choose_features(self._corners, *size)

    def estimate(self, earlier: Bytes, later: Bytes, flow: Floats) -> NDArray[np.float64]:
        """The 3×3 homography from the earlier frame's pixels to the later's."""
        x, y = self._earlier_corners.T
        if self._sees_only_a_subject(x, y):
            return np.eye(3)
        features = match_features(earlier, self._earlier_features, later, self._features)
        matches = np.vstack(
            [_flow_matches(self._earlier_corners, flow, self._background), features]
        )
        homography, share = self._fit(matches, TOLERANCE)
        # When the camera outruns the flow, its wrong matches swamp the features' right ones.
        if share < 1 / FEATURE_ADVANTAGE:
            from_features, feature_share = self._fit(features, FEATURE_TOLERANCE)
            if feature_share > FEATURE_ADVANTAGE * share:
                return from_features
        return homography

    def _sees_only_a_subject(self, x: Ints, y: Ints) -> bool:
        """Whether all corners huddle together, as on someone before a plain wall.

        Fitting those would take the subject's motion for the camera's, and erase it.
        """
        if not len(x) or self._has_boxes:  # what boxes leave is background, however little
            return False
        across, down = np.ptp(x) / self._width, np.ptp(y) / self._height
        return bool(across < SUBJECT_WIDTH and across * down < SUBJECT_AREA)

    def _fit(self, matches: Floats, tolerance: float) -> tuple[NDArray[np.float64], float]:
        """The homography and the share of the matches that it explains, or the identity and 0."""
        if len(matches) >= MIN_MATCHES:
            homography, num_inliers = fit_homography(matches, tolerance, self._width, self._height)
            if num_inliers >= MIN_INLIERS:
                return homography, num_inliers / len(matches)
        return np.eye(3), 0


@kernel
def _flow_matches(corners: Ints, flow: Floats, background: Bytes) -> Floats:
    """(n, 4) p and p + flow[p], for the corners p that lie in the background."""
    matches, count = np.empty((len(corners), 4), np.float32), 0
    for corner in range(len(corners)):
        x, y = corners[corner, 0], corners[corner, 1]
        matches[count, 0], matches[count, 2] = x, x + flow[y, 0, x]
        matches[count, 1], matches[count, 3] = y, y + flow[y, 1, x]
        count += background[y, x] > 0
    return matches[:count]
