"""Read DALY's pickle (Weinzaepfel et al., 2016), whose boxes are fractions and frames are times."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.annotations.tube_lists import TubeList, laid_out_like
from motionbeam.annotations.video_lookup import Extent, VideoLookup, measure
from motionbeam.schemas.errors import UsageError

_EXAMPLE = "DALY's daly1.1.0.pkl"
_DROPPED_FLAGS = ("isReflection", "isAmbiguous")  # as in the scripts of TraMNet's first author
_SLACK_SECONDS = 2


def is_daly(content: Any) -> bool:
    return isinstance(content, dict) and {"annot", "metadata"} <= content.keys()


def daly_tubes(uri: str, content: Any, lookup: VideoLookup) -> pa.Table:
    """A checked ANNOTATIONS table of the key frames in the given videos, which set their scale."""
    found, is_any_measured = TubeList(uri), False
    with laid_out_like(uri, _EXAMPLE):
        for key, video in content["annot"].items():
            if not (name := lookup.find(key, uri)) or not lookup.wanted(name):
                continue
            metadata, file = content["metadata"][key], lookup.samples[name][0].uri
            seconds = float(metadata["duration"])
            if extent := measure(file):
                _check_duration(f"{uri}, video '{key}'", seconds, file, extent)
                is_any_measured = True
            elif lookup.is_lost(name):
                raise UsageError(f"{file} is gone, and {uri} needs its size; put it back")
            else:  # its job reports it, and its tubes count as missed whatever their size
                extent = Extent(1280, 720, 0, int(metadata["nbframes_ffmpeg"]))
            found.add_video(name)
            for label, instances in sorted(video["annot"].items()):
                for instance in instances:
                    if not any(instance["flags"][flag] for flag in _DROPPED_FLAGS):
                        found.add(name, label, *_place(instance, seconds, extent))
        example = next(iter(content["annot"]))
    if not is_any_measured:
        raise UsageError(
            f"{uri} gives boxes as fractions of the frame, so it needs the videos themselves, "
            f"named like '{example}'; give those, or a run folder made from them"
        )
    return found.table()


def daly_splits(uri: str, content: Any) -> list[tuple[list[str], list[str]]]:
    """The names of the one split's training and test videos. The file lists only the latter."""
    with laid_out_like(uri, _EXAMPLE):
        test = set(map(str, content["splits"][0]))
        return [(sorted(set(map(str, content["annot"])) - test), sorted(test))]


def _check_duration(where: str, seconds: float, file: str, extent: Extent) -> None:
    """YouTube lets owners trim a video, which would shift every box."""
    if extent.fps and abs(extent.num_frames / extent.fps - seconds) > _SLACK_SECONDS:
        raise UsageError(
            f"{where}: the annotated video lasts {seconds:.1f} s, but {file} lasts "
            f"{extent.num_frames / extent.fps:.1f} s; get the whole video, or leave it out"
        )


def _place(
    instance: Any, seconds: float, extent: Extent
) -> tuple[list[int], np.ndarray, tuple[int, int]]:
    """An instance's key frames, their corners in pixels, and its span."""

    # Not `frameNumber`: each download of a video may have another number of frames.
    def frame_at(time: float) -> int:
        frame = math.floor(time * extent.num_frames / seconds + 1e-6)
        return min(max(frame, 0), extent.num_frames - 1)

    boxes = {frame_at(key["time"]): np.ravel(key["boundingBox"]) for key in instance["keyframes"]}
    ends = [frame_at(instance["beginTime"]), frame_at(instance["endTime"]), *boxes]
    corners = np.reshape(list(boxes.values()), (-1, 4)) * ((extent.width, extent.height) * 2)
    return list(boxes), corners, (min(ends), max(ends))
