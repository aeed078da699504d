import csv
import runpy

import pyarrow.parquet as pq
import pytest

import motionbeam
from tests.runners.jobs import EXAMPLES


def test_the_examples_are_short():
    assert [len(path.read_text().splitlines()) < 50 for path in EXAMPLES.glob("*.py")] == [True] * 2


def test_own_encoder(clips, tmp_path):
    query = f"SELECT file FROM glob('{clips}/videos/*/*') WHERE file LIKE '%jump_0%'"
    main = runpy.run_path(str(EXAMPLES / "own_encoder.py"))["main"]
    main(query, str(tmp_path / "run"), str(tmp_path / "out/part"), "--runner=FnApiRunner")
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["video_id"] for row in rows) == [f"jump_0{n}.avi" for n in range(3)]
    assert [sum(row["directions"]) for row in rows] == pytest.approx([1] * 3)


def test_time_in_action(clips, detector, tmp_path):
    main = runpy.run_path(str(EXAMPLES / "time_in_action.py"))["main"]
    main.__globals__["MIN_SCORE"] = 0  # this detector has barely been trained
    out, run = tmp_path / "seconds.csv", tmp_path / "run"
    main(clips / "videos/jump", detector, run, str(out), "--runner=FnApiRunner")
    spans = "SELECT label, max(time_seconds) - min(time_seconds) AS span FROM tubes"
    sql = f"SELECT label, sum(span) FROM ({spans} GROUP BY video_id, tube_id, label) GROUP BY label"
    expected = dict(zip(*motionbeam.query(run, sql).to_pydict().values(), strict=True))
    found = {row["label"]: float(row["seconds"]) for row in csv.DictReader(out.open())}
    assert found and found == pytest.approx(expected, abs=0.01)
