"""From the network's outputs to each class's best micro-tubes, without leaving the device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from motionbeam.geometry import box_iou
from motionbeam.gpu_stages.anchor_tubes import decode_boxes
from motionbeam.gpu_stages.network import NUM_OFFSETS
from motionbeam.schemas.detector_settings import DetectionSettings


def best_microtubes(
    streams: Sequence[Tensor], anchors: Tensor, settings: DetectionSettings
) -> Tensor:
    """(pairs, classes, keep, 9): two boxes in fractions of the image, then the score.

    Each stream's outputs are (pairs, tubes, outputs), and `anchors` is (tubes, 2, 4). Scores are
    the streams' mean, and boxes the first stream's. Unused slots score 0.
    """
    outputs = streams[0]
    each = [own[..., NUM_OFFSETS:].transpose(1, 2).softmax(dim=1)[:, 1:] for own in streams]
    probabilities = each[0] if len(each) == 1 else torch.stack(each).mean(dim=0)
    scores, tube = probabilities.topk(min(settings.candidates, len(anchors)))
    pair = torch.arange(len(outputs), device=outputs.device)[:, None, None]
    offsets = outputs[pair, tube, :NUM_OFFSETS].unflatten(-1, (2, 4))
    boxes = decode_boxes(offsets, anchors[tube])
    has_area = (boxes[..., 2:] > boxes[..., :2]).flatten(-2).all(dim=-1)
    scores = torch.where(has_area & (scores > settings.min_score), scores, 0)
    scores, kept = suppress(boxes, scores, settings.nms_iou, settings.keep)
    kept_boxes = boxes.flatten(-2).take_along_dim(kept[..., None], dim=-2)
    return torch.cat([kept_boxes, scores[..., None]], dim=-1)


def suppress(boxes: Tensor, scores: Tensor, max_iou: float, keep: int) -> tuple[Tensor, Tensor]:
    """Greedy NMS of many lists of micro-tubes (..., n, 2, 4) at once, by their mean IoU.

    Returns the survivors' scores and indices (..., keep), best first. Scores end in zeros.
    """
    apart = box_iou(boxes.unsqueeze(-3), boxes.unsqueeze(-4)).mean(dim=-1) <= max_iou
    apart.diagonal(dim1=-2, dim2=-1).fill_(False)
    kept_scores, kept = [], []
    for _ in range(keep):
        score, index = scores.max(dim=-1, keepdim=True)
        kept_scores.append(score)
        kept.append(index)
        row = index[..., None].expand(*index.shape, scores.shape[-1])
        scores = scores * apart.gather(-2, row).squeeze(-2)
    return torch.cat(kept_scores, dim=-1), torch.cat(kept, dim=-1)
