"""Dense trajectories from a stream of frames, in memory that does not grow with their number.

Most tracks are dropped when they finish, so histograms wait. The images and motion of the last
`track_length` steps are kept, and a step is described only once the fate of every track through
it is known.
"""

import numpy as np

from motionbeam.flow.farneback import Farneback, Flow
from motionbeam.flow.pyramid import pyramid_levels
from motionbeam.schemas.settings import TrajectorySettings
from motionbeam.simd import Bytes, Floats, planes
from motionbeam.trajectories.backlog import Backlog
from motionbeam.trajectories.camera import Camera
from motionbeam.trajectories.compensation import derive_motion, warp
from motionbeam.trajectories.grey import GreyPyramids
from motionbeam.trajectories.histograms import Describer
from motionbeam.trajectories.result import Trajectories
from motionbeam.trajectories.texture import smaller_eigenvalues
from motionbeam.trajectories.tracking import Tracker

NO_BOXES = np.empty((0, 4), np.float32)
MIN_ENLARGED_SIDE = 112  # pixels; the flow of a smaller level would miss limbs


class Extractor:
    """`push` each frame, `pop` tracks as they become ready, and `finish` for the rest.

    Frames must be at least a patch in both directions.
    """

    def __init__(self, width: int, height: int, settings: TrajectorySettings) -> None:
        if min(width, height) < settings.patch_size:
            raise ValueError(f"{width}×{height} is smaller than a patch")
        self._settings, self._width = settings, width
        self._levels = levels = pyramid_levels(
            width, height, settings.max_scales, settings.patch_size, settings.scale_step
        )
        self._pyramids = GreyPyramids(levels)
        can_enlarge = sum(
            min(level.width, level.height) >= MIN_ENLARGED_SIDE for level in levels[1:]
        )
        self._farneback = Farneback(
            levels, settings.median_size, min(settings.interpolated_scales, can_enlarge)
        )
        self._trackers = [Tracker(level, settings) for level in levels]
        self._describers = [Describer(level, settings) for level in levels]
        self._backlog = Backlog(levels, settings)
        self._eigenvalues = [planes(level.height, level.width) for level in levels]
        self._eigen_scratch = planes(4, 3, width)
        # Rings, indexed by frame; motion is that from the frame to the next.
        self._greys = [self._pyramids.new() for _ in range(settings.track_length + 1)]
        self._motions = [self._farneback.new_flow() for _ in range(settings.track_length)]
        self._earlier, self._later = (self._farneback.new_expansion() for _ in range(2))
        self._camera = Camera(levels[0]) if settings.method == "idt" else None
        if self._camera:
            self._flow = self._farneback.new_flow()
        if self._camera and settings.warped_flow == "recomputed":
            self._warped = planes(height, width, dtype=np.uint8)
            self._warped_expansion = self._farneback.new_expansion()
        self._frames = self._described = 0
        self.homography = np.eye(3)  # the camera's last step, as iDT estimated it

    def push(self, frame: Bytes, number: int, person_boxes: Floats = NO_BOXES) -> None:
        """Take a BGR or grey frame. Tracks that end on it report `number` as their end frame."""
        now, settings = self._frames, self._settings
        self._frames += 1
        greys = self._greys[now % len(self._greys)]
        self._pyramids.fill(frame, greys)
        self._earlier, self._later = self._later, self._earlier
        self._farneback.expand(greys[0], self._later)
        largest = [
            smaller_eigenvalues(grey, level.width, eigenvalues, self._eigen_scratch)
            for grey, level, eigenvalues in zip(greys, self._levels, self._eigenvalues, strict=True)
        ]
        if self._camera:
            self._camera.observe(self._eigenvalues[0], person_boxes)
        if now:
            self._track(now, number)
        if now % settings.sampling_interval == 0:
            for level, tracker in enumerate(self._trackers):
                tracker.sample(self._eigenvalues[level], largest[level])
        if now >= settings.track_length:
            self._describe_next_step()

    @property
    def ready(self) -> int:
        """How many tracks `pop` would return."""
        return self._backlog.complete_before(self._described)

    def pop(self) -> Trajectories:
        return self._backlog.pop(self.ready)

    def finish(self) -> Trajectories:
        """The remaining tracks. Those that the video cuts short are lost."""
        while self._described < self._frames - 1:
            self._describe_next_step()
        return self.pop()

    def _track(self, now: int, number: int) -> None:
        motion = self._motions[(now - 1) % len(self._motions)]
        flow = self._flow if self._camera else motion
        self._farneback.estimate(self._earlier, self._later, flow)
        if self._camera:
            self._remove_camera_motion(self._camera, now, motion)
        for level, tracker in enumerate(self._trackers):
            if len(accepted := tracker.advance(flow[level], motion[level])):
                self._backlog.add(accepted, now - self._settings.track_length, level, number)

    def _remove_camera_motion(self, camera: Camera, now: int, motion: Flow) -> None:
        earlier, later = (self._greys[frame % len(self._greys)][0] for frame in (now - 1, now))
        self.homography = camera.estimate(earlier, later, self._flow[0])
        if self._settings.warped_flow == "derived":
            derive_motion(self._levels, self._flow, self.homography, motion)
        else:
            warp(earlier, later, self.homography.astype(np.float32), self._width, self._warped)
            self._farneback.expand(self._warped, self._warped_expansion)
            self._farneback.estimate(self._earlier, self._warped_expansion, motion)

    def _describe_next_step(self) -> None:
        step = self._described
        self._described += 1
        greys = self._greys[step % len(self._greys)]
        motion = self._motions[step % len(self._motions)]
        for level, points, targets in self._backlog.patches(step):
            self._describers[level].add_step(
                greys[level], motion[level], points, targets, self._backlog.totals
            )
