"""Find the videos that a classifier was trained on, whatever they are now called."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from motionbeam.datasets.inspection import INSPECTIONS, InspectionCache, short_digest, version_key
from motionbeam.datasets.leaks import Content, sharing_frames
from motionbeam.inputs.files import base_name
from motionbeam.schemas.records import InspectedVideo, Video
from motionbeam.schemas.tables import VIDEOS
from motionbeam.steps.learning.saved_classifier import SavedClassifier
from motionbeam.steps.video_tables import video_of
from motionbeam.store.run_folder import RunFolder


def trained_among(
    sources: Sequence[InspectedVideo], classifier: SavedClassifier
) -> set[str] | None:
    """The video_ids that the classifier has learnt from; None if that cannot be told."""
    content = classifier.trained_on or _content_in_tables(RunFolder(classifier.run), sources)
    return None if content is None else sharing_frames(content, sources)


def _content_in_tables(run: RunFolder, sources: Sequence[InspectedVideo]) -> list[Content] | None:
    """For an older model, which lists no videos: what its run says of these files.

    None if the model has been parted from its run, or a later job has replaced those results.
    """
    rows = run.read_table("videos", VIDEOS).to_pylist()
    inspections = InspectionCache(run.path(INSPECTIONS)).rows
    if not (rows and inspections and run.names("predictions")):
        return None
    videos: dict[str, list[Video]] = defaultdict(list)
    uris_by_name = defaultdict(set)
    for row in rows:
        if row["label"]:
            videos[row["uri"]].append(video_of(row))
            uris_by_name[base_name(row["uri"])].add(row["uri"])
    names = {source.digest: base_name(source.video.uri) for source in sources}
    content: list[Content] = []
    for key, row in inspections.items():
        if (digest := short_digest(row)) in names:
            # Only a key says which file was inspected. Most likely it has kept its name.
            uris = itertools.chain(uris_by_name[names[digest]], videos)
            uri = next((uri for uri in uris if version_key(uri, row["stamp"]) == key), "")
            content += [(digest, v.first_frame, v.last_frame) for v in videos.get(uri, ())]
    return content
