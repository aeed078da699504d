"""SSD's matching and loss on micro-tubes. Shapes are fixed, so a GPU is never waited for."""

import torch
from torch import Tensor
from torch.nn import functional

from motionbeam.geometry import box_area, box_intersection, box_iou
from motionbeam.gpu_stages.anchor_tubes import encode_boxes
from motionbeam.gpu_stages.network import NUM_OFFSETS
from motionbeam.tubes.pairs import UNBOXED

_POSITIVE_IOU = 0.5
_NEGATIVES_PER_POSITIVE = 3
_MIN_NEGATIVES = 16  # or a pair without action would teach nothing
_DOUBTFUL_SHARE = 0.25  # of an anchor's area, that lies where an unboxed actor may be


def match(anchors: Tensor, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each anchor micro-tube's label (pairs, tubes) and true boxes (pairs, tubes, 2, 4).

    `anchors` is (tubes, 2, 4), `boxes` (pairs, actors, 2, 4) and `labels` (pairs, actors).
    Classes count from 1; 0 is an empty slot in `labels`, and background in the result.
    An UNBOXED actor matches nothing.
    """
    present = (labels > 0)[:, :, None]
    overlap = box_iou(boxes[:, :, None], anchors).mean(dim=-1) * present  # (pairs, actors, tubes)
    # Every actor claims its best anchor, however poor that is.
    overlap = overlap.scatter_add(2, overlap.argmax(dim=2, keepdim=True), present.float())
    best, actor = overlap.max(dim=1)
    pair = torch.arange(len(labels), device=labels.device)[:, None]
    return labels[pair, actor] * (best >= _POSITIVE_IOU), boxes[pair, actor]


def multibox_loss(
    outputs: Tensor, anchors: Tensor, boxes: Tensor, labels: Tensor, positives: Tensor | None = None
) -> Tensor:
    """The loss per positive of `outputs` (pairs, tubes, outputs); the rest are as for `match`.

    For a part of a batch, `positives` is the whole batch's number of them.
    """
    wanted, true_boxes = match(anchors, boxes, labels)
    positive = wanted > 0
    # Backgrounds aim at their own anchor, as an empty slot's box has no logarithm.
    offsets = encode_boxes(torch.where(positive[..., None, None], true_boxes, anchors), anchors)
    misplacement = functional.smooth_l1_loss(
        outputs[..., :NUM_OFFSETS], offsets.flatten(-2), reduction="none"
    ).sum(dim=-1)
    surprise = functional.cross_entropy(
        outputs[..., NUM_OFFSETS:].transpose(1, 2), wanted, reduction="none"
    )
    is_unboxed = (labels == UNBOXED)[:, :, None, None]
    covered = box_intersection(boxes[:, :, None], anchors) > _DOUBTFUL_SHARE * box_area(anchors)
    doubtful = (covered & is_unboxed).any(dim=-1).any(dim=1)
    ranked = surprise.masked_fill(positive | doubtful, 0).sort(dim=1, descending=True).values
    quota = (_NEGATIVES_PER_POSITIVE * positive.sum(dim=1, keepdim=True)).clamp(min=_MIN_NEGATIVES)
    is_hard = torch.arange(ranked.shape[1], device=ranked.device) < quota
    total = ((surprise + misplacement) * positive).sum() + (ranked * is_hard).sum()
    return total / (positive.sum() if positives is None else positives).clamp(min=1)
