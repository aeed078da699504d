import csv
import json
import zipfile

import pytest
from typer.testing import CliRunner

import motionbeam
from motionbeam.annotations.reading import read_tubes, truth_of
from motionbeam.cli.main import app
from motionbeam.schemas.records import Video

HEADER = "video_id,tube_id,label,frame,x1,y1,x2,y2,score\n"


def write_tubes(path, *names, frames=range(10)):
    path.write_text(HEADER + "".join(f"{n},0,run,{f},0,0,9,9,1\n" for n in names for f in frames))
    return path


def test_a_table_scores_as_the_reference_does(shared_data, tmp_path):
    data = json.loads((shared_data / "reference-output/tube-evaluation.json").read_text())
    for name in ("ground_truth", "detections"):
        with (tmp_path / f"{name}.csv").open("w") as file:
            file.write(HEADER)
            csv.writer(file, lineterminator="\n").writerows(
                [
                    tube["video"],
                    number,
                    data["classes"][tube["label"]],
                    frame,
                    *box,
                    tube.get("score", 1),
                ]
                for number, tube in enumerate(data[name])
                for frame, box in enumerate(tube["boxes"], tube["start_frame"] - 1)
            )
    figures = motionbeam.evaluate_tubes(tmp_path / "ground_truth.csv", tmp_path / "detections.csv")
    assert figures["false_alarm_videos"] == ["v029"]
    expected = data["expected"]["voc_envelope"]["video_map"]
    for threshold in ("0.2", "0.5", "0.75"):
        assert figures["video_map"][threshold] == pytest.approx(expected[threshold], abs=1e-3)


def test_a_test_list_chooses_the_videos_of_a_table_in_an_archive(tmp_path):
    truth = write_tubes(tmp_path / "truth.csv", "a", "b")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(write_tubes(tmp_path / "found.csv", "b", "c"), "found.csv")
    found = f"zip://found.csv::{tmp_path}/all.zip"
    figures = motionbeam.evaluate_tubes(truth, found)
    assert (figures["missed_videos"], figures["false_alarm_videos"]) == (["a"], ["c"])
    (tmp_path / "testlist01.txt").write_text("b.avi 1\nother.avi 2\n")
    figures = motionbeam.evaluate_tubes(truth, found, splits=tmp_path)
    assert (figures["num_videos"], figures["frame_map"], figures["missed_videos"]) == (1, 100, [])


def test_the_trimmed_setting_forgives_only_the_extent(tmp_path):
    truth = write_tubes(tmp_path / "truth.csv", "a", frames=[40, 45, 50])
    found = write_tubes(tmp_path / "found.csv", "a", frames=range(100))
    command = ["evaluate-tubes", "--json", "--truth", str(truth), "--tubes", str(found)]
    printed = [CliRunner().invoke(app, command + more).stdout for more in ([], ["--trimmed"])]
    assert [json.loads(text)["video_map"]["0.2"] for text in printed] == [0, 100]


def test_ranges_take_their_part_of_the_files_rows(tmp_path):
    tubes = read_tubes(str(write_tubes(tmp_path / "truth.csv", "day", frames=[0, 10, 20])))
    videos = [Video(f"day.avi#{a}-{b}", "", (), a, b) for a, b in [(11, 15), (30, 40), (5, 15)]]

    def spans(**options):
        table = truth_of(tubes, videos, **options).select(["frame", "start_frame", "end_frame"])
        return [tuple(row.values()) for row in table.to_pylist()]

    assert spans() == [(None,) * 3, (None,) * 3, (10, 5, 15)]
    assert spans(keep_gaps=True) == [(0, 11, 15), (None,) * 3, (10, 5, 15)]


def test_failing_storage_is_explained(tmp_path, monkeypatch):
    def fail(url):
        raise ConnectionResetError("the store hung up")

    monkeypatch.setattr("motionbeam.store.files.exists", fail)
    monkeypatch.setattr("motionbeam.store.files.read_json", fail)
    with pytest.raises(motionbeam.MotionbeamError, match="hung up"):
        motionbeam.evaluate_tubes("truth.csv", tmp_path)
    with pytest.raises(motionbeam.MotionbeamError, match="hung up"):
        motionbeam.detect(tmp_path, tmp_path / "run", model=tmp_path)
