"""Find the videos that a classifier was trained on, whatever they are now called."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from motionbeam.datasets.files import base_name
from motionbeam.datasets.leaks import Content, sharing_frames
from motionbeam.pipelines.classifier import Classifier
from motionbeam.pipelines.inspection import read_inspections
from motionbeam.pipelines.stored import video_of
from motionbeam.schemas.records import Source, Video
from motionbeam.schemas.tables import VIDEOS
from motionbeam.steps.inspection import version_key
from motionbeam.store.run_folder import RunFolder


def trained_among(
    sources: Sequence[Source], classifier: Classifier, run: RunFolder
) -> set[str] | None:
    """The video_ids that the classifier of `run` has learnt from; None if that cannot be told."""
    content = classifier.trained_on or _content_in_tables(run, sources)
    return None if content is None else sharing_frames(content, sources)


def _content_in_tables(run: RunFolder, sources: Sequence[Source]) -> list[Content] | None:
    """For an older model, which lists no videos: what its run says of these files.

    None if the model has been parted from its run.
    """
    rows, inspections = run.read_table("videos", VIDEOS).to_pylist(), read_inspections(run)
    if not (rows and inspections):
        return None
    videos: dict[str, list[Video]] = defaultdict(list)
    uris_by_name = defaultdict(set)
    for row in rows:
        if row["label"]:
            videos[row["uri"]].append(video_of(row))
            uris_by_name[base_name(row["uri"])].add(row["uri"])
    names = {source.digest: base_name(source.video.uri) for source in sources}
    content: list[Content] = []
    for table in inspections:
        columns = table.select(["key", "stamp", "digest"]).to_pydict().values()
        for key, stamp, digest in zip(*columns, strict=True):
            if digest in names:
                # Only a key says which file was inspected. Most likely it has kept its name.
                uris = itertools.chain(uris_by_name[names[digest]], videos)
                uri = next((uri for uri in uris if version_key(uri, stamp) == key), "")
                content += [(digest, v.first_frame, v.last_frame) for v in videos.get(uri, ())]
    return content
