"""Parse CVAT's XML 1.1, "for video" or "for images", as a stream."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

from motionbeam.annotations.cvat.shapes import MARKS, REGIONS, corners_of
from motionbeam.annotations.tube_lists import require_few_enough
from motionbeam.schemas.errors import UsageError

MAX_DEPTH = 32
MAX_TAG_BYTES = 2**24
MAX_TASKS = 100_000

_TASK_PATHS = (["meta", "task"], ["meta", "job"], ["meta", "project", "tasks", "task"])
_FIELDS = {"id", "name", "source", "subset", "size", "start_frame", "frame_filter"}
_SIZE_FIELDS = {"width", "height"}
_MAX_FIELD_LENGTH = 4096


@dataclass(slots=True)
class Stretch:
    """A track from where it appears to where it leaves. Frames are the video's own, from 0."""

    label: str
    end: int = 0  # inclusive
    is_drawn: bool = True  # by a person
    frames: array = field(default_factory=lambda: array("i"))
    corners: array = field(default_factory=lambda: array("f"))  # x1, y1, x2, y2 of each frame
    is_key: bytearray = field(default_factory=bytearray)


@dataclass
class Task:
    """One video's annotations: a task, or a job, which is a part of one."""

    where: str
    name: str  # a job has none
    source: str  # the video file's name; a job, and a task made from images, have none
    size: tuple[int, int] | None  # width, height
    first: int
    step: int  # each frame that CVAT shows stands for this many
    last: int | None  # the last frame that is stood for
    offset: int  # what a project's export adds to this task's frame numbers
    stretches: list[Stretch] = field(default_factory=list)
    has_marks: bool = False


class _OtherXml(Exception):
    pass


def parse_tasks(where: str, chunks: Iterable[bytes]) -> list[Task] | None:
    """The tasks of one document, or None if it is some other program's XML."""
    parser, reader, num_bytes = expat.ParserCreate(), _Reader(where), 0
    parser.StartDoctypeDeclHandler = _refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler, parser.buffer_text = reader.text, True
    try:
        for chunk in chunks:
            parser.Parse(chunk)
            if (num_bytes := num_bytes + len(chunk)) - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise ValueError(f"a tag is over the limit of {MAX_TAG_BYTES >> 20} MiB")
        parser.Parse(b"", True)
        return list(reader.tasks().values())
    except _OtherXml:
        return None
    except UsageError:
        raise
    except expat.ExpatError as error:
        problem = f"not valid XML ({expat.ErrorString(error.code)})"
    except KeyError as error:
        problem = f"the attribute {error} is missing"
    except (ValueError, OverflowError, LookupError) as error:
        problem = str(error)[:300]
    raise UsageError(
        f"{where}, line {parser.CurrentLineNumber}: {problem}; export it from CVAT again, "
        "as 'CVAT for video 1.1'"
    )


def _refuse_doctype(root: str, *_: object) -> None:
    """Entities, which can grow without bound or name other files, are declared only there."""
    if root != "annotations":
        raise _OtherXml
    raise ValueError("a DOCTYPE, and so any entity, is not allowed")


