import numpy as np
import pyarrow.parquet as pq
import pytest

from motionbeam.annotations.reading import read_tubes
from motionbeam.annotations.tube_boxes import read_tube_boxes
from motionbeam.annotations.tube_checks import annotation_table
from motionbeam.schemas.tables import TUBES


def write_tubes(path, tube_id, frame, x1, names=None, **columns):
    x1, ones = np.array(x1, float), np.ones(len(x1))
    boxes = {"x1": x1, "y1": ones, "x2": x1 + 10, "y2": 20 * ones}
    table = annotation_table(
        video_id=["a"] * len(x1), tube_id=tube_id, frame=frame, **boxes, **columns
    )
    pq.write_table(table.select(names or table.column_names), path)
    return str(path)


def lefts(uris, first, last, min_score=0):
    boxes_at = read_tube_boxes(uris, first, last, min_score)
    return [boxes_at(number)[:, 0].tolist() for number in range(first, last + 1)]


def test_every_range_interpolates_key_frames_and_holds_them_to_the_span(tmp_path):
    span = {"start_frame": [1] * 4, "end_frame": [11] * 4}
    uri = write_tubes(tmp_path / "a.parquet", [0] * 4, [7, 3, 9, 5], [30, 10, 0, 20], **span)
    expected = [[], *([left] for left in (10, 10, 10, 15, 20, 25, 30, 15, 0, 0, 0)), []]
    for first in range(13):
        for last in range(first, 13):
            assert lefts([uri], first, last) == expected[first : last + 1]


def test_files_number_their_tubes_apart(tmp_path):
    one = write_tubes(tmp_path / "a.parquet", [0, 1, 0], [0, 1, 2], [0, 50, 4], TUBES.names)
    other = write_tubes(tmp_path / "b.parquet", [0], [4], [9], TUBES.names)
    assert lefts([one, other], 0, 5) == [[0], [2, 50], [4], [], [9], []]


def test_scores(tmp_path):
    scores = [0.69, 0.7, np.nan]
    uri = write_tubes(tmp_path / "a.parquet", [0, 1, 2], [0] * 3, [1, 2, 3], score=scores)
    assert lefts([uri], 0, 0, min_score=0.7) == [[2, 3]]


@pytest.mark.parametrize("rows", [1, 0])
def test_a_video_with_no_action(write, tmp_path, rows):
    table = read_tubes(write("a.csv", "video_id,tube_id,label,frame,x1,y1,x2,y2\na,,,,,,,\n"))
    pq.write_table(table[:rows], tmp_path / "a.parquet")
    assert read_tube_boxes([str(tmp_path / "a.parquet")], 0, None, 0)(0).shape == (0, 4)


def test_a_range_across_batches_of_a_long_table(tmp_path):
    frames = 2 * np.arange(70_000)
    uri = write_tubes(tmp_path / "a.parquet", 0 * frames, frames, frames)
    assert lefts([uri], 131_069, 131_073) == [[left] for left in range(131_069, 131_074)]
