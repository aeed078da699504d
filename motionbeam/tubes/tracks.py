"""Annotated tubes as training sees them, with a box on every frame or on key frames only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from motionbeam.geometry import CORNERS, box_area
from motionbeam.schemas.detector_settings import Padding
from motionbeam.schemas.records import Landmark, Video
from motionbeam.tubes.padding import padding_offset

_LONE_BOX_REACH = 250  # frames that an action may last on either side of its only box


@dataclass(frozen=True, eq=False)
class Track:
    """One annotated tube. Frames of its span that have no box are gaps."""

    label: int  # from 1
    start_frame: int
    end_frame: int  # inclusive
    frames: np.ndarray  # (n,) rising
    boxes: np.ndarray  # (n, 4) in fractions of the image

    def has_boxes(self, pairs: np.ndarray) -> np.ndarray:
        return np.isin(pairs[:, 0], self.frames) & np.isin(pairs[:, 1], self.frames)

    def microtubes(self, pairs: np.ndarray) -> np.ndarray:
        """The boxes (..., 2, 4) on pairs of frames (..., 2).

        A frame without a box gets the region where the actor may be: that round the boxes before
        and after it.
        """
        if not len(self.frames):
            return np.broadcast_to(np.array([0, 0, 1, 1], np.float32), (*pairs.shape, 4))
        before = self.boxes[(np.searchsorted(self.frames, pairs, side="right") - 1).clip(min=0)]
        after = self.boxes[np.searchsorted(self.frames, pairs).clip(max=len(self.frames) - 1)]
        least, most = np.minimum(before, after), np.maximum(before, after)
        return np.concatenate([least[..., :2], most[..., 2:]], axis=-1)

    def widened(self, dense_gap: int) -> Self:
        """With the frames that its action may also cover, which must not pass for background.

        A span that ends on a key frame shows only where the boxing ended, so the action may go on
        for about as far as the key frames are apart. Boxes up to `dense_gap` apart are not such.
        """
        if not len(self.frames):
            return self
        gaps = np.diff(self.frames)[[0, -1]] if len(self.frames) > 1 else [_LONE_BOX_REACH] * 2
        before, after = (int(gap) if gap > dense_gap else 0 for gap in gaps)
        return replace(
            self,
            start_frame=self.start_frame - before * int(self.start_frame == self.frames[0]),
            end_frame=self.end_frame + after * int(self.end_frame == self.frames[-1]),
        )


@dataclass(frozen=True, eq=False)
class AnnotatedVideo:
    """An annotated video whose frames video.first_frame..last_frame can be decoded."""

    video: Video
    last_frame: int
    tracks: list[Track]
    landmark_for: Callable[[int], Landmark | None] = lambda frame: None


def read_tracks(
    rows: pa.Table, classes: Sequence[str], width: int, height: int, padding: Padding = (0, 0)
) -> list[Track]:
    """One video's ANNOTATIONS. Boxes are clipped to the frame; one wholly outside is a gap."""
    rows = rows.filter(rows["tube_id"].is_valid())
    column = {name: rows[name].to_numpy() for name in rows.column_names}
    corners = np.column_stack([column[name] for name in CORNERS])
    corners = corners.clip(0, (width, height) * 2)
    if any(padding) and len(rows):
        video_id = column["video_id"][0]
        corners += [padding_offset(video_id, frame, padding) * 2 for frame in column["frame"]]
    boxes = (corners / ((width + padding[0], height + padding[1]) * 2)).astype(np.float32)
    tracks = []
    _, starts, counts = np.unique(column["tube_id"], return_index=True, return_counts=True)
    for start, count in zip(starts, counts, strict=True):
        visible = start + np.flatnonzero(box_area(boxes[start : start + count]) > 0)
        label = classes.index(column["label"][start]) + 1
        span = int(column["start_frame"][start]), int(column["end_frame"][start])
        tracks.append(Track(label, *span, column["frame"][visible], boxes[visible]))
    return tracks
