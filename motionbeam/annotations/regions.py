"""Read a table of named rectangles, such as wells, cages or lanes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from motionbeam.annotations.events.columns import VIDEO, find_column
from motionbeam.annotations.events.matching import Matcher
from motionbeam.inputs import files
from motionbeam.inputs.crops import read_crops
from motionbeam.inputs.labels import label_key
from motionbeam.inputs.user_tables import read_user_table
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.events import Region
from motionbeam.schemas.records import Video

MAX_REGIONS = 400  # of one recording
_NAMES = ("region", "name", "well", "cage", "lane", "roi")


def with_regions(videos: Sequence[Video], path: str, min_side: int) -> list[Video]:
    """A row with a video_id is for that recording. The other rows serve those that have none."""
    table = read_user_table(files.to_uri(path), ["|".join(_NAMES)])
    column = next(name for name in _NAMES if name in table.cells.column_names)
    names, (crops, _) = table.text(column).to_pylist(), read_crops(table)
    table.refuse([not name for name in names], column, "is blank")
    table.refuse([not crop for crop in crops], column, "needs x1, y1, x2 and y2, in pixels")
    matcher, by_id = Matcher(videos), defaultdict[str | None, dict[str, Region]](dict)
    video_names = table.text(find_column(table, VIDEO)).to_pylist()
    rows = zip(names, filter(None, crops), video_names, strict=True)
    for row, (name, crop, video_name) in enumerate(rows):
        where, key = table.where(row), label_key(name)
        if min(crop[2] - crop[0], crop[3] - crop[1]) < min_side:
            raise UsageError(f"{where}: '{name}' is under {min_side} pixels a side; enlarge it")
        match = matcher.named(video_name, where) if video_name else None
        if video_name and not match and None in video_names:
            raise UsageError(f"{where}: '{video_name}' is none of the videos; correct or remove it")
        ids = [one.video_id for one in matcher.lookup.samples[match.key]] if match else []
        for own in (by_id[video_id] for video_id in (ids if video_name else [None])):
            if key in own or any(one.crop == crop for one in own.values()):
                raise UsageError(f"{where}: '{name}' has the name or place of an earlier region")
            if len(own) == MAX_REGIONS:
                raise UsageError(f"{where}: a recording may have at most {MAX_REGIONS} regions")
            own[key] = Region(name, crop)
    result = [
        replace(one, regions=tuple((by_id[one.video_id] or by_id[None]).values())) for one in videos
    ]
    for video in result:
        if not video.regions:
            raise UsageError(f"{path} has no region for {video.video_id}; add one, or leave it out")
        if video.crop:
            raise UsageError(f"{video.video_id} has both a crop and regions; keep one of them")
    return result
