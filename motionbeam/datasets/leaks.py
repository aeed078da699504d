"""Which videos a model has already seen, and so cannot be scored on fairly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from motionbeam.inputs.names import bare_name
from motionbeam.schemas.records import InspectedVideo, Video

# A file's digest, a sample's first and last frame, and then the corners of any crop.
Content = tuple[Any, ...]


def named_among(seen_ids: Iterable[str], videos: Sequence[Video]) -> set[str]:
    """The videos' ids that are among `seen_ids`, perhaps below another folder."""

    def tails(name: str) -> list[str]:
        parts = bare_name(name).split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    seen = [tails(name) for name in seen_ids]
    whole, partial = {own[0] for own in seen}, {tail for own in seen for tail in own}
    named = {video.video_id: tails(video.video_id) for video in videos}
    return {
        video_id for video_id, own in named.items() if own[0] in partial or whole.intersection(own)
    }


def sharing_frames(content: Iterable[Content], sources: Iterable[InspectedVideo]) -> set[str]:
    """The video_ids, whatever their names, that share a pixel with any of `content`."""
    listed = defaultdict(list)
    for digest, *extent in content:
        listed[digest].append(_block(*extent))
    blocks = {digest: np.array(own) for digest, own in listed.items()}

    def is_shared(video: Video, others: np.ndarray) -> bool:
        start, stop = _block(video.first_frame, video.last_frame, *video.crop or ())
        return bool(((others[:, 0] < stop) & (others[:, 1] > start)).all(axis=1).any())

    return {
        source.video.video_id
        for source in sources
        if source.digest in blocks and is_shared(source.video, blocks[source.digest])
    }


def content_of(source: InspectedVideo) -> Content:
    """What identifies a video's content. Its frames must have been counted."""
    first, crop = source.video.first_frame, source.video.crop or ()
    return source.digest, first, first + source.expected_frames - 1, *crop


def _block(first: int, last: int | None, *crop: int) -> list[list[float]]:
    """The start and the excluded end of a sample in time, x and y."""
    left, top, right, bottom = crop or (0, 0, np.inf, np.inf)
    return [[first, left, top], [np.inf if last is None else last + 1, right, bottom]]
