import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import scipy.io

from motionbeam.annotations.reading import align_video_ids, read_tubes
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.tables import ANNOTATIONS, FORMAT_VERSION_KEY, TUBES

HEADER = "video_id,tube_id,label,frame,x1,y1,x2,y2,score,start_frame,end_frame\n"
BOXES = np.array([[200, 101, 100, 78], [1, 1, 8, 9]], np.uint8)


@pytest.fixture
def read(write):
    return lambda *rows: read_tubes(write("tubes.csv", HEADER + "\n".join(rows)))


def rows(table, *names):
    return [tuple(row.values()) for row in table.select(names).to_pylist()]


def idle(*names):
    return [f"{name},,,,,,," for name in names]


def detected(video_id, x2=0.5):
    box = {"video_id": video_id, "tube_id": 0, "label": "walk", "score": 0.5, "frame": 3}
    return pa.Table.from_pylist([box | {"x1": 0, "y1": 0, "x2": x2, "y2": 0}], TUBES)


def pyannot(**changes):
    tubes = [
        {"sf": np.uint8(254), "ef": 256, "label": 1, "boxes": BOXES} | changes,
        {"sf": 0, "ef": 1, "label": 1, "boxes": BOXES[1:]},
    ]
    return {"Walk/a": {"annotations": tubes}, "Walk/still": {"annotations": []}}


def test_native_rows_are_sorted_and_spans_filled(read):
    tubes = read(
        "b,7,007,10,1,2,30,40,0.5",
        "still,,,,,,,",
        "b,7,007,2,1,2,30,40",
        "a,7,NA,5,-1,2,30.5,40,,0,9",
    )
    assert tubes.schema == ANNOTATIONS
    assert rows(tubes, "video_id", "label", "frame", "x2", "score", "start_frame", "end_frame") == [
        ("a", "NA", 5, 30.5, None, 0, 9),
        ("b", "007", 2, 30, 0.5, 2, 10),
        ("b", "007", 10, 30, 0.5, 2, 10),
        ("still", None, None, None, None, None, None),
    ]


def test_tubes_may_have_names(read):
    tubes = read("a,left,x,0,1,2,30,40", "a,right,x,0,1,2,30,40", "a,left,x,1,1,2,30,40")
    assert rows(tubes, "tube_id", "frame") == [(0, 0), (0, 1), (1, 0)]


def test_no_rows(read):
    assert read() == align_video_ids(read(), ["a"]) == ANNOTATIONS.empty_table()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,0,x,1,100,80,30,40", r"the box \(100, 80, 30, 40\) .* x, y, w, h"),
        ("a,0,x,1,NaN,2,30,40", "x1 is blank or NaN"),
        ("a,0,x,1,1,2,1e99,40", "x2 is infinite"),
        ("a,0,,1,1,2,30,40", "label is blank"),
        (",0,x,1,1,2,30,40", "video_id is blank"),
        ("a,0,x,0,1,2,30,40", "tube 0 of 'a' has two boxes on frame 0"),
        ("a,0,y,1,1,2,30,40", "tube 0 of 'a' has two labels, 'x' and 'y'"),
        ("a,0,x,1,1,2,30,40,0.1", ".*more than one score.*frame_score"),
        ("a,1,x,10,1,2,30,40,,0,9", ".*frame 10 outside"),
        ("a,1,x,10,1,2,30,40,,0,2000000000", ".*more than the limit"),
        ("a,,,,,,,", "'a' is marked as having no action"),
        ("Checked by eye", "'Checked by eye' is neither a box nor plainly a video"),
        ("a;0;x;1;1;2;30;40", ".*the header's delimiter"),
    ],
)
def test_bad_rows(read, row, message):
    with pytest.raises(UsageError, match=f"line 4: {message}"):
        read("z,0,x,0,1,2,30,40", "a,0,x,0,1,2,30,40,0.9", row)


def test_normalised_boxes(read):
    with pytest.raises(UsageError, match="boxes of 'b' look normalised"):
        read("a,0,x,0,1,2,30,40", "b,0,x,0,0.1,0.2,0.5,1.01")


def test_only_a_videos_name_marks_it_as_action_free(read):
    box = "a.mp4,0,x,0,1,2,30,40"
    assert len(read(box, "still.MP4", "day.avi#0-9,,,,,,,", "frames/")) == 4
    with pytest.raises(UsageError, match="line 3: 'Total' is neither"):
        read(box, "Total,,,,,,,,,,")


