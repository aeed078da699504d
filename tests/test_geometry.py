import numpy as np
import pytest

from motionbeam.geometry import box_iou


def pixels(box):
    x1, y1, x2, y2 = box
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


def test_iou_equals_counting_pixels():
    # Random corners give empty and inside-out boxes too.
    a, b = np.random.default_rng(0).integers(0, 8, (2, 80, 4))
    expected = [
        [len(pixels(p) & pixels(q)) / max(len(pixels(p) | pixels(q)), 1) for q in b] for p in a
    ]
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(box_iou(a[:, None].astype(float), b.astype(float)), expected)


def test_iou_is_symmetric_and_ignores_shifts_scales_and_mirroring():
    random = np.random.default_rng(2)
    a, b = np.sort(random.uniform(0, 99, (2, 500, 2, 2)), axis=2).reshape(2, 500, 4)
    overlap = box_iou(a, b)
    assert 100 < np.count_nonzero(overlap) < 500 and (overlap < 1).all()
    scale, shift = np.tile(random.uniform(0.1, 9, (2, 2)), 2)
    for one, other in (b, a), (a * scale + shift, b * scale + shift), (-a[:, ::-1], -b[:, ::-1]):
        np.testing.assert_allclose(box_iou(one, other), overlap, atol=1e-12)
    np.testing.assert_allclose(box_iou(a, a), 1)


def test_single_boxes_and_tiny_coordinates():
    a, b = np.float32([[0, 0, 2, 1], [1, 0, 3, 1]]) * 1e-6
    assert box_iou(a, b) == pytest.approx(1 / 3)
    assert box_iou(a, b).dtype == np.float32


def test_torch_tensors_give_the_same_overlaps():
    torch = pytest.importorskip("torch")
    a, b = np.random.default_rng(1).uniform(0, 9, (2, 50, 4)).astype(np.float32)
    result = box_iou(torch.from_numpy(a)[:, None], torch.from_numpy(b))
    assert result.dtype == torch.float32
    np.testing.assert_allclose(result.numpy(), box_iou(a[:, None], b), rtol=1e-6)
