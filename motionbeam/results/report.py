"""A run's report.html. This needs no Beam."""

import functools
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.annotations.reading import rows_of, truth_of
from motionbeam.datasets.inspection import INSPECTIONS, InspectionCache
from motionbeam.report import mistakes
from motionbeam.report.events import EventSummary
from motionbeam.report.mistakes import Mistake
from motionbeam.report.page import render_page
from motionbeam.report.recognition import PredictionSummary
from motionbeam.report.results import Exhibit, JobName, Results, StageTime
from motionbeam.report.spans import Strip
from motionbeam.report.timelines import Timelines, summarise_tubes, summarise_windows
from motionbeam.results.evaluate import read_annotations, videos_of_run
from motionbeam.results.playback import Playback
from motionbeam.results.status import read_stages
from motionbeam.results.stored import event_strips, read_truth, read_videos
from motionbeam.schemas.locations import Location, redact
from motionbeam.schemas.tables import ANNOTATIONS, ERRORS, PREDICTIONS, TABLES
from motionbeam.store import files, parquet
from motionbeam.store.keys import digest, make_key
from motionbeam.store.run_folder import DETECTOR_FOLDER, RunFolder
from motionbeam.tubes.model import MODEL_FILE, read_model

_CACHE = "cache/report"
_CACHE_VERSION = 2  # raise this when clips or Timelines change


def write_report(run: Location, *, annotations: Location | None = None) -> str:
    """Make the report of a finished run, and return where it is.

    `annotations` replace any that the run was scored with, in the curves, timelines and mistakes.
    """
    folder = RunFolder(run)
    folder.require()
    with folder.claim():
        if annotations is None:
            return remake_report(folder, None)
        videos = videos_of_run(folder.url) or []
        return remake_report(folder, truth_of(read_annotations(annotations, videos), videos))


