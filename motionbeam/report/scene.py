"""What `draw` puts on each frame of one video: trails, boxes, captions and a timeline."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from motionbeam.metrics.tube_sets import frame_keys, tube_sets, without_gaps
from motionbeam.opencv import cv2
from motionbeam.report.lettering import INK, WHITE, Colour, put_tag
from motionbeam.report.spans import Strip
from motionbeam.report.trails import TrackWindow, draw_direction_key, draw_trails

# Bright enough for dark lettering. A video's labels take them in turn.
_COLOURS = (
    *((60, 200, 255), (255, 200, 70), (120, 225, 110), (200, 140, 255), (80, 140, 255)),
    *((255, 165, 175), (210, 230, 80), (90, 240, 220), (160, 180, 220), (255, 170, 235)),
)
_MAX_ASPECT = 4  # a narrower picture gets less than its short side
_MAX_STRIPS = 8  # more regions are shown only in their rectangles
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
    strips: Sequence[Strip] = ()

    @cached_property
    def size(self) -> tuple[int, int]:
        width, height = self.source_size
        scale = self.short_side / max(min(width, height), max(width, height) / _MAX_ASPECT)
        return max(2, round(width * scale)), max(2, round(height * scale))

    @cached_property
    def colours(self) -> dict[str, Colour]:
        labels = {span.label for strip in self.strips for span in strip.spans}.union(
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
        if self.strips:
            self._draw_moment(image, frame, np.tile(zoom, 2), letters)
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

    def _draw_moment(self, image: np.ndarray, frame: int, zoom: np.ndarray, letters: int) -> None:
        """Each strip's labels at this frame: in its region's corner, or else above the bands."""
        bottom = self._draw_bands(image, frame, letters) if len(self.strips) <= _MAX_STRIPS else 0
        tops: dict[tuple[int, ...], int] = {}
        for title, spans, crop in self.strips[:: 1 if self.strips[0].crop else -1]:
            labels = sorted(span.label for span in spans if span.first <= frame <= span.last)
            text = ": ".join(filter(None, (title, ", ".join(labels) or "background")))
            colour = self.colours[labels[0]] if labels else WHITE
            if crop:
                x1, y1, x2, y2 = np.rint(np.multiply(crop, zoom)).astype(int).tolist()
                cv2.rectangle(image, (x1, y1), (x2 - 1, y2 - 1), colour)
                if labels or bottom:
                    top = tops.get(crop, y1)
                    tops[crop] = top + put_tag(image, text, x1, top, letters, colour)
            elif labels or title:
                now = self._x_of(frame + 0.5)
                bottom -= put_tag(image, text, now, bottom - 2, letters, colour, True)

    def _draw_bands(self, image: np.ndarray, frame: int, letters: int) -> int:
        """Draw the strips along the bottom, and return their top."""
        lanes, firsts = self._bands
        height = max(1, min(letters * 2 // 3, self.size[1] // 3 // len(lanes)))
        bands = lanes.repeat(height, 0)
        bands[[height * lane for lane in firsts[1:]] if height > 2 else []] = WHITE
        bands = bands[-self.size[1] :]
        top, now = self.size[1] - len(bands), self._x_of(frame + 0.5)
        image[top:] = bands
        image[max(0, top - 2) :, max(0, now - 1) : now + 2] = WHITE
        return top

    @cached_property
    def _bands(self) -> tuple[np.ndarray, list[int]]:
        """(lanes, width, 3) colours, and each strip's first lane. Overlaps take further lanes."""
        bands, firsts = list[np.ndarray](), []
        for _, spans, _ in self.strips:
            firsts.append(len(bands))
            ends, lanes = [-1], [np.full((self.size[0], 3), INK, np.uint8)]
            for label, first, last, *_ in sorted(spans, key=lambda span: span.first):
                lane = next((lane for lane, end in enumerate(ends) if end < first), len(ends))
                if lane == len(ends):
                    ends.append(last)
                    lanes.append(np.full_like(lanes[0], INK))
                ends[lane], left = last, self._x_of(first)
                lanes[lane][left : max(left + 1, self._x_of(last + 1))] = self.colours[label]
            bands += lanes
        return np.array(bands), firsts

    def _x_of(self, frame: float) -> int:
        return round((frame - self.frames.start) / len(self.frames) * self.size[0])
