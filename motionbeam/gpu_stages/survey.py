"""What a training is given: the identity of its inputs, and how much of each video decodes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace

import pyarrow as pa

from motionbeam.datasets.sources import make_source
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Source, Survey, Video
from motionbeam.schemas.validation import key_fields
from motionbeam.store import files
from motionbeam.store.keys import make_key
from motionbeam.tubes.model import FORMAT_VERSION, DetectorModel
from motionbeam.video.storage import content_digest
from motionbeam.video.survey import survey_video

# Gives `survey_file` of a uri, perhaps from another process, or raises VideoError.
FileSurveyor = Callable[[str], str]

_MIN_FRAMES_TO_SEEK = 1000  # a shorter file is decoded from its start
# A run may go on with other values of these.
_NOT_IN_KEY = ("device", "precision", "checkpoint_seconds")


@dataclass(frozen=True)
class SurveyedVideos:
    key: str  # of the videos, which count by content and not by place
    sources: dict[str, Source]  # by sorted video_id, with exact counts and ranges in frames
    failures: list[tuple[str, str]]  # video_id and reason


def training_key(
    survey: SurveyedVideos,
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
        first_weights = weights if weights in ("hub", "none") else digest_if_readable(weights)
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


def digest_if_readable(url: str) -> str | None:
    try:
        return content_digest(url)
    except VideoError:  # whoever needs the file reports why it cannot be read
        return None


def survey_file(uri: str) -> str:
    """A file's Survey as JSON. It is decoded, since training must not draw from damaged parts."""
    survey = survey_video(uri, decode_all=True)
    is_long = survey.num_frames >= _MIN_FRAMES_TO_SEEK
    return (survey if is_long else replace(survey, landmarks=())).to_json()


def survey_videos(
    videos: Sequence[Video],
    folder: str,
    threads: int,
    on_video: Callable[[int], None],
    surveyor: FileSurveyor = survey_file,
) -> SurveyedVideos:
    """Decode each file once, however many ranges it has. Successes are kept in `folder`."""
    by_uri = defaultdict(list)
    for video in videos:
        by_uri[video.uri].append(video)
    digests = dict(zip(by_uri, files.in_parallel(digest_if_readable, list(by_uri)), strict=True))
    short = {uri: (digest or "")[:32] for uri, digest in digests.items()}
    have = files.list_names(folder)
    urls = {uri: f"{folder}/{short[uri]}-frames.json" for uri in by_uri}
    kept = [uri for uri in by_uri if f"{short[uri]}-frames.json" in have]
    texts = files.in_parallel(files.read_bytes, [urls[uri] for uri in kept])
    found = dict(zip(kept, map(Survey.from_json, texts), strict=True))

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
                files.write_bytes(urls[uri], result.encode())
                found[uri] = Survey.from_json(result)
            except VideoError as error:
                reasons[uri] = str(error)
            on_video(done := done + len(by_uri[uri]))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a decoder

    sources, failures = {}, [(v.video_id, reasons[v.uri]) for v in videos if v.uri in reasons]
    for uri, survey in found.items():
        for video in by_uri[uri]:
            try:
                sources[video.video_id] = _for_training(make_source(video, short[uri], survey))
            except VideoError as error:
                failures.append((video.video_id, str(error)))
    resolved = [sources[v.video_id].video if v.video_id in sources else v for v in videos]
    key = make_key(
        [digests[v.uri] for v in videos],
        [(v.video_id, v.first_frame, v.last_frame) for v in resolved],
        *[
            (video_id, name)
            for video_id, source in sorted(sources.items())
            for name in source.departures
            if name != "rate"  # training goes by frames
        ],
    )
    return SurveyedVideos(key, dict(sorted(sources.items())), sorted(failures))


def _for_training(source: Source) -> Source:
    video = source.video
    if source.breaks and not source.is_folder:
        # After lost frames, a file's frame numbers are not those of its annotations.
        if source.breaks[0] <= video.first_frame:
            raise VideoError(str(source.damage))
        source = replace(source, num_frames=source.breaks[0], num_repeated=0)
    if not source.expected_frames:
        raise VideoError(f"the video ends before frame {video.first_frame}")
    return replace(source, video=replace(video, landmark=source.landmark_for(video.first_frame)))