class _Reader:
    """Handlers for the parser's events. They raise ValueError about the line that it is on."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._path: list[str] = []  # the open elements
        self._described: list[dict[str, str]] = []  # each task's fields in <meta>
        self._beside: dict[str, str] = defaultdict(str)  # those that some versions put outside it
        self._field: tuple[dict[str, str], str] | None = None  # where text goes
        self._is_project = False
        self._tasks: dict[str, Task] = {}
        self._holder: dict[str, str] = {}  # the attributes of the open <track> or <image>
        self._open: dict[object, Stretch] = {}
        self._num_stretches = self._num_boxes = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._path.append(tag)
        if len(self._path) > MAX_DEPTH:
            raise ValueError(f"elements are nested over the limit of {MAX_DEPTH} deep")
        match self._path:
            case [root] if root != "annotations":
                raise _OtherXml
            case [_, "track" | "image" as holder, _] if tag in REGIONS:
                (self._add_to_track if holder == "track" else self._add_to_image)(tag, attributes)
            case [_, "track" | "image", _] if tag in MARKS:
                self._task().has_marks = True
            case [_, "track" | "image"]:
                self._holder = attributes
                if tag == "track":
                    self._open.clear()
            case [_, "meta", *_]:
                self._start_meta(self._path[1:])

    def end(self, _: str) -> None:
        self._path.pop()
        self._field = None

    def text(self, text: str) -> None:
        if self._field:
            fields, name = self._field
            fields[name] = (fields[name] + text)[:_MAX_FIELD_LENGTH]

    def _start_meta(self, path: list[str]) -> None:
        if path in _TASK_PATHS:
            if len(self._described) >= MAX_TASKS:
                raise ValueError(f"there are more than the limit of {MAX_TASKS:,} tasks")
            self._described.append(defaultdict(str))
            self._is_project = "project" in path
            return
        *above, name = path
        if above[-1:] == ["original_size"] and name in _SIZE_FIELDS:
            above.pop()
        elif name not in _FIELDS:
            return
        if above in _TASK_PATHS:
            self._field = self._described[-1], name
        elif above == ["meta"]:
            self._field = self._beside, name

    def tasks(self) -> dict[str, Task]:
        """By id. In a project, frame numbers run on from task to task within each subset."""
        if not self._tasks:
            offsets: Counter[str] = Counter()
            for own in self._described or [defaultdict(str)]:
                fields = own | self._beside
                step = re.fullmatch(r"step\s*=\s*([1-9]\d*)", fields["frame_filter"].strip())
                first, step_size = int(fields["start_frame"] or 0), int(step[1]) if step else 1
                stop = first + step_size * int(fields["size"] or 0)
                self._tasks[fields["id"].strip()] = Task(
                    f"{self._where}, task '{fields['name']}'" if self._is_project else self._where,
                    fields["name"].strip(),
                    fields["source"].strip(),
                    (int(fields["width"]), int(fields["height"])) if fields["width"] else None,
                    first,
                    step_size,
                    stop - 1 if stop > first else None,
                    offsets[fields["subset"]],
                )
                offsets[fields["subset"]] += stop
        return self._tasks

    def _task(self) -> Task:
        if len(tasks := self.tasks()) == 1:
            return next(iter(tasks.values()))
        if (task_id := self._holder["task_id"]) not in tasks:
            raise ValueError(f"the project has no task with the id {task_id}")
        return tasks[task_id]

    def _add_to_track(self, kind: str, attributes: dict[str, str]) -> None:
        task, stretch = self._task(), self._open.get("track")
        frame = int(attributes["frame"]) - task.offset
        if attributes.get("outside") == "1":
            if stretch:
                stretch.end = max(frame - 1, stretch.frames[-1])
            self._open.clear()
            return
        self._open["track"] = self._add(task, stretch, self._holder, frame, kind, attributes)

    def _add_to_image(self, kind: str, attributes: dict[str, str]) -> None:
        """This form has no tracks, so shapes of one label and group on successive frames join."""
        task = self._task()
        frame = int(self._holder["id"]) - task.offset
        key = id(task), attributes["label"], attributes.get("group_id")
        if (stretch := self._open.get(key)) and stretch.frames[-1] == frame:
            raise ValueError(
                f"frame {frame} has two shapes of '{stretch.label}', and 'CVAT for images' does "
                "not say which track each is in"
            )
        if stretch and stretch.frames[-1] + task.step != frame:
            stretch = None
        self._open[key] = self._add(task, stretch, attributes, frame, kind, attributes)

    def _add(
        self,
        task: Task,
        stretch: Stretch | None,
        track: dict[str, str],
        frame: int,
        kind: str,
        shape: dict[str, str],
    ) -> Stretch:
        if frame < task.first or (task.last is not None and frame > task.last):
            raise ValueError(f"frame {frame} is not among its task's, {task.first} to {task.last}")
        if stretch is None:
            stretch = Stretch(track["label"].strip(), is_drawn=track.get("source") != "auto")
            task.stretches.append(stretch)
            self._num_stretches += 1
        elif frame <= stretch.frames[-1]:
            raise ValueError(f"frame {frame} of a track comes after frame {stretch.frames[-1]}")
        self._num_boxes += 1
        require_few_enough(self._where, self._num_stretches, self._num_boxes)
        stretch.frames.append(frame)
        stretch.corners.extend(corners_of(kind, shape))
        stretch.is_key.append(shape.get("keyframe") != "0")
        stretch.end = frame + task.step - 1
        return stretch
