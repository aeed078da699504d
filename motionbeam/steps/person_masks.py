"""Where the people are, so that iDT can leave them out of its estimate of the camera's motion."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from motionbeam import keys
from motionbeam.annotations.person_boxes import find_bb_files, is_tubes_table, read_bb
from motionbeam.annotations.reading import annotated_names, read_annotations, rows_by_video
from motionbeam.execution.extras import require_extra
from motionbeam.inputs.model_folders import local_folder
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.records import BoxFiles, Video
from motionbeam.schemas.settings import Settings
from motionbeam.steps.saved_detector import SavedDetector
from motionbeam.store import files, parquet
from motionbeam.store.keys import digest
from motionbeam.store.run_folder import RunFolder

BOXES = "cache/boxes"


class PersonMasks:
    """A job's source of boxes, checked before any work starts.

    Masks come from `boxes` or `people.model`, or failing those from the detector's tubes.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        run: RunFolder,
        settings: Settings,
        boxes: Location | None,
        detector: SavedDetector | None = None,
    ) -> None:
        self._run, self._settings, self._detector = run, settings, detector
        finds_people, is_idt = settings.people.model, settings.trajectories.method == "idt"
        if boxes is not None and finds_people:
            raise UsageError("--boxes and --people both give person boxes; drop one of them")
        if (boxes is not None or finds_people) and not is_idt:
            raise UsageError("only iDT uses person boxes; drop them, or use --method idt")
        self.are_used = is_idt and bool(boxes is not None or finds_people or detector)
        self._contents: dict[str, bytes] = {}  # of the files to write in the run folder, by URL
        given = {} if boxes is None else self._read(os.fspath(boxes), videos)
        self.videos = [
            replace(video, boxes=given[video.video_id]) if video.video_id in given else video
            for video in videos
        ]
        without = len(videos) - len(given) if boxes is not None else 0
        self.notes = [f"No person boxes were given for {without} of the videos."] * bool(without)

    @property
    def reads(self) -> list[str]:
        """The files and folders that workers will read."""
        named = self._settings.people.model, self._settings.appearance.model
        models = [self._detector.folder if self._detector else None, *map(local_folder, named)]
        boxes = (video.boxes.uris[0] for video in self.videos if video.boxes)
        return [*filter(None, models), *boxes, *(video.uri for video in self.videos)]

    @property
    def unused_tables(self) -> list[str]:
        """Those of an earlier job that this one will not fill."""
        is_filled = {
            "tubes": self._detector,
            "embeddings": self._settings.appearance.model,
            "trajectories": self._settings.storage.keep_trajectories,
        }
        return [table for table in is_filled if not is_filled[table]]

    def require_libraries(self) -> None:
        if self._detector:
            require_extra("tubes")
        if self._settings.people.model:
            require_extra("people")

    def write_files(self) -> None:
        if self._contents:
            have = self._run.arrange(BOXES, list(map(posixpath.basename, self._contents)))
            missing = [url for url in self._contents if posixpath.basename(url) not in have]
            files.in_parallel(files.write_bytes, missing, map(self._contents.get, missing))

    def _read(self, boxes: str, videos: Sequence[Video]) -> dict[str, BoxFiles]:
        if not is_tubes_table(boxes):
            uris = find_bb_files(boxes, videos)
            unique = sorted(set(uris.values()))
            checked = dict(zip(unique, files.in_parallel(_check_bb_file, unique), strict=True))
            return {video_id: checked[uri] for video_id, uri in uris.items()}
        # Each video's rows get a file in the run folder, where its worker can reach them.
        annotations, by_name = read_annotations(boxes, videos), {}
        for name, rows in rows_by_video(annotations).items():
            content = parquet.to_bytes(rows)
            self._contents[url := self._run.path(BOXES, f"{digest(content)}.parquet")] = content
            by_name[name] = BoxFiles(keys.boxes_key([url], self._settings.people), (url,))
        return {key: by_name[name] for key, name in annotated_names(annotations, videos).items()}


def _check_bb_file(uri: str) -> BoxFiles:
    read_bb(uri)
    return BoxFiles(digest(files.read_bytes(uri)), (uri,))
