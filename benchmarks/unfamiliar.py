"""Learn half of a data set's classes, and count the test videos that `predict` leaves unlabelled.

python -m benchmarks.unfamiliar VIDEOS SPLITS OUT [--preset fast] [--appearance]

The classes are halved in four ways. Each model learns from the first split's training list.
"""

import argparse
import csv
from collections.abc import Iterable
from pathlib import Path

import motionbeam
from motionbeam.datasets.protocols import load_dataset
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import DatasetSettings


def write_manifest(path: Path, videos: Iterable[Video]) -> Path:
    with path.open("w", newline="") as file:
        rows = ((video.video_id, video.uri, video.label) for video in videos)
        csv.writer(file).writerows([("id", "path", "label"), *rows])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("videos", "splits", "out"):
        parser.add_argument(name)
    parser.add_argument("--preset")
    parser.add_argument("--appearance", action="store_true")
    given = parser.parse_args()
    dataset, out = (
        load_dataset(given.videos, given.splits, DatasetSettings(), False),
        Path(given.out),
    )
    out.mkdir(exist_ok=True)
    split, classes = dataset.splits[0], sorted({video.labels[0] for video in dataset.videos})
    test = write_manifest(out / "test.csv", (v for v in dataset.videos if v.video_id in split.test))
    middle, unlabelled = len(classes) // 2, {True: [], False: []}
    for learnt in (classes[:middle], classes[middle:], classes[::2], classes[1::2]):
        own = (v for v in dataset.videos if v.video_id in split.train and v.label in learnt)
        train = write_manifest(out / "train.csv", own)
        motionbeam.recognize(train, out / "model", preset=given.preset, appearance=given.appearance)
        rows = motionbeam.predict(test, out / "labels", model=out / "model").predictions.to_pylist()
        for is_familiar, name in ((True, "familiar"), (False, "unseen")):
            some = [not row["predicted"] for row in rows if (row["label"] in learnt) == is_familiar]
            so_far = unlabelled[is_familiar] = unlabelled[is_familiar] + some
            share = sum(so_far) / len(so_far)
            print(f"{name}: {sum(some)} of {len(some)} unlabelled; so far {share:.1%}", flush=True)


if __name__ == "__main__":
    main()
