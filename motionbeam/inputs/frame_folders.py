"""Tell which folders of images are videos, from a listing alone."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from motionbeam.inputs.names import bare_name
from motionbeam.video.frame_names import MIN_FRAMES, NOT_FRAMES, is_image_name, numbered_series

Stamps = Mapping[str, str]  # by name


def folder_stamp(files: Stamps) -> str:
    """Text that changes when any image in a folder does; empty if its store cannot tell."""
    images = sorted(item for item in files.items() if is_image_name(item[0]))
    if not all(stamp for _, stamp in images):
        return ""
    size = sum(int(stamp.partition(":")[0]) for _, stamp in images)
    return f"{size}:{hashlib.sha256(ascii(images).encode()).hexdigest()[:32]}"


def find_frame_folders(files: Stamps, videos: Collection[str]) -> dict[str, dict[str, str]]:
    """The images of each folder that is a video, given all files below a root and its videos.

    Names are relative to the root, which is "". A folder that has a video anywhere below it is a
    class or a collection, whatever pictures it holds.
    """
    images: dict[str, dict[str, str]] = defaultdict(dict)
    for path, stamp in files.items():
        if is_image_name(path):
            folder, _, name = path.rpartition("/")
            images[folder][name] = stamp
    # A folder named after a video beside it holds that video's frames or thumbnails.
    taken = {bare_name(video) for video in videos} if images else set()
    counts = {
        folder: max(map(len, numbered_series(names)), default=0)
        for folder, names in images.items()
        if not NOT_FRAMES.fullmatch(posixpath.basename(folder)) and bare_name(folder) not in taken
    }
    long = [folder for folder, count in counts.items() if count >= MIN_FRAMES]
    collections = {above for video in (*videos, *long) for above in _folders_above(video)}
    # Among folders of frames, a short one is a short video, and must not go missing unnoticed.
    homes = {posixpath.dirname(folder) for folder in long if folder and folder not in collections}
    return {
        folder: images[folder]
        for folder, count in counts.items()
        if folder not in collections
        and (count >= MIN_FRAMES or (count and (not folder or posixpath.dirname(folder) in homes)))
    }


def _folders_above(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))
