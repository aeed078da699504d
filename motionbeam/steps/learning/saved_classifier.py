"""The saved classifier: models/classifier.json, and the safetensors files that it names."""

import dataclasses
import posixpath
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError

from motionbeam.classify.labelling import Labeller
from motionbeam.datasets.leaks import Content, content_of
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.locations import redact
from motionbeam.schemas.settings import Settings, VideoSettings
from motionbeam.schemas.storage_errors import explaining_storage_errors
from motionbeam.schemas.tables import FORMAT_VERSION
from motionbeam.steps.extraction import TrackedVideo
from motionbeam.steps.learning.calibration import STILL
from motionbeam.store import files
from motionbeam.store.arrays import arrays_to_bytes, read_arrays, write_arrays
from motionbeam.store.keys import KEY_PATTERN, digest
from motionbeam.store.run_folder import RunFolder, check_format_version

DESCRIPTION, ARRAYS_FOLDER = "models/classifier.json", "models/classifier"
FIXED_SETTINGS = ("seed", "video", "trajectories", "encoding", "svm")
SAVED_SETTINGS = (*FIXED_SETTINGS, "appearance", "storage", "people", "timeline", "events")


@dataclass(frozen=True)
class SavedClassifier:
    run: str
    labeller: Labeller
    settings: Mapping[str, Any]  # the SAVED_SETTINGS, for new videos
    given_video: Mapping[str, Any]  # that section as training was given it
    used_boxes: bool
    arrays: str  # the file of codebooks and SVMs
    # An older model has neither of these.
    trained_on: Sequence[Content]
    calibration: str | None  # its file
    finds_events: bool  # in long recordings. Its `labeller` then only lists the classes

    def settings_under(self, changes: Mapping[str, Any], has_boxes: bool = False) -> Settings:
        """The model's settings with a user's changes. Given boxes replace its person detector."""
        trained = Settings().updated(self.settings)
        changed = trained.updated({"people": {"model": None}} if has_boxes else {}).updated(changes)
        # The training's own recipe, or part of it, asks for nothing new.
        given = VideoSettings().updated(self.given_video)
        if self.finds_events:  # its features count from the crop's corner, so any crop will do
            own = {"crop": changed.video.crop}
            trained, given = trained.updated({"video": own}), given.updated(own)
        if given.updated(changes.get("video", {})) == given:
            changed = dataclasses.replace(changed, video=trained.video)
        if changed.events.bin_seconds != trained.events.bin_seconds:
            raise UsageError("the model fixes events.bin_seconds; leave it out")
        for section in FIXED_SETTINGS:
            if getattr(changed, section) != getattr(trained, section):
                raise UsageError(
                    f"the model fixes the '{section}' settings at {self.settings[section]}; "
                    "leave them out, or train another with `recognize`"
                )
        new, old = changed.appearance, trained.appearance
        is_same = (new.fps, new.digest or old.digest) == (old.fps, old.digest)
        if not is_same or bool(new.model) != bool(old.model):
            how = f"with appearance at {old.fps:g} frames a second" if old.model else "on motion"
            raise UsageError(
                f"the model was trained {how}; leave out the 'appearance' settings, or train "
                "another with `recognize`"
            )
        changed = changed.updated({"appearance": {"digest": old.digest}})
        if changed.timeline.window_seconds is None:
            return changed.updated(
                {"timeline": {"window_seconds": trained.timeline.window_seconds}}
            )
        return changed


def describe_classifier(
    videos: Sequence[TrackedVideo], labeller: Labeller, settings: Settings
) -> dict[str, Any]:
    """What classifier.json says of a model of these training videos."""
    saved = _for_new_videos(videos, settings).to_dict()
    return {
        **dataclasses.asdict(labeller),
        "used_boxes": any(video.source.video.boxes for video in videos),
        "given_video": settings.video.to_dict(),
        "settings": {section: saved[section] for section in SAVED_SETTINGS},
        "trained_on": [content_of(video.source) for video in videos],
    }