class _Cache:
    """The costly parts of the last report, so that an unchanged rerun need not make them again."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._present, self._used = run, run.names(_CACHE), set[str]()

    def get(self, kind: str, key: Any, make: Callable[[], bytes]) -> bytes:
        self._used.add(name := f"{make_key(_CACHE_VERSION, key)}-{kind}")
        if name in self._present:
            return files.read_bytes(self._run.path(_CACHE, name))
        files.write_bytes(self._run.path(_CACHE, name), content := make())
        return content

    def drop_unused(self) -> None:
        for name in self._present - self._used:
            files.remove(self._run.path(_CACHE, name))


def remake_report(run: RunFolder, truth: pa.Table | None) -> str:
    present = files.list_names(run.url)  # one request saves several for what is absent
    videos, cache = read_videos(run), _Cache(run)
    metrics = files.read_json(run.path("metrics.json")) if "metrics.json" in present else {}
    predictions = run.read_table("predictions", PREDICTIONS) if "predictions" in present else ()
    tubes = run.names("tubes") if "tubes" in present else set()
    events = None
    if "bouts" in present and run.names("bouts"):
        tables = (run.read_table(name, TABLES[name]) for name in ("events", "true_events", "bouts"))
        events = EventSummary(*tables)
    job = _job_name(metrics, videos, bool(len(predictions) or events), len(tubes))
    if truth is None:
        truth = read_truth(run) if job == "detect" else ANNOTATIONS.empty_table()
    scoring = metrics.get("classes"), metrics.get("trained_videos", ()), "pooled" in metrics
    summary = PredictionSummary(predictions, *scoring) if len(predictions) else None
    table, names = ("timeline", run.names("timeline")) if job == "predict" else ("tubes", tubes)
    timelines = _timelines(run, table, sorted(names), truth, cache) if names else None
    judged = summary or events
    worst = judged.mistakes() if judged else timelines.mistakes if timelines else []
    models, inspections = run.path(DETECTOR_FOLDER), InspectionCache(run.path(INSPECTIONS))
    has_detector = job in ("train-detector", "detect") and files.exists(f"{models}/{MODEL_FILE}")
    results = Results(
        str(run),
        job,
        videos,
        run.read_table("errors", ERRORS),
        metrics,
        run.read_settings(),
        [StageTime(one.title, one.done, one.total, one.seconds) for one in read_stages(run, False)],
        summary,
        timelines,
        read_model(models) if has_detector else None,
        [_exhibit(run, videos, truth, mistake, cache, inspections) for mistake in worst],
        events,
    )
    url = run.write_report(render_page(results))
    cache.drop_unused()
    return redact(url)


def _job_name(
    metrics: Mapping[str, Any], videos: pa.Table, has_answers: bool, num_tube_files: int
) -> JobName:
    """The job whose results these are."""
    if "splits" in metrics or "folds" in metrics:
        return "recognize"
    if "validation" in metrics:
        return "train-detector"
    if has_answers:
        return "predict"
    has_tracked = videos["num_trajectories"].null_count < len(videos)
    return "detect" if "video_map" in metrics or (num_tube_files and not has_tracked) else "extract"


def _timelines(
    run: RunFolder, table: str, names: list[str], truth: pa.Table, cache: _Cache
) -> Timelines:
    def make() -> bytes:
        urls = [run.path(table, name) for name in names]
        summary = summarise_tubes(urls, truth) if table == "tubes" else summarise_windows(urls)
        return json.dumps(summary, default=vars).encode()

    key = names, digest(parquet.to_bytes(truth))
    return Timelines.from_json(json.loads(cache.get("timelines.json", key, make)))


def _exhibit(
    run: RunFolder,
    videos: pa.Table,
    truth: pa.Table,
    mistake: Mistake,
    cache: _Cache,
    inspections: InspectionCache,
) -> Exhibit:
    [row] = rows_of(videos, [mistake.video_id]).to_pylist()
    truth = rows_of(truth, [mistake.video_id])
    strips = event_strips(run, mistake.video_id, mistake.event[2]) if mistake.event else []
    key = row["key"], mistake.tube, mistake.event, strips, digest(parquet.to_bytes(truth))
    try:
        made = functools.cache(
            lambda: _clip(Playback(run, row, inspections), mistake, truth, strips)
        )
        clip = cache.get("clip.mp4", key, lambda: made()[0])
        return Exhibit(mistake, clip, cache.get("poster.jpg", key, lambda: made()[1]))
    except Exception as error:  # the video has moved, say; the rest of the report still holds
        return Exhibit(mistake, None, problem=redact(f"{row['uri']}: {error}"))


def _clip(
    playback: Playback, mistake: Mistake, truth: pa.Table, strips: list[Strip]
) -> tuple[bytes, bytes]:
    """An MP4, and a JPEG of its middle."""
    # Here, so that a report with no new mistake loads neither PyAV nor OpenCV.
    from motionbeam.opencv import cv2
    from motionbeam.report.movies import write_mp4
    from motionbeam.report.scene import Boxes, Scene

    scene = Scene(playback.size, mistakes.CLIP_SHORT_SIDE, playback.frames, strips=strips)
    if tube := mistake.tube:
        rows = parquet.read_table(playback.run.path("tubes", tube.file))
        is_own = (pc.field("label") == tube.label) & (pc.field("score") == tube.score)
        scene.tubes, scene.truth = Boxes(rows.filter(is_own)), Boxes(truth)
    frames = mistake.frames(playback.frames, playback.fps)
    pictures = [scene.paint(frame, number) for number, frame in playback.read(frames)]
    with tempfile.TemporaryDirectory() as folder:
        path, times = f"{folder}/clip.mp4", playback.times(frames)
        write_mp4(path, iter(pictures), playback.fps / frames.step, mistakes.CLIP_CRF, times)
        _, poster = cv2.imencode(
            ".jpg", pictures[len(pictures) // 2], [cv2.IMWRITE_JPEG_QUALITY, 70]
        )
        return Path(path).read_bytes(), poster.tobytes()
