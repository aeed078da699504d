import numpy as np
import pytest

from motionbeam.tubes.anchors import anchor_boxes, anchor_levels


def test_300_pixels_give_the_anchors_of_ssd300():
    levels = anchor_levels(300)
    assert [level.grid for level in levels] == [38, 19, 10, 5, 3, 1]
    assert [len(level.shapes) for level in levels] == [4, 6, 6, 6, 4, 4]
    boxes = 300 * anchor_boxes(levels)
    assert len(boxes) == 8732
    assert boxes[0] == pytest.approx([-11, -11, 19, 19], abs=1e-4)
    assert boxes[4] == pytest.approx([-3, -11, 27, 19], abs=1e-4)  # the next column
    assert boxes[2, 2:] - boxes[2, :2] == pytest.approx([30 * 2**0.5, 30 / 2**0.5])
    assert boxes[-2, [0, 2]] == pytest.approx([0, 300])  # 373 wide, clamped


@pytest.mark.parametrize("size", [64, 100, 224, 512])
def test_anchors_of_other_sizes_are_symmetric(size):
    for level in anchor_levels(size):
        boxes = level.boxes()
        np.testing.assert_allclose(boxes[::-1, :, :2], 1 - boxes[:, :, 2:], atol=1e-9)


def test_at_any_size_the_finest_cells_tile_the_image_and_anchors_are_centred_in_it():
    for size in np.random.default_rng(0).integers(64, 1025, 30).tolist():
        levels = anchor_levels(size)
        boxes = anchor_boxes(levels)
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        assert ((centres > 0) & (centres <= 1) & (sides > 0) & (sides < 1.0001)).all()
        assert 8 * levels[0].grid - 8 < size <= 8 * levels[0].grid
