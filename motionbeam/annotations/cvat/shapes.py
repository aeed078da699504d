"""The upright box round one of CVAT's shapes."""

import math
from collections.abc import Mapping

Corners = tuple[float, float, float, float]  # x1, y1, x2, y2

REGIONS = frozenset({"box", "ellipse", "polygon", "mask", "cuboid"})
MARKS = frozenset({"points", "polyline", "skeleton"})  # they say nothing of an actor's extent


def corners_of(kind: str, attributes: Mapping[str, str]) -> Corners:
    """Raises KeyError or ValueError for an attribute that is absent or no number."""

    def numbers(*names: str) -> list[float]:
        return [float(attributes[name]) for name in names]

    if kind == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    if kind == "polygon":
        points = [point.split(",") for point in attributes["points"].split(";")]
        xs, ys = [float(x) for x, _ in points], [float(y) for _, y in points]
        return min(xs), min(ys), max(xs), max(ys)
    if kind == "cuboid":
        vertices = [corner + face for corner in ("tl", "tr", "bl", "br") for face in "12"]
        xs, ys = (numbers(*(axis + vertex for vertex in vertices)) for axis in "xy")
        return min(xs), min(ys), max(xs), max(ys)

    # The rest are given before they are turned, in degrees, about their centres.
    angle = math.radians(float(attributes.get("rotation", 0)))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if kind == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, rx, ry = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        across, down = rx * cos + ry * sin, rx * sin + ry * cos
    return x - across, y - down, x + across, y + down