def test_run_folder_with_tiny_boxes(write, tmp_path):
    write("run/videos/not-tubes.parquet")
    pq.write_table(detected("b"), write("run/tubes/1.parquet"))
    pq.write_table(detected("a"), write("run/tubes/deep/2.parquet"))
    pq.write_table(TUBES.empty_table(), write("run/tubes/3.parquet"))
    for folder in ("run", "run/tubes"):
        assert rows(read_tubes(str(tmp_path / folder)), "video_id", "x2") == [
            ("a", 0.5),
            ("b", 0.5),
        ]
    pq.write_table(detected("c", x2=-1), write("run/tubes/4.parquet"))
    with pytest.raises(UsageError, match=r"4\.parquet, row 1"):
        read_tubes(str(tmp_path / "run"))


def test_newer_format_is_refused(write):
    path = write("a.parquet")
    pq.write_table(detected("a").replace_schema_metadata({FORMAT_VERSION_KEY: "99"}), path)
    with pytest.raises(UsageError, match="format version 99"):
        read_tubes(path)


def test_ucf24_formats_agree_and_do_not_overflow(write):
    tubes = read_tubes(write("a.pkl", pickle.dumps(pyannot())))
    assert rows(tubes, "video_id", "tube_id", "label", "frame", "x1", "y1", "x2", "y2") == [
        ("Walk/a", 0, "Walk", 254, 199, 100, 299, 178),
        ("Walk/a", 0, "Walk", 255, 0, 0, 8, 9),
        ("Walk/a", 1, "Walk", 0, 0, 0, 8, 9),
        ("Walk/still", *[None] * 7),
    ]
    wrapped = {"db": pyannot(), "classes": ["Run", "Walk"], "trainvideos": []}
    assert read_tubes(write("b.pkl", pickle.dumps(wrapped))) == tubes

    fields = [(name, object) for name in ("sf", "ef", "class", "boxes")]
    own = np.array([(255, 256, 2, BOXES), (1, 1, 2, BOXES[1:])], fields)
    annot = np.array([("Walk/a", own), ("Walk/still", [])], [("name", object), ("tubes", object)])
    scipy.io.savemat(path := write("a.mat"), {"annot": annot})
    assert read_tubes(path) == tubes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pkl", pickle.dumps(pyannot(ef=300)), "video 'Walk/a': tube 0 covers frames 254 to 299"),
        ("a.pkl", pickle.dumps(pyannot(boxes=BOXES * np.nan)), "x1 is blank or NaN"),
        ("a.pkl", pickle.dumps({"gttubes": {}}), "not laid out like"),
        ("a.pkl", pickle.dumps([1]), "not laid out like"),
        ("a.mat", b"text", "not a MATLAB file"),
        ("a.json", b"{}", "not a known kind"),
    ],
    ids=["length", "nan", "dict", "list", "mat", "json"],
)
def test_bad_files(write, name, content, message):
    with pytest.raises(UsageError, match=message):
        read_tubes(write(name, content))


def test_real_ucf24_files_agree(shared_data):
    tubes = read_tubes(str(shared_data / "ucf4-tubes" / "pyannot.pkl"))
    assert read_tubes(str(shared_data / "ucf4-tubes" / "finalAnnots.mat")) == tubes
    assert len(tubes) == 573_862
    assert [len(pc.unique(tubes[name])) for name in ("video_id", "label")] == [3194, 24]
    assert rows(tubes[:1], "start_frame", "end_frame", "x1", "x2") == [(8, 51, 188, 235)]


def test_binary_formats_need_no_duckdb_beam_or_faiss(write):
    pq.write_table(detected("a"), parquet := write("a.parquet"))
    script = (
        "import sys; sys.modules.update(duckdb=None, apache_beam=None, faiss=None)\n"
        "from motionbeam.annotations.reading import read_tubes\n"
        "print(*(len(read_tubes(path)) for path in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, parquet, write("a.pkl", pickle.dumps(pyannot()))]
    assert subprocess.check_output(command, text=True).split() == ["1", "4"]


def test_align_renames_what_matches_and_sorts_again(read):
    tubes = read(*idle("x\\a.avi", "x/b", "x/c.1", "x/d.avi", "x/d.mp4", "other"))
    aligned = align_video_ids(tubes, ["x/a.mp4", "x/b.mp4", "x/c.2.mp4", "x/d.mp4"])
    assert aligned.schema == ANNOTATIONS
    expected = ["other", "x/a.mp4", "x/b.mp4", "x/c.1", "x/d.avi", "x/d.mp4"]
    assert aligned["video_id"].to_pylist() == expected


@pytest.mark.parametrize(
    ("names", "video_ids"),
    [(["a"], ["a.avi", "a.mp4"]), (["a.avi", "a.mkv"], ["a.mp4"]), (["a", "a.mp4"], ["a.mp4"])],
)
def test_align_refuses_ambiguity(read, names, video_ids):
    with pytest.raises(UsageError, match="could be"):
        align_video_ids(read(*idle(*names)), video_ids)
