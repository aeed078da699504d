"""Turn a command's VIDEOS argument into a list of videos."""

import fnmatch
import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fsspec.utils import glob_translate

from motionbeam.datasets.manifest import read_manifest
from motionbeam.datasets.role_folders import read_folders
from motionbeam.inputs import files
from motionbeam.inputs.frame_folders import find_frame_folders, folder_stamp
from motionbeam.inputs.labels import with_one_spelling
from motionbeam.inputs.names import is_video_name, require_utf8_names
from motionbeam.inputs.stacks import find_stacks, is_stack
from motionbeam.inputs.user_tables import TABLE_EXTENSIONS
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Video
from motionbeam.store.files import in_parallel
from motionbeam.video.frame_names import is_image_name, numbered_series

MAX_NAMED_EXTENSIONS = 20


@dataclass(frozen=True)
class Listing:
    videos: list[Video]  # sorted by video_id
    notes: list[str] = field(default_factory=list)  # on how the input was read
    folder_split: str = ""  # if the videos' roles come from their folders, a note that says which


def list_videos(source: str) -> list[Video]:
    return read_listing(source).videos


def read_listing(source: str) -> Listing:
    """The videos of a file, folder, glob or manifest on any fsspec URL."""
    uri = files.to_uri(source)
    if glob.has_magic(source) and not files.exists(uri):
        listing = _list_glob(uri)
    elif files.is_folder(uri):
        stamps = files.walk(uri)
        listing = _list_below(uri, stamps, *_find_videos(uri, stamps, is_video_name))
    elif files.extension(uri) in TABLE_EXTENSIONS:
        listing = Listing(*read_manifest(uri))
    elif files.extension(uri) in (".xls", ".xlsx", ".ods", ".txt", ".json"):
        raise UsageError(f"{source} is not a video; save a manifest as .csv or .parquet")
    elif is_image_name(uri) and not is_stack(uri):
        raise UsageError(f"{source} is one image; for a video kept as frames, give their folder")
    else:
        listing = Listing([Video(files.base_name(uri), uri, stamp=files.stamp_file(uri) or "")])
    if not listing.videos:
        raise UsageError(
            f"found no videos in {source}; give a video, a folder of them (.mp4, .avi, .mov and "
            "so on), a folder of numbered frames, a glob in quotes or a CSV manifest"
            + "".join(f". {note.removesuffix('.')}" for note in listing.notes)
        )
    for video in listing.videos:
        # Python holds such bytes as lone surrogates, which no table can store.
        if re.search("[\ud800-\udfff]", video.uri):
            require_utf8_names(video.uri)
            raise UsageError(f"the name {video.uri!a} is not UTF-8; rename the file")
    videos, notes = with_one_spelling(sorted(listing.videos, key=lambda video: video.video_id))
    return replace(listing, videos=videos, notes=listing.notes + notes)


def as_videos(given: Iterable[Location | Video]) -> list[Video]:
    """Records that a user has made, or bare URIs, whose video_id is then the file's name."""
    videos: dict[str, Video] = {}
    for one in given:
        uri = files.to_uri(one.uri if isinstance(one, Video) else os.fspath(one))
        video = (
            replace(one, uri=uri) if isinstance(one, Video) else Video(files.base_name(uri), uri)
        )
        if (first := videos.setdefault(video.video_id, video)) is not video:
            raise UsageError(
                f"{first.uri} and {uri} would both be '{video.video_id}'; give each a Video record "
                "with its own video_id"
            )
    return with_stamps(list(videos.values()))


def with_stamps(videos: Sequence[Video]) -> list[Video]:
    """A file that is absent or out of reach gets none, and fails when it is read."""
    uris = sorted({video.uri for video in videos if not video.stamp})
    stamps = dict(zip(uris, in_parallel(files.stamp_if_readable, uris), strict=True))
    return [one if one.stamp else replace(one, stamp=stamps[one.uri]) for one in videos]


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


def _list_below(
    folder: str,
    all_files: Iterable[str],
    video_files: Mapping[str, str],
    frame_folders: Mapping[str, Mapping[str, str]],
) -> Listing:
    """The mappings hold files' stamps. Names are relative to `folder`, which is itself ""."""
    stamps = {**video_files, **{name: folder_stamp(one) for name, one in frame_folders.items()}}
    videos, folder_split = read_folders(
        [
            Video(name or files.base_name(folder), files.join(folder, name), stamp=stamp)
            for name, stamp in stamps.items()
        ]
    )
    frames = (frame for name, images in frame_folders.items() for frame in _frames(name, images))
    passed_over = set(all_files).difference(video_files, frames)
    return Listing(videos, [_count_by_extension(passed_over)] if passed_over else [], folder_split)


def _frames(folder: str, images: Iterable[str]) -> list[str]:
    return [posixpath.join(folder, frame) for _, frame in numbered_series(images)[0]]


def _count_by_extension(names: Iterable[str]) -> str:
    counts = Counter(sorted(posixpath.splitext(name)[1].lower() for name in names))
    named = counts.most_common(MAX_NAMED_EXTENSIONS)
    parts = [f"{count:,} {extension or 'with no extension'}" for extension, count in named]
    if others := counts.total() - sum(count for _, count in named):
        parts.append(f"{others:,} more")
    return f"Files passed over, as neither videos nor frames: {', '.join(parts)}."


def _list_glob(uri: str) -> Listing:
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

    stamps = files.walk(folder, may_hold_matches)
    videos, folders = _find_videos(folder, stamps, is_video)
    found = {name: stamp for name, stamp in videos.items() if regex.match(name)}
    frame_folders = {}
    for name, images in folders.items():
        matches = {bool(regex.match(frame)) for frame in _frames(name, images)}
        if len(matches) > 1:
            raise UsageError(
                f"{uri} matches only some of the frames in {files.join(folder, name)}; give the "
                "folder, or a manifest with first_frame and last_frame"
            )
        if True in matches:
            frame_folders[name] = images
    return _list_below(folder, filter(regex.match, stamps), found, frame_folders)
