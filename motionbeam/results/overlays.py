"""Read one video's results from its run, for `draw`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.annotations.reading import read_annotations, truth_of
from motionbeam.report.scene import Boxes
from motionbeam.report.spans import WINDOW_COLUMNS, Strip, window_spans
from motionbeam.report.trails import TrackWindow
from motionbeam.results.playback import Playback
from motionbeam.results.reading import Run
from motionbeam.results.stored import event_strips, read_truth, read_videos
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.schemas.settings import Settings, VideoSettings
from motionbeam.schemas.tables import TUBES, to_matrix
from motionbeam.steps.extraction import warm_up_start
from motionbeam.steps.video_tables import video_of
from motionbeam.store import parquet
from motionbeam.video.preparation import View

_Batches = Iterator[tuple[np.ndarray, np.ndarray]]  # of tracks: end frames and points


@dataclass
class Overlays:
    playback: Playback
    frames: range  # that will be drawn
    notes: list[str] = field(default_factory=list)

    @cached_property
    def settings(self) -> Settings:
        if (settings := self.playback.run.read_settings()) is None:
            raise UsageError(
                f"{self.playback.run}'s config.yaml is missing or spoilt, and trajectories cannot "
                "be drawn without it; run its job again"
            )
        return settings

    @property
    def video_settings(self) -> VideoSettings:
        return self.settings.video.with_crop(self.playback.video.crop)

    def tracks(self, camera: bool) -> tuple[TrackWindow, TrackWindow | None]:
        """The run's tracks and, with `camera`, DT's."""
        run, settings = self.playback.run, self.settings
        thinning = self.playback.source.thinning(settings.video.fps)

        def window(batches: _Batches) -> TrackWindow:
            return TrackWindow(
                batches, settings.trajectories.track_length, thinning, min(self.playback.size)
            )

        if camera and settings.trajectories.method != "idt":
            raise UsageError(f"{run} used DT, which removes no camera motion; drop --camera")
        if camera:  # both anew, since tracks can be compared only if they were sampled alike
            return window(self._track("idt")), window(self._track("dt"))
        key = self.playback.row["key"]
        names = sorted(name for name in run.names("trajectories") if name.startswith(key))
        if not names:
            return window(self._track(settings.trajectories.method)), None
        urls = [run.path("trajectories", name) for name in names]
        stored = (
            (rows["end_frame"].to_numpy(), to_matrix(rows["points"]).reshape(len(rows), -1, 2))
            for rows in parquet.read_row_groups(urls, ["end_frame", "points"])
        )
        return window(stored), None

    def tubes(self, min_score: float) -> Boxes | None:
        in_range = (pc.field("frame") >= self.frames[0]) & (pc.field("frame") <= self.frames[-1])
        dataset = Run(self.playback.run).dataset("tubes")
        parts, best = [TUBES.empty_table()], 0.0
        for batch in filter(len, dataset.to_batches(filter=self._is_own & in_range)):
            rows, best = pa.table(batch), max(best, pc.max(batch["score"]).as_py())
            parts.append(rows.filter(rows["score"].to_numpy() >= np.float32(min_score)))
        if len(rows := pa.concat_tables(parts)):
            return Boxes(rows)
        if best:
            self.notes.append(
                f"No tube scores {min_score:g}; lower --min-score to see the best, at {best:.2f}."
            )
        return None

    def truth(self, annotations: Location | None) -> Boxes | None:
        if annotations is None:
            rows = read_truth(self.playback.run).filter(self._is_own)
        else:
            video, listed = self.playback.video, read_videos(self.playback.run).to_pylist()
            others = [video_of(row) for row in listed if row["video_id"] != video.video_id]
            rows = truth_of(read_annotations(annotations, [video], others), [video])
        return Boxes(rows) if len(rows) else None

    def captions(self) -> list[str]:
        """A caption for each split that tested the video."""
        rows = self._rows("predictions", ["split", "label", "predicted"]).to_pylist()
        captions = [f"true: {row['label']}" for row in rows[:1] if row["label"]]
        for row in rows:
            split = f" in split {row['split']}" if len(rows) > 1 else ""
            captions.append(f"predicted{split}: {row['predicted'] or '(no label)'}")
        return captions

    def strips(self) -> list[Strip]:
        """Its timeline, or its events under any truth."""
        if spans := window_spans(self._rows("timeline", list(WINDOW_COLUMNS))):
            return [Strip("", spans)]
        return event_strips(self.playback.run, self.playback.row["video_id"])

    @property
    def _is_own(self) -> pc.Expression:
        return pc.field("video_id") == self.playback.row["video_id"]

    def _rows(self, table: str, columns: list[str]) -> pa.Table:
        return Run(self.playback.run).dataset(table).to_table(columns, self._is_own)

    def _track(self, method: str) -> _Batches:
        """The tracks through the drawn frames, computed now, with no person boxes."""
        from motionbeam.trajectories.extractor import NO_BOXES  # here, as it loads Numba
        from motionbeam.trajectories.streams import stream_trajectories

        playback = self.playback
        settings = self.settings.updated({"trajectories": {"method": method}})
        thinning = playback.source.thinning(settings.video.fps)
        start = warm_up_start(thinning, self.frames.start, settings)
        # The last tracks must end, and so must those among which they are thinned.
        steps = thinning.step_at(self.frames.stop) + 2 * settings.trajectories.track_length
        read = playback.read(range(start, min(int(thinning.frame_at(steps)), playback.frames.stop)))
        frames = ((number, frame) for number, frame in read if thinning.keeps(number))
        view = View(*playback.size, self.video_settings)
        breaks = playback.source.breaks
        for batch in stream_trajectories(frames, view, settings, lambda _: NO_BOXES, breaks):
            yield batch.end_frame, batch.points
