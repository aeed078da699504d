"""Find the videos that a classifier was trained on, whatever they are now called."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from motionbeam.datasets.files import base_name
from motionbeam.pipelines.inspection import read_inspections
from motionbeam.pipelines.stored import video_of
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.tables import VIDEOS
from motionbeam.steps.inspection import version_key
from motionbeam.store.run_folder import RunFolder


class Content(NamedTuple):
    """The pixels of a sample."""

    digest: str
    first_frame: int
    last_frame: int | None
    crop: Sequence[int] | None = None

    def corners(self) -> list[list[float]]:
        """The start and the excluded end of a block in time, x and y."""
        left, top, right, bottom = self.crop or (0, 0, np.inf, np.inf)
        stop = np.inf if self.last_frame is None else self.last_frame + 1
        return [[self.first_frame, left, top], [stop, right, bottom]]


def content_of(source: Source) -> Content:
    video = source.video
    return Content(source.digest, video.first_frame, video.last_frame, video.crop)


def trained_among(trained_on: Iterable[Content], sources: Iterable[Source]) -> set[str]:
    """The video_ids that share a pixel with training."""
    corners = defaultdict(list)
    for content in trained_on:
        corners[content.digest].append(content.corners())
    blocks = {digest: np.array(own) for digest, own in corners.items()}

    def is_trained(source: Source) -> bool:
        (start, stop), others = content_of(source).corners(), blocks[source.digest]
        return bool(((others[:, 0] < stop) & (others[:, 1] > start)).all(axis=1).any())

    return {one.video.video_id for one in sources if one.digest in blocks and is_trained(one)}


def recover_content(run: RunFolder, sources: Sequence[Source]) -> list[Content] | None:
    """For a model that does not list its videos: what its run's tables say of these files.

    None if the model has been parted from them.
    """
    rows, inspections = run.read_table("videos", VIDEOS).to_pylist(), read_inspections(run)
    if not (rows and inspections and run.names("predictions")):
        return None
    videos: dict[str, list[Video]] = defaultdict(list)
    uris_by_name = defaultdict(set)
    for row in rows:
        if row["label"]:
            videos[row["uri"]].append(video_of(row))
            uris_by_name[base_name(row["uri"])].add(row["uri"])
    names = {source.digest: base_name(source.video.uri) for source in sources}
    content = []
    for table in inspections:
        for key, stamp, digest in zip(
            *table.select(["key", "stamp", "digest"]).to_pydict().values(), strict=True
        ):
            if digest in names:
                # Only a key says which file was inspected. Most likely it has kept its name.
                uris = itertools.chain(uris_by_name[names[digest]], videos)
                uri = next((uri for uri in uris if version_key(uri, stamp) == key), "")
                content += [
                    Content(digest, v.first_frame, v.last_frame) for v in videos.get(uri, ())
                ]
    return content
