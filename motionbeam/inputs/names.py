"""Match the names in lists and annotations to video_ids."""

import posixpath
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from motionbeam.schemas.errors import UsageError

VIDEO_EXTENSIONS = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".h265"}
    | {".hevc", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg"}
    | {".mpg", ".mts", ".mxf", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv"}
    | {".264", ".265", ".mj2", ".mjp2", ".nut", ".ogm", ".y4m"}
)


def is_video_name(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in VIDEO_EXTENSIONS


def composed(text: str) -> str:
    """One spelling of accents, which macOS's file names keep apart from their letters."""
    return unicodedata.normalize("NFC", text)


def require_utf8_names(uri: str) -> None:
    """Blame the locale, and not the file, if it is why a name with accents cannot be used."""
    if not uri.isascii() and "://" not in uri and sys.getfilesystemencoding() != "utf-8":
        raise UsageError(
            f"the name {uri!a} has accents, but this locale takes file names as "
            f"{sys.getfilesystemencoding()}; set PYTHONUTF8=1 or LC_ALL=C.UTF-8"
        )


def xml_text(text: str) -> str:
    """The text, or UsageError if XML cannot hold it."""
    if re.search("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", text):
        raise UsageError(f"{text!a} has a control character, which XML cannot hold; rename it")
    return text


def plain_name(name: str) -> str:
    """One spelling of a path's separators and accents."""
    return posixpath.normpath(composed(name).replace("\\", "/"))


def bare_name(name: str) -> str:
    """The plain name without its extension, if that is a video's."""
    name = plain_name(name)
    return posixpath.splitext(name)[0] if is_video_name(name) else name


class NameIndex:
    """Finds a video_id from its name: as spelled, else with other separators, else extension."""

    def __init__(self, video_ids: Iterable[str]) -> None:
        self._ids_by_spelling: dict[tuple[int, str], list[str]] = defaultdict(list)
        for video_id in dict.fromkeys(video_ids):
            for spelling in _spellings(video_id):
                self._ids_by_spelling[spelling].append(video_id)

    def find(self, name: str, where: str) -> str | None:
        """The video_id meant, or None. If several fit, UsageError starting with `where`."""
        for spelling in _spellings(name):
            match self._ids_by_spelling.get(spelling):
                case [video_id]:
                    return video_id
                case [one, other, *_]:
                    raise UsageError(
                        f"{where}: '{name}' could be '{one}' or '{other}'; "
                        "write the full name, or remove one of the videos"
                    )
        return None


def _spellings(name: str) -> Iterable[tuple[int, str]]:
    return enumerate((name, plain_name(name), bare_name(name)))
