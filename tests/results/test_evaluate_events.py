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


def test_background_at_the_end_counts_and_both_logs_count_frames_alike(write):
    truth, found = write("a.txt", "0.0 1.0 x\n1.0 100.0 background"), write("b.txt", "0.0 2.0 x")
    assert motionbeam.evaluate_events(truth, found)["frame_accuracy"] == 99
    truth, found = write("a.txt", "0 9 x\n10 19 y"), write("b.txt", "10 19 y")
    assert motionbeam.evaluate_events(truth, found)["frame_accuracy"] == 50


def test_ranges_of_a_file_are_scored_apart(write, write_clip):
    write_clip("v.mp4", 50)
    videos = write("list.csv", "path,first_frame,last_frame\nv.mp4,0,9\nv.mp4,20,29")
    truth = write("truth.csv", "video_id,label,start_frame,end_frame\nv.mp4,cut,5,24")
    found = write("found.csv", "video_id,label,start_frame,end_frame\nv.mp4#20-29,cut,20,24")
    figures = motionbeam.evaluate_events(truth, found, videos=videos)
    assert (figures["frame_accuracy"], figures["num_true_bouts"]) == (75, 2)
