"""Read the lists that come with HMDB51, KTH, Hollywood2 and Olympic Sports."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from motionbeam.datasets.splits import read_lines
from motionbeam.inputs import files
from motionbeam.inputs.names import composed
from motionbeam.inputs.ranges import Range
from motionbeam.schemas.errors import UsageError

# Schüldt et al.'s test people. The trajectory papers train on all 16 others.
KTH_TEST_PEOPLE = frozenset({2, 3, 5, 6, 7, 8, 9, 10, 22})

_KTH_NAME = re.compile(r"person(\d\d)_([a-z]+)_d\d")
_KTH_RANGE = re.compile(r"(\d{1,9})\s*-\s*(\d{1,9})")


@dataclass(frozen=True)
class Entry:
    """What one line says about one sample."""

    where: str
    name: str  # of the file, with or without its extension
    label: str | None
    role: str  # "train", "test" or "" for neither
    split: int = 1
    part: Range = Range()  # noqa: RUF009


@dataclass(frozen=True)
class ListFormat:
    """How a data set's lists are named and read."""

    example: str
    # Searched for in a list's path. Every `label` needs a list for every `side`.
    pattern: re.Pattern[str]
    read: Callable[[str, re.Match[str]], Iterator[Entry]]

    def find(self, path: str) -> list[re.Match[str]]:
        """The lists below a folder. One file means all those beside it for the same split."""
        uri = files.to_uri(path)
        if files.is_folder(uri):
            found = (self.pattern.search(files.join(uri, name)) for name in sorted(files.walk(uri)))
            return [match for match in found if match]
        if not (given := self.pattern.search(uri)):
            return []
        if not given.groupdict():
            return [given]
        split = given.groupdict().get("split")
        beside = self.find(files.parent(uri))
        return [match for match in beside if match.groupdict().get("split") == split]

    def entries(self, lists: Sequence[re.Match[str]]) -> list[Entry]:
        _check_complete(lists)
        entries = []
        for match in lists:
            if not (own := list(self.read(match.string, match))):
                raise UsageError(f"{match.string} lists no videos; get the data set's own copy")
            entries += own
        return entries


def _check_complete(lists: Sequence[re.Match[str]]) -> None:
    """A lost list would quietly drop a class from one split, or from the test set."""
    by_label: dict[str, dict[str, str]] = defaultdict(dict)
    for match in lists:
        label, side = (match.groupdict().get(key, "") for key in ("label", "side"))
        if (other := by_label[label].setdefault(side.lower(), match.string)) != match.string:
            raise UsageError(f"found both {other} and {match.string}; give --splits with only one")
    sides = {side: uri for own in by_label.values() for side, uri in own.items()}
    for label, own in by_label.items():
        for side in sorted(sides.keys() - own.keys()):
            raise UsageError(f"class '{label}' has no list to match {sides[side]}; add it")


def _read_tagged(uri: str, tags: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The place, name and tag of each line of the form `name tag`."""
    for where, line in read_lines(uri):
        *name, tag = line.rsplit(None, 1)
        if name and tag in tags:
            yield where, name[0], tag
        elif not line.startswith("# "):
            raise UsageError(
                f"{where}: '{line[:300]}' is not a video's name, a space and {' or '.join(tags)}"
            )


def _read_hmdb51(uri: str, match: re.Match[str]) -> Iterator[Entry]:
    roles = {"0": "", "1": "train", "2": "test"}
    for where, name, tag in _read_tagged(uri, list(roles)):
        yield Entry(where, name, composed(match["label"]), roles[tag], int(match["split"]))


def _read_hollywood2(uri: str, match: re.Match[str]) -> Iterator[Entry]:
    for where, name, tag in _read_tagged(uri, ["1", "-1"]):
        label = composed(match["label"]) if tag == "1" else None
        yield Entry(where, name, label, match["side"].lower())


def _read_olympic_sports(uri: str, match: re.Match[str]) -> Iterator[Entry]:
    label = composed(match["label"]).replace(" ", "_")
    for where, line in read_lines(uri):
        if not line.startswith("# "):
            yield Entry(where, line.removesuffix(".seq"), label, match["side"].lower())


def _read_kth(uri: str, _: re.Match[str]) -> Iterator[Entry]:
    for where, line in read_lines(uri):
        # Prose and the lists of people come first.
        if not re.match(r"person\d+_", line, re.IGNORECASE) or line.endswith("*missing*"):
            continue
        name, _word, ranges = (text.strip() for text in line.partition("frames"))
        source = _KTH_NAME.fullmatch(name)
        for text in ranges.split(","):
            ends = _KTH_RANGE.fullmatch(text.strip())
            if not (source and ends and 1 <= int(ends[1]) <= int(ends[2])):
                raise UsageError(
                    f"{where}: '{line[:300]}' is not like 'person01_boxing_d1 frames 1-95, "
                    "96-185', with frames from 1"
                )
            role = "test" if int(source[1]) in KTH_TEST_PEOPLE else "train"
            part = Range(int(ends[1]) - 1, int(ends[2]) - 1)
            yield Entry(where, f"{name}_uncomp", source[2], role, part=part)


def _named(pattern: str) -> re.Pattern[str]:
    # In a chained URL, the path ends at `::`.
    return re.compile(rf"/{pattern}\.txt(::|$)", re.IGNORECASE)


HMDB51 = ListFormat(
    "wave_test_split1.txt",
    _named(r"(?P<label>[^/]+)_test_split(?P<side>(?P<split>[1-9]))"),
    _read_hmdb51,
)
KTH = ListFormat("00sequences.txt", _named("(00)?sequences"), _read_kth)
# actions_train.txt and actions_test.txt list all the clips, and the scenes are another task.
HOLLYWOOD2 = ListFormat(
    "ClipSets/Kiss_train.txt",
    _named(r"(?!actions_)(?<!ClipSetsScenes/)(?P<label>[^/]+)_(?P<side>train|test)"),
    _read_hollywood2,
)
OLYMPIC_SPORTS = ListFormat(
    "train_test_split/train/bowling.txt",
    _named(r"(?P<side>train|test)/(?P<label>[^/]+)"),
    _read_olympic_sports,
)
