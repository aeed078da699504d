"""What a training is given: the identity of its inputs, and how much of each video decodes."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

import pyarrow as pa

from motionbeam.datasets.ranges import in_frames
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Landmark, Source, Video, VideoInfo
from motionbeam.schemas.validation import key_fields
from motionbeam.store import files
from motionbeam.store.keys import make_key
from motionbeam.tubes.model import FORMAT_VERSION, DetectorModel
from motionbeam.video.decoding import VideoReader

# Gives `survey_file` of a uri, perhaps from another process, or raises VideoError.
FileSurveyor = Callable[[str], dict[str, Any]]

_LANDMARK_SPACING = 250
_MIN_FRAMES_TO_SEEK = 1000  # a shorter file is decoded from its start
# A run may go on with other values of these.
_NOT_IN_KEY = ("device", "precision", "checkpoint_seconds")


@dataclass(frozen=True)
class Survey:
    key: str  # of the videos, which count by content and not by place
    sources: dict[str, Source]  # by sorted video_id, with exact counts and ranges in frames
    failures: list[tuple[str, str]]  # video_id and reason


def training_key(
    survey: Survey,
    annotations: pa.Table,
    groups: Mapping[str, str],
    settings: TubeSettings,
    seed: int,
    start: DetectorModel | None = None,
) -> str:
    """A name for everything that shapes the weights."""
    weights = settings.detector.weights
    first_weights: str | None
    if start:
        first_weights = start.key
    else:
        first_weights = weights if weights in ("hub", "none") else _digest(weights)
    return make_key(
        FORMAT_VERSION,
        seed,
        survey.key,
        [(video_id, groups[video_id]) for video_id in survey.sources],
        annotations.drop_columns(["score", "frame_score", "time_seconds"]).to_pydict(),
        key_fields(settings.detector) | {"weights": first_weights},
        settings.transitions,
        key_fields(settings.training) | dict.fromkeys(_NOT_IN_KEY),
    )


def _digest(url: str) -> str | None:
    try:
        with files.open_file(url) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except OSError:  # whoever needs the file reports why it cannot be read
        return None


def survey_file(uri: str) -> dict[str, Any]:
    """Decode a file to its end, since headers miscount frames. The result is plain JSON."""
    with VideoReader(uri) as reader:
        count, landmarks = reader.survey(_LANDMARK_SPACING)
    rows = [astuple(landmark) for landmark in landmarks] if count >= _MIN_FRAMES_TO_SEEK else []
    return {"info": asdict(reader.info), "num_frames": count, "landmarks": rows}


def survey_videos(
    videos: Sequence[Video],
    folder: str,
    threads: int,
    on_video: Callable[[int], None],
    surveyor: FileSurveyor = survey_file,
) -> Survey:
    """Decode each file once, however many ranges it has. Successes are kept in `folder`."""
    by_uri = defaultdict(list)
    for video in videos:
        by_uri[video.uri].append(video)
    digests = dict(zip(by_uri, files.in_parallel(_digest, list(by_uri)), strict=True))
    short = {uri: (digest or "")[:32] for uri, digest in digests.items()}
    have = files.list_names(folder)
    urls = {uri: f"{folder}/{short[uri]}.json" for uri in by_uri}
    kept = [uri for uri in by_uri if f"{short[uri]}.json" in have]
    found = dict(
        zip(kept, files.in_parallel(files.read_json, [urls[u] for u in kept]), strict=True)
    )

    reasons, done = {}, sum(len(by_uri[uri]) for uri in kept)
    pool = ThreadPoolExecutor(threads)
    try:
        running = {pool.submit(surveyor, uri): uri for uri in by_uri if uri not in found}
        for future in as_completed(running):
            uri = running[future]
            try:
                result = future.result()
                if not digests[uri]:
                    raise VideoError("reading the file failed")
                files.write_json(urls[uri], result)
                found[uri] = result
            except VideoError as error:
                reasons[uri] = str(error)
            on_video(done := done + len(by_uri[uri]))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a decoder

    sources, failures = {}, [(v.video_id, reasons[v.uri]) for v in videos if v.uri in reasons]
    for uri, result in found.items():
        info = VideoInfo(**result["info"])
        landmarks = tuple(Landmark(*row) for row in result["landmarks"])
        whole = Source(by_uri[uri][0], short[uri], info, result["num_frames"], landmarks)
        for video in by_uri[uri]:
            try:
                sources[video.video_id] = _part(whole, video)
            except VideoError as error:
                failures.append((video.video_id, str(error)))
    resolved = [sources[v.video_id].video if v.video_id in sources else v for v in videos]
    key = make_key(
        [digests[v.uri] for v in videos],
        [(v.video_id, v.first_frame, v.last_frame) for v in resolved],
    )
    return Survey(key, dict(sorted(sources.items())), sorted(failures))


def _part(whole: Source, video: Video) -> Source:
    video = in_frames(video, whole.info.fps)
    source = replace(whole, video=replace(video, landmark=whole.landmark_for(video.first_frame)))
    if not source.expected_frames:
        raise VideoError(f"the video ends before frame {video.first_frame}")
    return source
