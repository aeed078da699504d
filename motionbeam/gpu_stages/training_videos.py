"""The videos that a training can use. They are decoded first, to leave out damaged frames."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import NamedTuple

from motionbeam import keys
from motionbeam.datasets.inspection import (
    InspectionCache,
    Row,
    inspect_file,
    is_current,
    with_inspection,
)
from motionbeam.datasets.listing import with_stamps
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import FailedVideo, InspectedVideo, Video
from motionbeam.video.storage import digest_if_readable

# Gives a file's row, perhaps from another process, or raises VideoError.
Inspector = Callable[[str], Row]
inspect_whole: Inspector = functools.partial(inspect_file, decode_all=True)

_ROWS_PER_FILE = 50  # of the cache, so that an interruption costs little


class TrainingVideos(NamedTuple):
    key: str
    sources: dict[str, InspectedVideo]  # by sorted video_id
    failures: list[tuple[str, str]]  # video_id and reason


def inspect_for_training(
    videos: Sequence[Video],
    folder: str,
    threads: int,
    on_file: Callable[[int, int], None],
    inspect: Inspector = inspect_whole,
) -> TrainingVideos:
    """Each file is decoded once, however many ranges it has. `folder` caches what was found."""
    cache, videos, reasons = InspectionCache(folder), with_stamps(videos), {}
    rows = {video.uri: row for video in videos if (row := cache.find(video))}
    uris, unsaved = dict.fromkeys(video.uri for video in videos), []
    pool = ThreadPoolExecutor(threads)
    try:
        # A file that has been copied or moved is known by its digest, and need not be decoded.
        known = {row["digest"]: row for row in cache.rows.values() if is_current(row)}
        others = [uri for uri in uris if known and uri not in rows]
        by_uri = zip(others, pool.map(digest_if_readable, others), strict=True)
        rows |= {uri: known[digest] for uri, digest in by_uri if digest in known}
        running = {pool.submit(inspect, uri): uri for uri in uris if uri not in rows}
        for future in as_completed(running):
            try:
                rows[running[future]] = future.result()
                unsaved.append(future.result())
            except VideoError as error:
                reasons[running[future]] = str(error)
            if len(unsaved) == _ROWS_PER_FILE or len(rows) + len(reasons) == len(uris):
                cache.add(unsaved)
                unsaved = []
            on_file(len(rows) + len(reasons), len(uris))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a decoder

    found = [
        _usable_part(with_inspection(video, rows[video.uri]))
        if video.uri in rows
        else FailedVideo(video.video_id, "train", reasons[video.uri])
        for video in videos
    ]
    sources = {one.video_id: one for one in found if isinstance(one, InspectedVideo)}
    digests = [
        rows[v.uri]["digest"] if v.uri in rows else digest_if_readable(v.uri) for v in videos
    ]
    return TrainingVideos(
        keys.training_videos_key(videos, digests, sources),
        dict(sorted(sources.items())),
        sorted((one.video_id, one.reason) for one in found if isinstance(one, FailedVideo)),
    )


def _usable_part(source: InspectedVideo | FailedVideo) -> InspectedVideo | FailedVideo:
    if isinstance(source, FailedVideo):
        return source
    video = source.video
    if source.breaks and not source.is_folder:
        # After lost frames, a file's frame numbers are not those of its annotations.
        if source.breaks[0] <= video.first_frame:
            return FailedVideo(video.video_id, "train", str(source.damage))
        source = replace(source, num_frames=source.breaks[0], num_repeated=0)
    if not source.expected_frames:
        reason = f"the video ends before frame {video.first_frame}"
        return FailedVideo(video.video_id, "train", reason)
    return replace(source, video=replace(video, landmark=source.landmark_for(video.first_frame)))
