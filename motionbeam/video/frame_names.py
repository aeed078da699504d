"""Which of a folder's files are a video's frames, and in what order. This file needs no OpenCV."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from motionbeam.schemas.errors import VideoError

TIFF_EXTENSIONS, _USUAL_EXTENSIONS = (".tif", ".tiff"), (".jpg", ".jpeg", ".png")
MIN_FRAMES = 8  # fewer numbered images may well be stray pictures

# Pictures of a video, or made from it, that lie beside videos or frames.
NOT_FRAMES = re.compile(r"(thumb(nail)?|cover|poster|preview|flow_[xy])s?[\W_]*", re.IGNORECASE)
_NUMBERED = re.compile(r"(?!\.)(.*\D|)(\d+)(\D*)\.\w+", re.IGNORECASE | re.ASCII)

Series = list[tuple[int, str]]  # numbers and names, in order


def is_image_name(name: str) -> bool:
    return name.lower().endswith((*_USUAL_EXTENSIONS, *TIFF_EXTENSIONS, ".bmp"))


def numbered_series(names: Iterable[str]) -> list[Series]:
    """The sets of images whose names differ only in their last number, longest first."""
    found, images = defaultdict(list), list(filter(is_image_name, names))
    usual = [name for name in images if name.lower().endswith(_USUAL_EXTENSIONS)]
    # Beside JPEG or PNG frames, other images are likely to be masks or depth maps.
    if len(usual) < len(images) and any(len(one) >= MIN_FRAMES for one in numbered_series(usual)):
        images = usual
    for match in filter(None, map(_NUMBERED.fullmatch, images)):
        found[match[1], match[3]].append((int(match[2]), match[0]))
    kept = [sorted(one) for (start, _), one in found.items() if not NOT_FRAMES.fullmatch(start)]
    return sorted(kept, key=lambda series: (-len(series), series[0]))


def frame_files(names: Iterable[str]) -> list[str | None]:
    """The name of each frame's file, or None where the numbering shows that one is missing."""
    series, *others = numbered_series(names) or [[]]
    if not series:
        raise VideoError("the folder has no numbered frames, such as 00001.jpg")
    if others and len(others[0]) >= min(MIN_FRAMES, len(series)):
        raise VideoError(
            f"the folder has two sets of frames, from {series[0][1]} and from {others[0][0][1]}; "
            "give each a folder of its own"
        )
    steps: Counter[int] = Counter()
    for (number, name), (next_number, next_name) in itertools.pairwise(series):
        if number == next_number:
            raise VideoError(f"{name} and {next_name} have the same number; remove one")
        steps[next_number - number] += 1
    step = max(steps, key=steps.__getitem__, default=1)
    if 2 * steps[step] <= steps.total() or any(other % step for other in steps):
        return [name for _, name in series]  # numbers such as times, which give only an order
    numbers = range(series[0][0], series[-1][0] + 1, step)
    if numbers[-1] - numbers[0] >= 2 * len(series) * step:
        raise VideoError(
            f"most frames from {series[0][1]} to {series[-1][1]} are missing; "
            "restore them, or number the rest without gaps"
        )
    return list(map(dict(series).get, numbers))
