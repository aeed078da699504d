"""What `draw` puts on each frame of one video: trails, boxes, captions and a timeline."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from motionbeam.metrics.tube_sets import frame_keys, tube_sets, without_gaps
from motionbeam.opencv import cv2
from motionbeam.report.lettering import INK, WHITE, Colour, put_tag
from motionbeam.report.spans import Span
from motionbeam.report.trails import TrackWindow, draw_direction_key, draw_trails

# Bright enough for dark lettering. A video's labels take them in turn.
_COLOURS = (
    *((60, 200, 255), (255, 200, 70), (120, 225, 110), (200, 140, 255), (80, 140, 255)),
    *((255, 165, 175), (210, 230, 80), (90, 240, 220), (160, 180, 220), (255, 170, 235)),
)
_MAX_ASPECT = 4  # a narrower picture gets less than its short side
_TRAIL_BACKDROP = 0.7  # the picture's brightness behind trails


class Boxes:
    """The boxes of one video's TUBES or ANNOTATIONS rows, interpolated between key frames."""

    def __init__(self, rows: pa.Table) -> None:
        self._by_label = {}
        for label, given in tube_sets(rows, rows["video_id"].unique(), need_scores=False).items():
            tubes = without_gaps(given)
            keys = frame_keys(tubes.tube, tubes.frame)
            is_given = np.isin(keys, frame_keys(given.tube, given.frame))
            order = np.argsort(tubes.frame, kind="stable")
            columns = tubes.frame, tubes.boxes, tubes.score[tubes.tube], is_given
            self._by_label[label] = [column[order] for column in columns]

    @property
    def labels(self) -> list[str]:
        return list(self._by_label)

    def at(self, frame: int) -> Iterator[tuple[str, np.ndarray, float, bool]]:
        """Each box's label, corners and tube score, and whether the frame is one of its rows."""
        for label, (frames, boxes, scores, is_given) in self._by_label.items():
            for row in range(*np.searchsorted(frames, (frame, frame + 1))):
                yield label, boxes[row], scores[row], is_given[row]


@dataclass
class Scene:
    source_size: tuple[int, int]  # width, height
    short_side: int  # of the picture
    frames: range  # all of the sample's, which the timeline spans
    crop: tuple[int, int, int, int] | None = None
    tracks: TrackWindow | None = None
    uncompensated: TrackWindow | None = None  # DT's tracks, if `tracks` are iDT's
    tubes: Boxes | None = None
    truth: Boxes | None = None
    captions: Sequence[str] = ()
    timeline: Sequence[Span] = field(default_factory=list)

    @cached_property
    def size(self) -> tuple[int, int]:
        width, height = self.source_size
        scale = self.short_side / max(min(width, height), max(width, height) / _MAX_ASPECT)
        return max(2, round(width * scale)), max(2, round(height * scale))

    @cached_property
    def colours(self) -> dict[str, Colour]:
        labels = {span.label for span in self.timeline}.union(
            self.tubes.labels if self.tubes else ()
        )
        return dict(zip(sorted(labels), itertools.cycle(_COLOURS)))

    @property
    def texts(self) -> list[str]:
        return [*self.colours, *(self.truth.labels if self.truth else ()), *self.captions]

    def paint(self, source: np.ndarray, frame: int) -> np.ndarray:
        """The picture of a BGR frame. Frames must come in order."""
        is_smaller = self.size < self.source_size
        image = cv2.resize(
            source, self.size, interpolation=cv2.INTER_AREA if is_smaller else cv2.INTER_CUBIC
        )
        zoom, letters = np.divide(self.size, self.source_size), max(11, self.short_side // 30)
        if self.crop:
            left, top, right, bottom = np.rint(self.crop * np.tile(zoom, 2)).astype(int)
            image, whole = image // 3, image
            image[top:bottom, left:right] = whole[top:bottom, left:right]
        if self.tracks:
            image = cv2.convertScaleAbs(image, alpha=_TRAIL_BACKDROP)
            kept, step = self.tracks.at(frame), float(self.tracks.thinning.step_at(frame))
            if self.uncompensated:
                removed = self.uncompensated.at(frame).without(kept)
                draw_trails(image, removed, step, zoom, removed=True)
            draw_trails(image, kept, step, zoom, removed=False)
            draw_direction_key(image, letters)
        self._draw_boxes(image, frame, np.tile(zoom, 2), letters)
        top = letters // 2
        for caption in self.captions:
            top += put_tag(image, caption, letters // 2, top, letters, INK)
        if self.timeline:
            self._draw_timeline(image, frame, letters)
        return image

    def _draw_boxes(self, image: np.ndarray, frame: int, zoom: np.ndarray, letters: int) -> None:
        def corners(box: np.ndarray) -> list[int]:
            return np.rint(box * zoom).clip(0, np.tile(self.size, 2) - 1).astype(int).tolist()

        thickness, tags = max(2, letters // 7), []
        for label, box, _, is_given in self.truth.at(frame) if self.truth else ():
            x1, y1, x2, y2 = corners(box)
            outline = np.zeros(image.shape[:2], np.uint8)
            cv2.rectangle(outline, (x1, y1), (x2, y2), WHITE, thickness)
            rows, columns = outline.nonzero()
            is_drawn = is_given | ((rows + columns) // (letters // 2) % 2 == 0)  # or dashed
            image[rows[is_drawn], columns[is_drawn]] = WHITE
            tags.append((f"truth: {label}", x1, y2, WHITE, False))
        found = self.tubes.at(frame) if self.tubes else ()
        for label, box, score, _ in sorted(found, key=lambda one: one[2]):  # the best on top
            x1, y1, x2, y2 = corners(box)
            colour = self.colours[label]
            cv2.rectangle(image, (x1, y1), (x2, y2), colour, thickness)
            tags.append((f"{label} {score:.2f}", x1, y1, colour, True))
        for text, x, y, colour, above in tags:  # last, so that no box crosses one
            put_tag(image, text, x - thickness // 2, y, letters, colour, above)

    def _draw_timeline(self, image: np.ndarray, frame: int, letters: int) -> None:
        def x_of(number: float) -> int:
            return round((number - self.frames.start) / len(self.frames) * self.size[0])

        top, now = self.size[1] - letters * 2 // 3, x_of(frame + 0.5)
        image[top:] = INK
        for span in self.timeline:
            image[top:, x_of(span.first) : x_of(span.last + 1)] = self.colours[span.label]
            if span.first <= frame <= span.last:
                put_tag(image, span.label, now, top - 2, letters, self.colours[span.label], True)
        image[top - 2 :, max(0, now - 1) : now + 2] = WHITE
