"""Random tubes, manifests and splits, written in each format and dialect, read back the same."""

import csv
import io
import pickle
import random
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

from motionbeam.annotations.reading import read_tubes
from motionbeam.datasets.listing import list_videos
from motionbeam.datasets.splits import manifest_splits, read_splits
from motionbeam.inputs.scores import read_scores
from motionbeam.schemas.records import Split
from tests.annotations import cvat_samples as cvat

LABELS = ["007", "NA", "null", "1e3", "=1+1", "a, b; c", 'the "big" one', "été", "<&>"]
COLUMNS = ["video_id", "tube_id", "label", "frame", "x1", "y1", "x2", "y2"]
pytestmark = pytest.mark.parametrize("seed", range(8))


def random_names(rng, count):
    return [f"{n}{''.join(rng.choices('aé #&;,!()[]%', k=5))}x.mp4" for n in range(count)]


def random_tubes(rng):
    """Each video's (label, first frame, corners), in the order of LABELS. The last has none."""

    def tube(label):
        xy = np.array(
            [[rng.randrange(8, 900) / 4 for _ in "xywh"] for _ in range(rng.randint(2, 6))]
        )
        return label, rng.randrange(2000), np.hstack([xy[:, :2], xy[:, :2] + xy[:, 2:]])

    *names, idle = random_names(rng, 4)
    chosen = (sorted(rng.choices(LABELS, k=rng.randint(1, 3)), key=LABELS.index) for _ in names)
    return dict(zip(names, (list(map(tube, own)) for own in chosen), strict=True)) | {idle: []}


def as_rows(videos):
    return [
        [name, number, label, frame, *box]
        for name, tubes in videos.items()
        for number, (label, first, boxes) in enumerate(tubes)
        for frame, box in enumerate(boxes.tolist(), first)
    ] + [[name, *[None] * 7] for name, tubes in videos.items() if not tubes]


def as_saved(rng, header, rows):
    """A CSV file with shuffled rows and columns, in one of the ways that spreadsheets save it."""
    delimiter, order = rng.choice(",;\t|"), rng.sample(range(len(header)), len(header))
    respell = rng.choice([str, str.upper, lambda name: f" {name.title().replace('_', ' ')} "])
    mark = "," if delimiter == ";" else "."
    lines = [
        [str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in [list(map(respell, header)), *rng.sample(rows, len(rows))]
    ]
    lines = [[line[column] for column in order] for line in lines]
    lines.insert(rng.randint(1, len(lines)), rng.choice([[], [None] * len(header)]))
    title = rng.choice([[], [["Our clips, 2021"], []]])
    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows(title + lines)
    return rng.choice(["", "\ufeff"]) + text.getvalue()


def write_csv(write, rng, videos):
    return write("tubes.csv", as_saved(rng, COLUMNS, as_rows(videos)))


def write_parquet(write, rng, videos):
    table = pa.table(list(zip(*as_rows(videos), strict=True)), COLUMNS)
    pq.write_table(table, path := write("tubes.parquet"), row_group_size=rng.randint(1, 9))
    return path


def write_act(write, rng, videos):
    content = {"labels": LABELS, "gttubes": {name: {} for name in videos}}
    for name, tubes in videos.items():
        for label, first, boxes in tubes:
            rows = np.column_stack([first + 1 + np.arange(len(boxes)), boxes])
            content["gttubes"][name].setdefault(LABELS.index(label), []).append(rows)
    return write("X-GT.pkl", pickle.dumps(content, rng.randint(0, 5)))


def as_xywh(boxes):
    return np.hstack([boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2]])


def write_pyannot(write, rng, videos):
    def tube(label, first, boxes):
        span = {"sf": first, "ef": first + len(boxes)}
        return span | {"label": LABELS.index(label), "boxes": as_xywh(boxes)}

    db = {name: {"annotations": [tube(*one) for one in own]} for name, own in videos.items()}
    return write("a.pkl", pickle.dumps({"db": db, "classes": LABELS}, rng.randint(0, 5)))


def cvat_tracks(tubes, offset=0, **more):
    for label, first, boxes in tubes:
        shapes = [cvat.box(frame, box) for frame, box in enumerate(boxes, first + offset)]
        ending = cvat.box(first + offset + len(boxes), outside=1)
        yield cvat.track(*shapes, ending, label=label, **more)


