"""Find the recording that each log is about."""

import bisect
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from motionbeam.annotations.events.logs import Log
from motionbeam.annotations.video_lookup import Extent, VideoLookup, measure
from motionbeam.inputs import files
from motionbeam.inputs.names import bare_name
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video

_LOG_SUFFIX = re.compile(r"(?i)[\W_]+(labels?|annot\w*|events?|log|predictions?|truth|gt|boris)$")


class Match(NamedTuple):
    key: str  # in the lookup's `samples`
    depth: int  # how many parts of the two paths' ends agree
    is_whole: bool  # or else the name has further folders, which are not the video's


def own_name(log: Log) -> str:
    """The path of a log's file as that of a recording: clip for clip_labels.csv."""
    return _LOG_SUFFIX.sub("", posixpath.splitext(log.uri)[0])


class Matcher:
    def __init__(self, videos: Sequence[Video]) -> None:
        self.lookup = VideoLookup(videos)
        self._by_tail = defaultdict(list)
        for key, path in self.lookup.paths.items():
            for tail in _tails(path):
                self._by_tail[tail].append(key)
        self._stems = sorted(tail for tail in self._by_tail if "/" not in tail)
        self.extent = functools.cache(self._extent)

    def named(self, name: str, where: str) -> Match | None:
        """A path from another machine matches by as much of its end as it can."""
        tails = _tails(name)
        if key := self.lookup.spelled(name, where):
            return Match(key, len(tails), True)
        for cut, tail in enumerate(tails):
            match self._by_tail.get(tail):
                case [key]:
                    return Match(key, len(tails) - cut, not cut)
                case [one, other, *_] if not cut:
                    raise _ambiguous(where, name, one, other)
                case [_, _, *_]:
                    break
        return None

    def seconds(self, name: str) -> float | None:
        """How long a named video lasts, if it is at hand."""
        extent = self.extent(match.key) if (match := self.named(name, name)) else None
        return extent.num_frames / extent.fps if extent and extent.fps else None

    def match(self, logs: Sequence[Log]) -> tuple[dict[str, list[Log]], list[str]]:
        """The logs by their recordings' keys in the lookup, and the names that were not found."""
        found, unknown = defaultdict(list), []
        for log in logs:
            match = self._find(log)
            if not (match or log.names) and len(logs) == len(self.lookup.paths) == 1:
                match = Match(next(iter(self.lookup.paths)), 0, True)
            if match:
                found[match.key].append((match, log))
            else:
                unknown.append(next(iter(log.names), files.base_name(log.uri)))
        by_key = {}
        for key, own in found.items():
            # Of day1/cam.mp4 and day2/cam.mp4, only one is the video that was given.
            best = max(match.depth for match, _ in own)
            is_kept = [one.is_whole or one.depth == best or not log.names for one, log in own]
            by_key[key] = [log for (_, log), kept in zip(own, is_kept, strict=True) if kept]
            unknown += [
                log.names[0] for (_, log), kept in zip(own, is_kept, strict=True) if not kept
            ]
            rivals = {(log.uri, bare_name(log.names[0])) for log in by_key[key] if log.names}
            is_loose = all(not one.is_whole for one, _ in own)
            if is_loose and len(rivals) > len({uri for uri, _ in rivals}):
                names = " and ".join(sorted(name for _, name in rivals)[:2])
                raise UsageError(
                    f"{min(rivals)[0]}: {names} could both be '{key}'; put the video in a folder "
                    "named as in the log"
                )
        return by_key, unknown

    def _find(self, log: Log) -> Match | None:
        """By the names in the log or, if it has none, by its file's own."""
        for name in log.names or [posixpath.splitext(log.uri)[0], own_name(log)]:
            if match := self.named(name, log.uri):
                return match
        if log.names:
            return None
        stem = _tails(own_name(log))[-1]  # as in clip.txt for clip_left.mp4
        later = self._stems[(start := bisect.bisect(self._stems, stem)) : start + 100]
        near = (one for one in later if re.match(rf"{re.escape(stem)}[\W_]", one))
        keys = [key for one in near for key in self._by_tail[one]]
        if len(keys) > 1:
            raise _ambiguous(log.uri, stem, *keys[:2])
        return Match(keys[0], 1, False) if keys else None

    def _extent(self, key: str) -> Extent | None:
        return measure(self.lookup.samples[key][0].uri)


def _tails(path: str) -> list[str]:
    """Its ends without a video's extension, longest first."""
    parts = bare_name(path).strip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _ambiguous(where: str, name: str, one: str, other: str) -> UsageError:
    return UsageError(
        f"{where}: '{name}' could be '{one}' or '{other}'; give it the video's whole name, with "
        "its folder"
    )
