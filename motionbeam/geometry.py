"""Boxes and their overlap. A box is x1, y1, x2, y2 on the last axis; its width is x2 - x1.

Only operations that NumPy arrays and torch tensors share are used, so either may be passed.
"""

from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)

CORNERS = ("x1", "y1", "x2", "y2")  # as tables name their columns


def box_area(boxes: Array) -> Array:
    """The areas (...) of boxes (..., 4); 0 for a box whose corners are the wrong way round."""
    width = (boxes[..., 2] - boxes[..., 0]).clip(min=0)
    height = (boxes[..., 3] - boxes[..., 1]).clip(min=0)
    return width * height


def box_intersection(a: Array, b: Array) -> Array:
    """The areas (...) that broadcastable boxes (..., 4) share."""
    width = a[..., 2].clip(max=b[..., 2]) - a[..., 0].clip(min=b[..., 0])
    height = a[..., 3].clip(max=b[..., 3]) - a[..., 1].clip(min=b[..., 1])
    return width.clip(min=0) * height.clip(min=0)


def box_iou(a: Array, b: Array) -> Array:
    """Intersection over union (...) of broadcastable float boxes (..., 4); 0 if both are empty."""
    intersection = box_intersection(a, b)
    union = box_area(a) + box_area(b) - intersection
    return intersection / (union + (union == 0))
