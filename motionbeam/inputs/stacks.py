"""Tell TIFF stacks, which are videos, from single pictures. Their names do not."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from motionbeam.inputs import files
from motionbeam.schemas.locations import open_file
from motionbeam.video.frame_names import MIN_FRAMES, TIFF_EXTENSIONS, numbered_series


def find_stacks(root: str, names: Iterable[str]) -> set[str]:
    """The stacks among files below `root`. A long numbered series is like its first file."""
    by_folder = defaultdict(set)
    for name in names:
        if name.lower().endswith(TIFF_EXTENSIONS):
            by_folder[posixpath.dirname(name)].add(posixpath.basename(name))
    alike = []
    for folder, tiffs in by_folder.items():
        series = [[name for _, name in one] for one in numbered_series(tiffs)]
        series = [one for one in series if len(one) >= MIN_FRAMES]
        series += [[name] for name in tiffs.difference(*series)]
        alike += [[posixpath.join(folder, name) for name in one] for one in series]
    with ThreadPoolExecutor(32 if files.is_url(root) else 1) as pool:
        found = pool.map(is_stack, [files.join(root, one[0]) for one in alike])
        return {name for one, is_so in zip(alike, found, strict=True) if is_so for name in one}


def is_stack(uri: str) -> bool:
    from motionbeam.video.tiff import has_several_pages  # here, as tifffile is slow to load

    with files.explained(uri), open_file(uri) as file:
        return has_several_pages(file)
