"""What each stored result depends on. Its file is named by a digest of exactly that.

A change here makes users compute their stored results again, which tests/releases would show.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from motionbeam.encoding.layout import Channel
from motionbeam.schemas.clock import Clock, Thinning
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.settings import AppearanceSettings, PeopleSettings, Settings
from motionbeam.schemas.tables import FORMAT_VERSION
from motionbeam.schemas.validation import key_fields
from motionbeam.store.keys import make_key
from motionbeam.tubes.model import FORMAT_VERSION as MODEL_VERSION
from motionbeam.tubes.model import DetectorModel


def method_key(settings: Settings) -> str:
    """How trajectories are computed and rounded."""
    bits = settings.storage.significant_bits
    return make_key(FORMAT_VERSION, settings.video, settings.trajectories, bits)


def trajectories_key(
    source: InspectedVideo, method: str, segment_frames: int | None, thinning: Thinning
) -> str:
    """`segment_frames` is None for a video that is not cut."""
    boxes = source.video.boxes
    parts = source.identity, method, boxes and boxes.key, segment_frames or False
    return make_key(*parts, *[thinning] * (not thinning.is_even))


def boxes_key(tube_files: Iterable[str], settings: PeopleSettings) -> str:
    return make_key(_names(tube_files), settings.min_tube_score)


def weights_key(file_digests: Mapping[str, str]) -> str:
    """A pretrained network, wherever its files are kept."""
    return make_key(file_digests)


def people_key(
    source: InspectedVideo, weights: str, settings: PeopleSettings, start: int, stop: int | None
) -> str:
    # Where the model is kept and how it is run do not change what is asked for.
    asked = replace(settings, model=None, device="auto", batch_size=None, min_tube_score=0)
    return make_key(source.identity, weights, asked, start, stop)


def embeddings_key(
    source: InspectedVideo,
    network: str,
    settings: AppearanceSettings,
    crop: Sequence[int] | None,
    segment_frames: int | None,
) -> str:
    """`segment_frames` is None for a video that is not cut."""
    how = network, settings.fps, settings.precision
    return make_key(
        source.identity, source.clock, how, source.video.regions or crop, segment_frames
    )


def bins_key(trajectories: str, clock: Clock, bin_seconds: float, settings: Settings) -> str:
    # The bins of unstored trajectories also carry their summary.
    return make_key("bins", trajectories, clock, bin_seconds, settings.storage)


def crop_key(whole: str, crop: Sequence[int]) -> str:
    return make_key(whole, crop)


def event_model_key(
    blocks: Sequence[Any], logs: Sequence[Any], classes: Sequence[str], seed: int
) -> str:
    return make_key("events", blocks, logs, classes, seed)


def events_key(blocks: Sequence[Any], models: Iterable[str]) -> str:
    return make_key(blocks, _names(models))


def sample_key(video_keys: Sequence[str], max_rank: float, max_rows: int | None, seed: int) -> str:
    return make_key(video_keys, max_rank, max_rows, seed)


def codebooks_key(
    video_keys: Iterable[str], rows_per_video: int | None, num_filled: int, settings: Settings
) -> str:
    encoding = settings.encoding.to_dict() | {"pyramid": None, "sample_videos": rows_per_video}
    del encoding["components_per_video"]  # which matters only through `num_filled`
    if settings.encoding.method == "fisher" and num_filled < settings.encoding.num_components:
        encoding["num_filled"] = num_filled
    return make_key(sorted(video_keys), encoding, settings.seed)


def vector_key(
    video_keys: Sequence[str],
    codebooks: Sequence[str],
    split: int | None,
    role: str,
    settings: Settings,
) -> str:
    """`video_keys` holds the key of its trajectories, and of any embeddings."""
    # A vector of unstored trajectories also carries their summary.
    how = settings.encoding.pyramid, settings.storage.keep_trajectories
    return make_key(*video_keys, posixpath.basename(codebooks[0]), how, split, role)


def timeline_key(vector: str, calibration: str | None, settings: Settings) -> str:
    windows = settings.timeline.window_seconds, settings.timeline.step_seconds
    judging = [posixpath.basename(calibration), settings.prediction] if calibration else []
    return make_key(posixpath.basename(vector), *windows, *judging)


def kernel_block_key(rows: Iterable[str], columns: Iterable[str]) -> str:
    return make_key([_names(rows), _names(columns)])


def training_set_key(
    vectors: Iterable[str],
    labels: Sequence[Sequence[str]],
    classes: Sequence[str],
    has_kernel: bool,
    settings: Settings,
) -> str:
    return make_key(_names(vectors), labels, classes, settings.svm.c, has_kernel)


def calibration_key(training_set: str, channels: Iterable[Channel], groups: Sequence[str]) -> str:
    return make_key(svm_key(training_set, channels), groups)


def svm_key(training_set: str, channels: Iterable[Channel], first_row: int = 0) -> str:
    places = [
        {"descriptor": one.name, "grid": one.grid, "start": one.start, "stop": one.stop}
        for one in channels
    ]
    return make_key(training_set, places, *filter(None, [first_row]))


def network_key(model: DetectorModel, flow: DetectorModel | None, settings: TubeSettings) -> str:
    """How micro-tubes are found. How the work is batched, and where it runs, do not count."""
    detection = settings.detection.updated(
        {"batch_size": None, "device": "auto", "compile": False, "trimming": "auto"}
    )
    transitions = [counts.tolist() for counts in model.transitions]
    key = make_key(FORMAT_VERSION, model.key, transitions, settings.transitions, detection)
    return make_key(key, flow.key) if flow else key


def microtubes_key(source: InspectedVideo, network: str, start: int, stop: int | None) -> str:
    return make_key(source.identity, network, start, stop)


def tubes_key(source: InspectedVideo, network: str, linker: Any) -> str:
    return make_key(source.identity, make_key(network, linker))


def training_videos_key(
    videos: Sequence[Video], digests: Sequence[str | None], usable: Mapping[str, InspectedVideo]
) -> str:
    """A detector's training videos, which count by content and not by place."""
    framed = [usable[one.video_id].video if one.video_id in usable else one for one in videos]
    departures = [
        (video_id, name)
        for video_id, source in sorted(usable.items())
        for name in source.departures
        if name != "rate"  # training goes by frames
    ]
    ranges = [(video.video_id, video.first_frame, video.last_frame) for video in framed]
    return make_key(digests, ranges, *departures)


def detector_key(
    videos_key: str,
    groups: Sequence[tuple[str, str]],
    annotations: pa.Table,
    first_weights: str | None,
    settings: TubeSettings,
    seed: int,
) -> str:
    """All that shapes a detector's weights. A training may go on with another device."""
    machine = dict.fromkeys(("device", "precision", "checkpoint_seconds"))
    return make_key(
        MODEL_VERSION,
        seed,
        videos_key,
        groups,
        annotations.drop_columns(["score", "frame_score", "time_seconds"]).to_pydict(),
        key_fields(settings.detector) | {"weights": first_weights},
        settings.transitions,
        key_fields(settings.training) | machine,
    )


def _names(urls: Iterable[str]) -> list[str]:
    """Files' names are keys already."""
    return list(map(posixpath.basename, urls))
