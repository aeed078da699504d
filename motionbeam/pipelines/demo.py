"""The `demo` job: generate videos, recognise their actions, and find events and tubes."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from motionbeam.datasets.synthetic import ACTIONS, write_video_set
from motionbeam.datasets.synthetic_recordings import write_recordings
from motionbeam.execution.extras import has_extra
from motionbeam.execution.runner import Runner
from motionbeam.pipelines.detect import detect
from motionbeam.pipelines.recognize import recognize
from motionbeam.pipelines.train_detector import train_detector
from motionbeam.results.job_result import JobResult
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import Location
from motionbeam.store import files
from motionbeam.store.run_folder import MARKER, RunFolder

# What the demo writes, by a file that shows it to be an earlier demo's. Every job writes a config.
_WRITTEN = {
    f"clips/videos/{ACTIONS[0]}": ("clips", "detector", "detection", "config.yaml"),
    "recordings/videos/recording_1.avi": ("recordings", "long"),
}
RECORDINGS = 2, 60  # how many long ones, and their seconds

# Small enough to train from random weights in about a minute.
TINY_DETECTOR = {
    "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 96},
    "training": {"steps": 600, "learning_rate": 3e-3, "max_zoom_out": 1.3, "min_crop": 0.8},
    "detection": {"trimming": "off"},  # each action lasts its whole clip
}


@dataclass(frozen=True)
class DemoResult:
    recognition: JobResult
    detection: JobResult | None  # None without the `tubes` extra
    events: JobResult


def demo(out: Location = "demo-run", *, runner: Runner | None = None) -> DemoResult:
    """Recognition goes to the run `out`; the videos and the other jobs to folders inside it."""
    run, runner = RunFolder(out), runner or Runner()
    if not files.is_local(run.url):
        raise UsageError(f"the demo needs a local folder, not {run}")
    clips, recordings = Path(run.path("clips")), Path(run.path("recordings"))
    is_run = files.exists(run.path(MARKER))
    others = [
        own for sign, own in _WRITTEN.items() if not (is_run and files.exists(run.path(sign)))
    ]
    if taken := [name for own in others for name in own if files.exists(run.path(name))]:
        raise UsageError(
            f"{run} holds '{taken[0]}', which the demo did not make and would write to; "
            "give another --out"
        )
    with run.claim():
        write_video_set(clips)
        write_recordings(recordings, *RECORDINGS)
    videos, splits, tubes = clips / "videos", clips / "splits", clips / "tubes.csv"
    recognition = recognize(videos, run.url, splits=splits, runner=runner)
    log = recordings / "events.csv"
    events = recognize(recordings / "videos", run.path("long"), events=log, runner=runner)
    if not has_extra("tubes"):
        return DemoResult(recognition, None, events)
    model = run.path("detector")
    here = dataclasses.replace(runner, beam_args=())
    train_detector(
        videos, model, annotations=tubes, splits=splits, settings=TINY_DETECTOR, runner=here
    )
    detection = detect(
        videos, run.path("detection"), model=model, annotations=tubes, splits=splits, runner=runner
    )
    return DemoResult(recognition, detection, events)
