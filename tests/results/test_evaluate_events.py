import pytest

import motionbeam


def test_folders_with_a_line_for_each_frame(write, tmp_path):
    write("truth/a.txt", "background\n" * 4 + "cut\n" * 4 + "background\n" * 2)
    write("truth/b.txt", "mix\n" * 10)
    write("found/a.txt", "background\n" * 5 + "Cut\n" * 4 + "background\n")
    figures = motionbeam.evaluate_events(tmp_path / "truth", tmp_path / "found")
    assert (figures["frame_accuracy"], figures["edit"]) == (40, 50)
    assert figures["segment_f1"]["0.5"] == pytest.approx(200 / 3)
    assert "counted as missed: 1" in figures["warnings"][0]


def test_seconds_are_compared_with_frames_only_by_the_videos_clock(write, write_clip):
    truth = write("truth.csv", "video_id,label,start_seconds,end_seconds\nv.mp4,cut,1,2")
    found = write("found.csv", "video_id,label,start_frame,end_frame\nv.mp4,cut,10,24")
    assert motionbeam.evaluate_events(truth, truth)["frame_accuracy"] == 100
    with pytest.raises(motionbeam.UsageError, match="give --videos"):
        motionbeam.evaluate_events(truth, found)
    figures = motionbeam.evaluate_events(truth, found, videos=write_clip("v.mp4", 50))
    assert (figures["frame_accuracy"], figures["event_map"]) == (90, 100)