def write_cvat_tasks(write, rng, videos):
    for number, (name, tubes) in enumerate(videos.items()):
        text = cvat.document(*cvat_tracks(tubes), meta=cvat.task(name, 3000))
        text = rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["", "\r\n"]))
        with zipfile.ZipFile(path := write(f"cvat/{number}.zip"), "w") as archive:
            archive.writestr("annotations.xml", text)
    return path.rpartition("/")[0]


def write_cvat_project(write, rng, videos):
    *names, idle = videos
    sizes = [rng.randint(2010, 3000) for _ in names]
    project = [cvat.task(name, sizes[n], id=n) for n, name in enumerate(names)]
    tracks = [
        track
        for n, name in enumerate(names)
        for track in cvat_tracks(videos[name], sum(sizes[:n]), task_id=n)
    ]
    write("cvat/idle.xml", cvat.document(meta=cvat.task(idle)))
    return write("cvat/all.xml", cvat.document(*tracks, project=project)).rpartition("/")[0]


def read_rows(path):
    return [list(row.values()) for row in read_tubes(path).select(COLUMNS).to_pylist()]


@pytest.mark.parametrize(
    "writer",
    [write_csv, write_parquet, write_act, write_pyannot, write_cvat_tasks, write_cvat_project],
)
def test_tubes(write, seed, writer):
    videos = random_tubes(rng := random.Random(seed))
    assert read_rows(writer(write, rng, videos)) == as_rows(videos)


def test_matlab_tubes(write, seed):
    videos = random_tubes(random.Random(seed))
    fields = [(name, object) for name in ("sf", "ef", "class", "boxes")]

    def tube(label, first, boxes):
        return first + 1, first + len(boxes), LABELS.index(label) + 1, as_xywh(boxes)

    annot = [(name, np.array([tube(*one) for one in own], fields)) for name, own in videos.items()]
    annot = np.array(annot, [("name", object), ("tubes", object)])
    scipy.io.savemat(path := write("a.mat"), {"other": 1, "annot": annot}, do_compression=seed % 2)
    numbered = {
        name: [(str(LABELS.index(label)), *rest) for label, *rest in own]
        for name, own in videos.items()
    }
    assert read_rows(path) == as_rows(numbered)


def test_manifests_and_splits(write, seed):
    rng = random.Random(seed)
    labels = {f"my clips/{name}": rng.choice(LABELS) for name in random_names(rng, 8)}
    names, splits = list(labels), []
    for number in (1, 2):
        test = sorted(rng.sample(names, 3))
        splits.append(Split(number, tuple(sorted(set(names) - set(test))), tuple(test)))
    sides = [(one.number, role, getattr(one, role)) for one in splits for role in ("train", "test")]

    def typed(name):
        return name.replace("/", rng.choice("/\\"))

    for name in names:
        write(name)
    rows = [[typed(name), labels[name], n, role] for n, role, own in sides for name in own]
    videos = list_videos(write("m.csv", as_saved(rng, ["path", "label", "split", "role"], rows)))
    assert {video.video_id: video.label for video in videos} == labels
    assert manifest_splits(videos) == splits

    for number, role, own in sides:
        lines = [typed(name).removesuffix(rng.choice(["", ".mp4"])) for name in own]
        text = "".join(line + rng.choice(["\n", " 12\r\n", "\t3\n\n", ";3\n"]) for line in lines)
        path = write(f"lists/{role}list0{number}.txt", rng.choice(["", "\ufeff"]) + text)
    assert read_splits(path.rpartition("/")[0], videos) == splits
    content = {f"{role}_videos": [getattr(s, role) for s in splits] for role in ("train", "test")}
    assert read_splits(write("X-GT.pkl", pickle.dumps(content | {"gttubes": {}})), videos) == splits


def test_scores(write, seed):
    rng = random.Random(seed)
    scores = {name: [rng.uniform(-9, 9) for _ in LABELS] for name in random_names(rng, 3)}
    wide = ["video_id", *LABELS], [[name, *own] for name, own in scores.items()]
    cells = [[name, *pair] for name in scores for pair in zip(LABELS, scores[name], strict=True)]
    for header, rows in (wide, (["video_id", "label", "score"], cells)):
        table = read_scores(write("s.csv", as_saved(rng, header, rows)), list(scores), LABELS)
        assert {name: table.scores_of(name, 1) for name in scores} == scores
