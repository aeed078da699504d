"""Where the people are, so that iDT can leave them out of its estimate of the camera's motion."""

import dataclasses
import importlib.util
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from motionbeam.datasets.annotations import annotated_names, read_annotations, rows_by_video
from motionbeam.datasets.person_boxes import find_bb_files, is_tubes_table, read_bb
from motionbeam.pipelines.detector_inputs import require_tubes_extra
from motionbeam.pipelines.job import Job
from motionbeam.pipelines.networks import ask_worker, run_network
from motionbeam.pipelines.segments import cut, part_item, part_of
from motionbeam.pipelines.tubes import SavedDetector, find_tubes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.settings import Settings
from motionbeam.steps.people import PeopleTask, find_people, model_key
from motionbeam.store import files, parquet
from motionbeam.store.keys import digest, make_key
from motionbeam.transforms.stage import each


@dataclass(frozen=True)
class BoxFiles:
    key: str
    uris: tuple[str, ...]


@dataclass
class Located:
    boxes: dict[str, BoxFiles] = field(default_factory=dict)  # by video_id
    tubes: dict[str, str] = field(default_factory=dict)  # each video_id's file, from a detector
    failures: dict[str, dict[str, str]] = field(default_factory=dict)  # by stage and video_id
    notes: list[str] = field(default_factory=list)


class Actors:
    """A job's source of boxes, checked before any work starts.

    Masks come from `boxes` or `people.model`, or failing those from the detector's tubes.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        settings: Settings,
        boxes: Location | None,
        detector: Location | None,
    ) -> None:
        self._people = settings.people if settings.people.model else None
        if boxes is not None and self._people:
            raise UsageError("--boxes and --people both give person boxes; drop one of them")
        is_idt = settings.trajectories.method == "idt"
        if (boxes is not None or self._people) and not is_idt:
            raise UsageError("only iDT uses person boxes; drop them, or use --method idt")
        self.detector = None if detector is None else SavedDetector.load(detector)
        self.are_masked = is_idt and bool(boxes is not None or self._people or self.detector)
        self._annotations: pa.Table | None = None
        self._bb_files: dict[str, BoxFiles] = {}
        if boxes is not None and is_tubes_table(os.fspath(boxes)):
            self._annotations = read_annotations(boxes, videos)
        elif boxes is not None:
            uris = find_bb_files(os.fspath(boxes), videos)
            unique = sorted(set(uris.values()))
            checked = dict(zip(unique, files.in_parallel(_check_bb_file, unique), strict=True))
            self._bb_files = {video_id: checked[uri] for video_id, uri in uris.items()}

    @property
    def reads(self) -> list[str]:
        """The files that workers will read."""
        folders = [self.detector.folder] if self.detector else []
        return [*folders, *(box_files.uris[0] for box_files in self._bb_files.values())]

    def require_libraries(self) -> None:
        if self.detector or self._people:
            require_tubes_extra()
        if self._people and not importlib.util.find_spec("transformers"):
            raise UsageError(
                "--people needs transformers; in the motionbeam checkout, "
                "run: pip install '.[people]'"
            )

    def locate(self, job: Job, sources: Sequence[Source]) -> Located:
        """Run any networks, which for a detector also fills the `tubes` table."""
        located = Located(boxes=self._bb_files)
        if self.detector:
            found = find_tubes(
                job, sources, self.detector, self.detector.settings_under(job.settings)
            )
            located.tubes = found.files
            located.failures["detect"] = found.failed
            located.notes = found.notes
            if self.are_masked and not located.boxes:
                located.boxes = {
                    video_id: _keyed(job, [url]) for video_id, url in found.files.items()
                }
        if self._annotations is not None:
            located.boxes = _split_by_video(
                job, self._annotations, [source.video for source in sources]
            )
        if self._people:
            _find_people(job, sources, located)
        failed = {video_id for reasons in located.failures.values() for video_id in reasons}
        without = {source.video.video_id for source in sources} - located.boxes.keys() - failed
        if self.are_masked and without:
            located.notes.append(f"No person boxes were given for {len(without)} of the videos.")
        return located


def _check_bb_file(uri: str) -> BoxFiles:
    read_bb(uri)
    return BoxFiles(digest(files.read_bytes(uri)), (uri,))


def _keyed(job: Job, urls: Sequence[str]) -> BoxFiles:
    """Files of tubes, whose names are keys already."""
    names = [posixpath.basename(url) for url in urls]
    return BoxFiles(make_key(names, job.settings.people.min_tube_score), tuple(urls))


def _split_by_video(
    job: Job, annotations: pa.Table, videos: Sequence[Video]
) -> dict[str, BoxFiles]:
    """Give each video's rows a file in the run folder, where its worker can reach them."""
    contents, urls = {}, {}
    for name, rows in rows_by_video(annotations).items():
        content = parquet.to_bytes(rows)
        urls[name] = job.run.path("cache/boxes", f"{digest(content)}.parquet")
        contents[urls[name]] = content
    missing = sorted(contents.keys() - job.run.keep_only("cache/boxes", contents))
    files.in_parallel(files.write_bytes, missing, [contents[url] for url in missing])
    names = annotated_names(annotations, videos)
    return {video_id: _keyed(job, [urls[name]]) for video_id, name in names.items()}


def _find_people(job: Job, sources: Sequence[Source], located: Located) -> None:
    settings = job.settings.people
    if os.path.isdir(str(settings.model)):  # workers may start elsewhere
        settings = dataclasses.replace(settings, model=os.path.abspath(str(settings.model)))
    weights = ask_worker(job, "people-model", "Loading the person detector", model_key, settings)
    # Where the model is kept and how it is run do not change what is asked for.
    asked = dataclasses.replace(
        settings, model=None, device="auto", batch_size=None, min_tube_score=0
    )
    items, located.boxes = [], {}
    for source in sources:
        cuts, urls = cut(source, job.settings.job.segment_frames), []
        for index, (start, stop) in enumerate(cuts):
            key = make_key(source.identity, weights, asked, start, stop)
            urls.append(job.run.path("cache/people", f"{key}.parquet"))
            part = part_of(source, start, stop and stop - 1)
            items.append(
                part_item(source, part, index, len(cuts), PeopleTask(part, source.digest, urls[-1]))
            )
        located.boxes[source.video.video_id] = _keyed(job, urls)
    have = job.run.keep_only("cache/people", [item.argument.output for item in items])
    located.failures["people"], notes = run_network(
        job,
        "people",
        "Finding people",
        settings.device,
        lambda threads: each(find_people, settings=settings, threads=threads),
        [item for item in items if item.argument.output not in have],
    )
    located.notes += notes
