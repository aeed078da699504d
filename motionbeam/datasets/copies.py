"""Notes on test videos that have a byte-identical copy in training, which flatters scores."""

from collections.abc import Iterable, Mapping, Sequence

from motionbeam.datasets.splits import identical_across
from motionbeam.inputs.files import stamped_size
from motionbeam.schemas.records import InspectedVideo, Split, Video
from motionbeam.store import files
from motionbeam.video.storage import digest_if_readable


def copies_in_splits(splits: Sequence[Split], sources: Iterable[InspectedVideo]) -> list[str]:
    """Notes on copies among videos whose digests are known."""
    contents = {source.video.video_id: str(source.identity[1:]) for source in sources}
    return [f"Split {split.number}: {note}" for split in splits if (note := _note(split, contents))]


def copies_in_files(train: Sequence[Video], test: Sequence[Video]) -> list[str]:
    """For videos that have only been listed. A file is read only if its size is on both sides."""
    shared = set(map(_size, train)) & set(map(_size, test))
    suspects = [video for video in (*train, *test) if _size(video) in shared]
    uris = sorted({video.uri for video in suspects})
    digests = dict(zip(uris, files.in_parallel(digest_if_readable, uris), strict=True))
    contents = {
        video.video_id: f"{own} {video.first_frame} {video.last_frame} {video.seconds} {video.crop}"
        for video in suspects
        if (own := digests[video.uri])
    }
    split = Split(1, *(tuple(video.video_id for video in side) for side in (train, test)))
    note = _note(split, contents)
    return [f"{note} That will flatter the model."] if note else []


def _size(video: Video) -> int | None:
    return stamped_size(video.stamp)


def _note(split: Split, contents: Mapping[str, str]) -> str | None:
    if not (copies := identical_across(split, contents)):
        return None
    original, copy = copies[0]
    return (
        f"{len(copies)} of the test videos are copies of training ones, "
        f"such as {copy} of {original}."
    )
