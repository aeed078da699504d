"""Gather tubes one by one, as the readers of other people's formats find them."""

import contextlib
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from motionbeam.annotations.tube_checks import annotation_table, checked_tubes
from motionbeam.geometry import CORNERS
from motionbeam.inputs.names import composed
from motionbeam.inputs.user_tables import MAX_ROWS
from motionbeam.schemas.errors import UsageError

MAX_TUBES = 1_000_000


def require_few_enough(uri: str, num_tubes: int, num_boxes: int) -> None:
    if num_tubes > MAX_TUBES or num_boxes > MAX_ROWS:
        raise UsageError(f"{uri} is over the limit of {MAX_TUBES:,} tubes or {MAX_ROWS:,} boxes")


class TubeList:
    """A file's tubes, which are numbered within each video in the order that they are added."""

    def __init__(self, uri: str) -> None:
        self._uri, self._num_boxes = uri, 0
        self._counts: Counter[str] = Counter()
        self._tubes: list[dict[str, object]] = []
        self._frames: list[np.ndarray] = []
        self._corners: list[np.ndarray] = []

    def add_video(self, name: str) -> None:
        """Note an annotated video. Unless it gets a tube, it has no action."""
        self._counts[name] += 0

    def add(
        self,
        name: str,
        label: str,
        frames: ArrayLike,
        corners: ArrayLike,
        span: tuple[int, int] | tuple[None, None] = (None, None),
    ) -> None:
        """`frames` (n,) count from 0, and `corners` (n, 4) are x1, y1, x2, y2 in pixels."""
        self._num_boxes += np.size(frames)
        require_few_enough(self._uri, len(self._tubes) + 1, self._num_boxes)
        numbers = np.asarray(frames, np.float64)
        where = f"{self._uri}, video '{name}': tube {self._counts[name]}"
        if not (len(numbers) and label):
            raise UsageError(f"{where} has no {'boxes' if label else 'label'}; remove it")
        for number in numbers[~((numbers >= 0) & (numbers < 2**30) & (numbers % 1 == 0))][:1]:
            raise UsageError(f"{where} has a box on frame {number:g} (from 0), which no video has")
        self._frames.append(numbers)
        self._corners.append(np.asarray(corners, np.float32).reshape(len(numbers), 4))
        self._tubes.append(
            {"video_id": name, "tube_id": self._counts[name], "label": composed(label)}
            | dict(zip(("start_frame", "end_frame"), span, strict=True))
        )
        self._counts[name] += 1

    def table(self) -> pa.Table:
        """A checked ANNOTATIONS table."""
        idle = [name for name, count in self._counts.items() if not count]
        tubes = annotation_table(video_id=pa.array(idle, pa.string()))
        if self._tubes:
            tube_of_row = np.repeat(np.arange(len(self._tubes)), list(map(len, self._frames)))
            repeated = pa.Table.from_pylist(self._tubes).take(tube_of_row)
            boxes = annotation_table(
                **{name: repeated[name].combine_chunks() for name in repeated.column_names},
                **dict(zip(CORNERS, np.concatenate(self._corners).T, strict=True)),
                frame=np.concatenate(self._frames),
            )
            tubes = pa.concat_tables([boxes, tubes])
        return checked_tubes(tubes, lambda row: f"{self._uri}, video '{tubes['video_id'][row]}'")


@contextlib.contextmanager
def laid_out_like(uri: str, example: str) -> Iterator[None]:
    """Explain the errors that walking through nested values of another shape raises."""
    try:
        yield
    except UsageError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"{uri} is not laid out like {example} ({type(error).__name__}: {str(error)[:200]}); "
            "convert the boxes to CSV"
        ) from None