def save_classifier(
    run: RunFolder,
    description: Mapping[str, Any],
    codebooks: Sequence[str],
    svms: str,
    still_svms: str | None = None,
    calibration: Mapping[str, np.ndarray] | None = None,
) -> None:
    """The codebooks and the SVMs, or an event model in their place, are given as their files."""
    content, names = arrays_to_bytes(calibration or {}), {"arrays": posixpath.basename(svms)}
    if calibration:
        names["calibration"] = f"{digest(content)}.safetensors"
    if run.names(ARRAYS_FOLDER).difference(names.values()):  # so that it never names a missing file
        run.write_document(DESCRIPTION, None)
    present = run.arrange(ARRAYS_FOLDER, names.values())
    if names["arrays"] not in present:
        arrays = {key: one for url in (*codebooks, svms) for key, one in read_arrays(url).items()}
        if still_svms:
            arrays |= {f"{STILL}.{key}": one for key, one in read_arrays(still_svms).items()}
        write_arrays(run.path(ARRAYS_FOLDER, names["arrays"]), arrays)
    if calibration and names["calibration"] not in present:
        files.write_bytes(run.path(ARRAYS_FOLDER, names["calibration"]), content)
    whole = {"format_version": FORMAT_VERSION, **names, **description}
    run.write_document(DESCRIPTION, files.to_json(whole))


def withdraw_classifier(run: RunFolder) -> None:
    """Set an earlier model aside: its description first, so that it never names a missing file."""
    run.write_document(DESCRIPTION, None)
    run.arrange(ARRAYS_FOLDER)


def _for_new_videos(videos: Sequence[TrackedVideo], settings: Settings) -> Settings:
    """Settings that treat the training videos the same, and bring larger or faster ones to them."""
    video, sources = settings.video, [one.source for one in videos]
    uncapped = dataclasses.replace(video, short_side=None)
    largest = max(
        min(uncapped.with_crop(crop).prepared_size(one.info.width, one.info.height))
        for one in sources
        for crop in one.video.crops
    )
    fastest = max(source.info.fps for source in sources)
    seconds = statistics.median(one.num_frames / one.source.info.fps for one in videos)
    if settings.events.bin_seconds and video.fps:  # an event model knows the rate that it has seen
        seen = max(source.info.fps / source.clock.stride(video.fps) for source in sources)
        video = dataclasses.replace(video, fps=max(0.01, min(video.fps, seen)))
    machine = {"device": "auto", "batch_size": None}
    if settings.appearance.model and (network := sources[0].embeddings):
        own = {"model": redact(network.model), "digest": network.digest, "precision": "auto"}
        settings = settings.updated({"appearance": own | machine})
    return settings.updated(
        {
            "video": {
                "short_side": max(16, min(largest, video.short_side or largest)),
                "fps": video.fps or (fastest if 1 <= fastest <= 1000 else None),
            },
            "timeline": {
                "window_seconds": settings.timeline.window_seconds or max(0.01, round(seconds, 6))
            },
            "events": {"tiers": (), "subjects": ()},
            "people": {
                "model": settings.people.model and redact(settings.people.model),
                **machine,
            },
        }
    )


@explaining_storage_errors()
def load_classifier(run: RunFolder) -> SavedClassifier:
    url = run.path(DESCRIPTION)
    if not files.exists(url):
        raise UsageError(
            f"{run} holds no classifier; give --model the --out of a finished `recognize`"
        )
    try:
        description = files.read_json(url)
        check_format_version(description, redact(url))
        names = [description["arrays"], *filter(None, [description.get("calibration")])]
        if not all(re.fullmatch(rf"{KEY_PATTERN}\.safetensors", name) for name in names):
            raise ValueError("bad file name")
        classifier = SavedClassifier(
            run.url,
            Labeller(description["classes"], description["num_moving"], description["num_still"]),
            description["settings"],
            description["given_video"],
            description["used_boxes"],
            run.path(ARRAYS_FOLDER, description["arrays"]),
            list(map(tuple, description.get("trained_on", ()))),
            run.path(ARRAYS_FOLDER, names[1]) if names[1:] else None,
            bool(description.get("finds_events")),
        )
    except UsageError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{redact(url)} is damaged ({error}); run `recognize` again") from None
    for url in filter(None, (classifier.arrays, classifier.calibration)):
        try:
            read_arrays(url)
        except (FileNotFoundError, SafetensorError):
            raise UsageError(f"{url} is missing or damaged; copy the whole models folder") from None
    return classifier
