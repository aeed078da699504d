import math

import pytest

pytest.importorskip("torch", reason="needs the [tubes] extra")

import torch

from motionbeam.gpu_stages.anchor_tubes import decode_boxes, encode_boxes
from motionbeam.gpu_stages.loss import match, multibox_loss
from motionbeam.tubes.anchors import anchor_boxes, anchor_levels
from motionbeam.tubes.pairs import UNBOXED


def still(*lefts, width=10):
    """Micro-tubes that do not move."""
    return torch.tensor([[[left, 0, left + width, 10]] * 2 for left in lefts], dtype=torch.float32)


def test_anchors_match_at_half_overlap_and_every_actor_gets_one():
    boxes = torch.cat([still(0), still(104, width=2), still(200)])[None]
    labels, matched = match(still(0, 3, 4, 100, 200), boxes, torch.tensor([[1, 2, 0]]))
    assert labels.tolist() == [[1, 1, 0, 2, 0]]
    assert torch.equal(matched[0, 3], boxes[0, 1])


def test_overlap_is_the_mean_of_both_frames():
    moving = torch.stack([still(0)[0, 0], still(50)[0, 0]])
    anchors = torch.cat([still(1), moving[None], moving.flip(0)[None]])
    assert match(anchors, moving[None, None], torch.tensor([[1]]))[0].tolist() == [[0, 1, 0]]


def test_no_anchor_is_background_where_an_unboxed_actor_may_be():
    anchors, outputs = still(0, 100, 125, 139, 300), torch.zeros(1, 5, 10, requires_grad=True)
    boxes = torch.cat([still(0), still(100, width=40)])[None]
    multibox_loss(outputs, anchors, boxes, torch.tensor([[1, UNBOXED]])).backward()
    assert outputs.grad[0].any(dim=-1).tolist() == [True, False, False, True, True]


@pytest.mark.parametrize(("positives", "negatives"), [(0, 16), (10, 30)])
def test_only_the_hardest_negatives_count(positives, negatives):
    anchors = still(*[0] * positives, *range(100, 200 - positives))
    outputs = torch.zeros(1, 100, 10)
    outputs[0, positives:, 9] = torch.linspace(-1, 1, 100 - positives)
    outputs.requires_grad_()
    loss = multibox_loss(outputs, anchors, still(0)[None], torch.tensor([[min(positives, 1)]]))
    loss.backward()
    taught = outputs.grad[0].any(dim=-1).nonzero().ravel().tolist()
    assert taught == [*range(positives), *range(100 - negatives, 100)]
    hardest = outputs[0, -negatives:, 9].exp().log1p().sum().item()
    assert loss.item() == pytest.approx((positives * math.log(2) + hardest) / max(positives, 1))


def test_random_boxes_survive_encoding_against_any_anchor():
    corners = torch.rand(500, 2, 2, generator=torch.Generator().manual_seed(0))
    boxes = corners.sort(dim=1).values.flatten(1)[:, None]
    anchors = torch.from_numpy(anchor_boxes(anchor_levels(64)))
    assert (decode_boxes(encode_boxes(boxes, anchors), anchors) - boxes).abs().max() < 1e-5
    assert not encode_boxes(anchors, anchors).any()
