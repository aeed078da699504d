"""Read the part of the frame that each row of a manifest keeps."""

import itertools
import re
from collections import defaultdict

import numpy as np

from motionbeam.inputs.user_tables import UserTable
from motionbeam.schemas.errors import UsageError

Crop = tuple[int, int, int, int]

_REGION = "crop|roi|b?box|rect(?:angle)?|region"
_CORNERS = (
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("xtl", "ytl", "xbr", "ybr"),
    ("left", "top", "right", "bottom"),
)
_PLACE = "min|max|tl|br|cent(?:er|re)|c|start|begin|from|end|stop|to|offset|left|top|right|bottom"
_COORDINATE = f"[xy](?:[0-2]|{_PLACE})?|(?:{_PLACE})[xy]"
_SIDE = re.compile(rf"(.*?)(?:^|_)({_COORDINATE}|left|top|right|bottom|w|h|width|height)")
_FOUR_NUMBERS = r"^[\[(]?\s*[\d.]+([\s,;:x+]+[\d.]+){3}\s*[\])]?$"
_FIX = "give a crop as x1, y1, x2 and y2 in pixels, or rename the columns if they are no crop"


def read_crops(table: UserTable) -> tuple[list[Crop | None], list[str]]:
    """Each row's x1, y1, x2, y2 in whole pixels, and the columns that gave any."""
    if not (names := _find_corners(table)):
        return [None] * len(table.cells), []
    for name in names:
        table.refuse_failed_formulas(name)
    corners = np.array([table.numbers(name) for name in names])
    is_cropped = ~np.isnan(corners).all(axis=0)
    for name, values in zip(names, corners, strict=True):
        table.refuse(is_cropped & np.isnan(values), name, "is blank; give all four corners or none")
        table.refuse((values < 0) | (values >= 2**31), name, "is not a pixel of the frame")
    problem = "looks like a fraction of the frame; give the crop in pixels"
    table.refuse((corners < 2).all(axis=0), names[2], problem)
    corners = np.floor(corners + 0.5)
    for low, high in ((0, 2), (1, 3)):
        problem = f"is not more than {names[low]}; give the top left corner, then the bottom right"
        table.refuse(corners[high] <= corners[low], names[high], problem)
    rows = zip(is_cropped, np.nan_to_num(corners).astype(int).T.tolist(), strict=True)
    crops = [tuple(row) if is_given else None for is_given, row in rows]
    return crops, names


def crop_suffix(crop: Crop | None) -> str:
    """What tells apart the video_ids of a file's crops: `@0_0_320_240`."""
    return "@" + "_".join(map(str, crop)) if crop else ""


def _find_corners(table: UserTable) -> list[str]:
    """The names of the crop's four columns, if any. UsageError for another kind of rectangle."""
    sides_by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for name in table.cells.column_names:
        if re.fullmatch(f"{_REGION}|xywh|xyxy", name):
            table.refuse(table.matches(name, _FOUR_NUMBERS), name, f"cannot be used; {_FIX}")
        # So x_min, bbox_x_1 and cropX1 are spelled like xmin, bbox_x1 and crop_x1.
        prefixed = re.sub(f"^({_REGION})_?", r"\1_", name)
        spelled = re.sub(rf"(?<!bo)([xy])_(?=\d|{_PLACE})|({_PLACE})_(?=[xy]$)", r"\1\2", prefixed)
        match = _SIDE.fullmatch(spelled)
        if match and re.fullmatch(f"({_REGION})?", match[1]):
            sides_by_prefix[match[1]][match[2]] = name
    found, unclear = [], []
    for prefix, sides in sides_by_prefix.items():
        filled = [side for side, name in sides.items() if table.matches(name, r"\d|^#").any()]
        whole = [corners for corners in _CORNERS if set(corners) <= sides.keys()]
        found += [[sides[side] for side in one] for one in whole if set(one) & set(filled)]
        # A position, a size, or counts on the left and the right are only notes.
        is_corner = sum(side in itertools.chain(*_CORNERS[:-1]) for side in filled) > 1
        if len(filled) > 3 or is_corner or (prefix and len(filled) > 1):
            unclear.append([sides[side] for side in filled])
    if len(found) > 1:
        raise UsageError(
            f"{table.uri} has two crops, from {found[0][0]} and {found[1][0]}; keep one"
        )
    for first, *others in () if found else unclear:
        problem = f"and {', '.join(others)} look like a rectangle, but cannot be used; {_FIX}"
        table.refuse(table.is_given(first), first, problem)
    return found[0] if found else []
