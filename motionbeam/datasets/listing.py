"""Turn a command's VIDEOS argument into a list of videos."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Callable

from fsspec.utils import glob_translate

from motionbeam.datasets import files
from motionbeam.datasets.frame_folders import find_frame_folders, folder_stamp
from motionbeam.datasets.manifest import read_manifest
from motionbeam.datasets.names import composed, is_video_name, require_utf8_names
from motionbeam.datasets.stacks import find_stacks, is_stack
from motionbeam.datasets.user_tables import TABLE_EXTENSIONS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video
from motionbeam.video.frame_names import is_image_name, numbered_series


def list_videos(source: str) -> list[Video]:
    """The videos of a file, folder, glob or manifest on any fsspec URL, sorted by video_id."""
    uri = files.to_uri(source)
    if glob.has_magic(source) and not files.exists(uri):
        videos = _list_glob(uri)
    elif files.is_folder(uri):
        found, folders = _find_videos(uri, files.walk(uri), is_video_name)
        videos = _videos_below(uri, found | {name: folder_stamp(folders[name]) for name in folders})
    elif files.extension(uri) in TABLE_EXTENSIONS:
        videos = read_manifest(uri)
    elif files.extension(uri) in (".xls", ".xlsx", ".ods", ".txt", ".json"):
        raise UsageError(f"{source} is not a video; save a manifest as .csv or .parquet")
    elif is_image_name(uri) and not is_stack(uri):
        raise UsageError(f"{source} is one image; for a video kept as frames, give their folder")
    else:
        videos = [Video(files.base_name(uri), uri, stamp=files.stamp_file(uri) or "")]
    if not videos:
        raise UsageError(
            f"found no videos in {source}; give a video, a folder of them (.mp4, .avi, .mov and "
            "so on), a folder of numbered frames, a glob in quotes or a CSV manifest"
        )
    for video in videos:
        # Python holds such bytes as lone surrogates, which no table can store.
        if re.search("[\ud800-\udfff]", video.uri):
            require_utf8_names(video.uri)
            raise UsageError(f"the name {video.uri!a} is not UTF-8; rename the file")
    return sorted(videos, key=lambda video: video.video_id)


def _find_videos(
    root: str, stamps: dict[str, str], is_video: Callable[[str], bool]
) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """Among the files below `root`, the videos, and the images of each folder that is one."""
    videos = {name: stamp for name, stamp in stamps.items() if is_video(name)}
    stacks = find_stacks(root, stamps)
    folders = find_frame_folders({name: stamps[name] for name in stamps.keys() - stacks}, videos)
    # A stack among frames is likely to have been made from them.
    own = {name: stamps[name] for name in stacks if posixpath.dirname(name) not in folders}
    return videos | own, folders


def _videos_below(folder: str, stamps: dict[str, str]) -> list[Video]:
    """The name "" is the folder itself."""
    return [
        Video(
            name or files.base_name(folder),
            files.join(folder, name),
            _first_folder(name),
            stamp=stamp,
        )
        for name, stamp in stamps.items()
    ]


def _first_folder(name: str) -> tuple[str, ...]:
    return (composed(name.partition("/")[0]),) if "/" in name else ()


def _list_glob(uri: str) -> list[Video]:
    """The videos that match, and those in folders that match, and folders whose frames do."""
    # A folder that exists is no wildcard, even with brackets in its name.
    folder, parts = files.parent(uri), [files.base_name(uri)]
    while glob.has_magic(folder) and not files.exists(folder) and files.parent(folder) != folder:
        folder, parts = files.parent(folder), [files.base_name(folder), *parts]
    pattern = "/".join(parts)
    try:
        regex = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}")
    except (ValueError, re.error) as error:
        raise UsageError(f"{uri} is not a valid glob: {error}") from None
    fixed_parts = parts[: parts.index("**")] if "**" in parts else parts

    def may_hold_matches(name: str) -> bool:
        return all(map(fnmatch.fnmatchcase, name.split("/"), fixed_parts))

    # A pattern that spells out an extension may name one that we do not know.
    named_extension = posixpath.splitext(pattern)[1]

    def is_video(name: str) -> bool:
        is_named = named_extension and name.endswith(named_extension) and not is_image_name(name)
        return bool(is_video_name(name) or is_named)

    videos, folders = _find_videos(folder, files.walk(folder, may_hold_matches), is_video)
    found = {name: stamp for name, stamp in videos.items() if regex.match(name)}
    for name, images in folders.items():
        frames = [posixpath.join(name, frame) for _, frame in numbered_series(images)[0]]
        matches = {bool(regex.match(frame)) for frame in frames}
        if len(matches) > 1:
            raise UsageError(
                f"{uri} matches only some of the frames in {files.join(folder, name)}; give the "
                "folder, or a manifest with first_frame and last_frame"
            )
        if True in matches:
            found[name] = folder_stamp(images)
    return _videos_below(folder, found)
