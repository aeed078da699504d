"""Read UCF101-24's corrected annotations (Singh et al., 2017): pyannot.pkl or finalAnnots.mat.

Both hold boxes as (x, y, w, h) with x and y from 1. Here x1 = x - 1 and x2 = x1 + w, and likewise
for y, so a box keeps its size. Evaluators with inclusive corners end it one pixel sooner.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from motionbeam.annotations.tube_lists import TubeList, laid_out_like
from motionbeam.inputs.safe_mat import load_mat
from motionbeam.schemas.errors import UsageError


class _Tube(NamedTuple):
    """A tube as the files hold it. Frames and classes count from 0; `stop` is exclusive."""

    start: int
    stop: int
    class_number: int
    boxes: Any


def pyannot_tubes(uri: str, content: Any) -> pa.Table:
    """The content of pyannot.pkl or pyannot_with_class_names.pkl as a checked ANNOTATIONS table."""
    with laid_out_like(uri, "UCF101-24's pyannot.pkl, an ACT-style GT.pkl or DALY's pickle"):
        is_wrapped = "db" in content
        videos = [
            (name, [_tube(tube, "label", base=0) for tube in video["annotations"]])
            for name, video in (content["db"] if is_wrapped else content).items()
        ]
        return _to_table(uri, videos, content.get("classes") if is_wrapped else None)


def read_final_annots(uri: str) -> pa.Table:
    """finalAnnots.mat as a checked ANNOTATIONS table."""
    content = load_mat(uri, "annot")
    with laid_out_like(uri, "UCF101-24's finalAnnots.mat"):
        videos = [
            (video["name"], [_tube(tube, "class", base=1) for tube in np.ravel(video["tubes"])])
            for video in np.ravel(content["annot"])
        ]
        return _to_table(uri, videos, None)


def _tube(fields: Any, class_field: str, base: int) -> _Tube:
    # The pickle counts from 0 and excludes `ef`; MATLAB counts from 1 and includes it.
    start, stop, class_number = (int(fields[name]) for name in ("sf", "ef", class_field))
    return _Tube(start - base, stop, class_number - base, fields["boxes"])


def _to_table(
    uri: str, videos: Sequence[tuple[str, list[_Tube]]], class_names: Sequence[str] | None
) -> pa.Table:
    labels = _folder_labels(videos) if class_names is None else dict(enumerate(class_names))
    found = TubeList(uri)
    for name, tubes in videos:
        found.add_video(name)
        for tube_id, tube in enumerate(tubes):
            # Most arrays are uint8, in which x + w would wrap.
            boxes = np.atleast_2d(np.asarray(tube.boxes, np.float32))
            if boxes.shape != (tube.stop - tube.start, 4):
                raise UsageError(
                    f"{uri}, video '{name}': tube {tube_id} covers frames {tube.start} to "
                    f"{tube.stop - 1} (from 0), but its boxes have shape {boxes.shape}"
                )
            corners = np.hstack([boxes[:, :2] - 1, boxes[:, :2] - 1 + boxes[:, 2:]])
            found.add(name, labels[tube.class_number], np.arange(tube.start, tube.stop), corners)
    return found.table()


def _folder_labels(videos: Sequence[tuple[str, list[_Tube]]]) -> Mapping[int, str]:
    """Name each class after its videos' folder, or by number if classes and folders differ."""
    pairs = {
        (tube.class_number, name.rpartition("/")[0]) for name, tubes in videos for tube in tubes
    }
    labels = dict(pairs)
    if all(labels.values()) and len(pairs) == len(set(labels.values())):
        return labels
    return {number: str(number) for number in labels}
