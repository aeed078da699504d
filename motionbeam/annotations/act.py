"""Read the `*-GT.pkl` files of the ACT detector (Kalogeiton et al., 2017).

UCF101-24, JHMDB, UCF Sports and MultiSports are passed round in this form. A tube is an array of
(frame, x1, y1, x2, y2), with frames from 1. Corners are kept as they are, since ACT's evaluator
adds 1 to widths as the `act` protocol does.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from motionbeam.annotations.tube_lists import TubeList, laid_out_like

_EXAMPLE = "an ACT-style GT.pkl"


def is_act(content: Any) -> bool:
    return isinstance(content, dict) and "gttubes" in content


def act_tubes(uri: str, content: Any) -> pa.Table:
    """A checked ANNOTATIONS table."""
    found = TubeList(uri)
    with laid_out_like(uri, _EXAMPLE):
        labels = dict(enumerate(content["labels"]))
        for name, tubes_by_class in content["gttubes"].items():
            found.add_video(name)
            for number in sorted(tubes_by_class):
                for tube in tubes_by_class[number]:
                    rows = np.asarray(tube, np.float64)
                    found.add(name, labels[number], rows[:, 0] - 1, rows[:, 1:])
        return found.table()


def act_splits(uri: str, content: Any) -> list[tuple[list[str], list[str]]]:
    """The names of each split's training and test videos."""
    with laid_out_like(uri, _EXAMPLE):
        sides = zip(content["train_videos"], content["test_videos"], strict=True)
        return [(list(map(str, train)), list(map(str, test))) for train, test in sides]
