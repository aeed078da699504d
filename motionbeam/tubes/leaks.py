"""Which videos a detector has already seen, and so cannot be scored on fairly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from motionbeam.datasets.names import bare_name
from motionbeam.schemas.records import Source, Video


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


def sharing_frames(content: Iterable[tuple[str, int, int]], sources: Iterable[Source]) -> set[str]:
    """The video_ids, whatever their names, with a frame of `content`: digests and their ranges."""
    ranges = defaultdict(list)
    for digest, first, last in content:
        ranges[digest].append((first, last))
    return {
        source.video.video_id
        for source in sources
        for first, last in ranges[source.digest]
        if source.video.first_frame <= last
        and (source.video.last_frame is None or first <= source.video.last_frame)
    }


def content_of(source: Source) -> tuple[str, int, int]:
    """The digest, first frame and last frame of a source whose frames have been counted."""
    first = source.video.first_frame
    return source.digest, first, first + source.expected_frames - 1
