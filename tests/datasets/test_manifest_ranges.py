import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionbeam.datasets.detector_splits import list_sides
from motionbeam.datasets.listing import read_listing
from motionbeam.datasets.splits import manifest_splits
from motionbeam.schemas.errors import UsageError


@pytest.fixture
def read(write):
    """The listing of a manifest whose rows, parted by slashes, are all about one file."""

    def read_rows(header, rows):
        write("a.avi")
        lines = [f"a.avi,{row}" for row in rows.split(" / ")]
        return read_listing(write("m.csv", "\n".join([f"path,{header}", *lines])))

    return read_rows


@pytest.mark.parametrize(
    ("header", "row", "suffix"),
    [
        ("start_seconds,duration", "2,1", "#2s-3s"),
        ("start_time,Length (s)", "0.1,0.2", "#0.1s-0.3s"),
        ("offset,duration", "1.5,2", "#1.5s-3.5s"),
        ("onset,offset", "1.5,3", "#1.5s-3s"),
        ("from,to", "2.0,3.0", "#2s-3s"),
        ("in,out", "00:01:02.5,1:10", "#62.5s-70s"),
        ("start,end", '"0:00:01,5",0:00:03', "#1.5s-3s"),
        ("Begin Time - ss.msec,End Time - ss.msec,Duration - ss.msec", "2,3,1", "#2s-3s"),
        ("Begin Time - hh:mm:ss.ms,Begin Time - msec", "00:00:02.000,2000", "#2s-"),
        ("startMs,endMs", "1500,3000", "#1.5s-3s"),
        ("start_us,end_us", "12000000,14000000", "#12s-14s"),
        ("start_ns,end_ns", "1500000000,3000000000", "#1.5s-3s"),
        ("start (min),stop (min)", "1,1.5", "#60s-90s"),
        ("start_frame,num_frames", "50,25", "#50-74"),
        ("Frame On,Frame Off", "50,74", "#50-74"),
        ("start_seconds,end_seconds,duration", "2,3,600", "#2s-3s"),
        ("end_seconds,duration", "3,600", "#0s-3s"),
    ],
)
def test_a_clear_range_is_used_and_named(read, header, row, suffix):
    listing = read(header, row)
    assert [video.video_id for video in listing.videos] == [f"a.avi{suffix}"]
    assert listing.notes[0].startswith("Ranges were read from the manifest's ")


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("onset,offset", "2,4", "onset '2' cannot be used, as its unit could be frames or seconds"),
        ("start_frame,duration", "50,2", "duration '2' cannot be used"),
        ("end_seconds,duration", "3,1", "look like a range"),
        ("start_seconds,end_seconds", "#N/A,3", "start_seconds '#N/A' is a spreadsheet's error"),
        ("first_frame,last_frame", "0,#VALUE!", "is a spreadsheet's error"),
        ("in,out", "00:00:01:12,00:00:02:00", "cannot be used"),
        ("anfang,ende", "1.5,3", "line 2: anfang '1.5' and ende look like a range"),
        ("début,label,fin", "10,walk,30", "début '10' and fin look like a range"),
        ("开始,时长", "00:01:02,2", "look like a range"),
        ("t0,t1", "1,3", "look like a range"),
        ("trial_start,size,trial_end", "1,9,3", "look like a range"),
        ("start (hh:mm),end (hh:mm)", "0:01,0:02", "look like a range"),
        ("id,beginn,dauer", "x,5,2 / y,9,2", "look like a range"),
        ("id,alku", "x,5 / y,9", "line 3: alku '9' differs between the rows"),
        ("segment", "1.5-3", "a range in one cell"),
        ("zeit", "00:01-00:05", "a range in one cell"),
    ],
)
def test_an_unclear_range_is_refused(read, header, rows, message):
    with pytest.raises(UsageError, match=message):
        read(header, rows)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("duration,fps,height,width", "6.5,25,240,320"),
        ("frames,duration", "150,6"),
        ("seconds,nb_frames", "6,150"),
        ("age,weight", "12,31.5"),
        ("session,fish", "1,4"),
        ("from,to", "Paris,Rome"),
        ("start_date,end_date", "2024-01-05,2024-01-06"),
        ("lights_on,lights_off", "07:00:00,19:00:00"),
        ("note_start,note_end", "00:01,00:03"),
        ("split,role", "1,train / 2,test"),
        ("left,right", "3,5"),
    ],
)
def test_other_columns_are_only_notes(read, header, rows):
    listing = read(header, rows)
    assert ([video.video_id for video in listing.videos], listing.notes) == (["a.avi"], [])


@pytest.fixture
def read_clips(write, write_clip):
    """The listing of a manifest with a real video of this many seconds for each row."""

    def read_rows(header, rows, seconds):
        cells = enumerate(rows.split(" / "))
        lines = [f"{write_clip(f'{n}.mp4', 10 * seconds)},{row}" for n, row in cells]
        return read_listing(write("m.csv", "\n".join([f"path,{header}", *lines])))

    return read_rows


@pytest.mark.parametrize("seconds", [2, 30])
@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("trial_onset,duration", "10.5,3 / 20,4"),
        ("position,duration", "10.5,3 / 20,4"),
        ("inicio,duracion", "10.5,3 / 20,4"),
        ("ss,t", "10.5,3 / 20,4"),
        ("start (h),end (h)", "0.01,0.02 / 0.5,0.6"),
        ("window", "10-30 / 20-40"),
        ("sf,ef", "10,30 / 20,40"),
        ("recording_start,recording_end", "1.5,3 / 2,4"),
        ("session_start,session_end", "1.5,3 / 2,4"),
        ("trial_start_us,trial_end_us", "1500000,3000000 / 12000000,14000000"),
        ("timestamps", '"[1.5, 3.0]" / "[2.0, 4.0]"'),
        ("times", '"[[1.5, 3.0], [5, 6]]" / "[[2.0, 4.0]]"'),
    ],
)
def test_names_that_suggest_a_range_are_refused_for_any_video(read_clips, header, rows, seconds):
    with pytest.raises(UsageError, match=r"a range.*cannot be used"):
        read_clips(header, rows, seconds)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("alku,loppu", "4.5,6 / 7,9"),
        ("alku,kesto", "10.5,3 / 20,4"),
        ("alku,duration", "35,5 / 40,5"),
        ("alku,loppu", "0:04,0:06 / 0:07,0:09"),
        ("actions", "c092 11.9 21.2 / c001 4.0 9.5"),
    ],
)
def test_times_under_unknown_names_are_refused_if_they_fit(read_clips, header, rows):
    with pytest.raises(UsageError, match=r"a range.*cannot be used"):
        read_clips(header, rows, 30)
    assert read_clips(header, rows, 2).notes == []


@pytest.mark.parametrize("seconds", [3, 30])
@pytest.mark.parametrize(
    ("header", "rows", "fitting"),
    [
        ("bmi,hr", "22,80 / 25,85", [30]),
        ("valence,arousal", "0.2,0.5 / 0.1,0.7", [3, 30]),
        ("genotype,passage", "1,3 / 2,5", [3, 30]),
        ("updrs,moca", "12,26 / 10,28", [3, 30]),
        ("exposure_ms,gain", "10,2 / 20,4", [30]),
        ("time,observer", "10:30,2 / 11:15,3", []),
        ("session_start,session_end", "10:30,11:15 / 12:00,12:45", []),
        ("observer,time", "2,10:30 / 3,11:15", []),
        ("bmi,duration", "22,{0} / 25,{0}", []),
        ("clip,duration", "1,{0} / 2,{0}", []),
    ],
)
def test_measurements_are_let_through_and_named_if_they_fit(
    read_clips, header, rows, fitting, seconds
):
    listing = read_clips(header, rows.format(seconds), seconds)
    assert [video.video_id[-5:] for video in listing.videos] == ["0.mp4", "1.mp4"]
    said = f"so whole files were used: {header.replace(',', ', ')}."
    assert [said in note for note in listing.notes] == [True] * (seconds in fitting)


def test_parquets_own_times(write):
    columns = {"start": [datetime.time(0, 1, 2)], "duration": [datetime.timedelta(seconds=1.5)]}
    pq.write_table(pa.table({"path": [write("a.avi")], **columns}), manifest := write("m.parquet"))
    assert read_listing(manifest).videos[0].seconds == (62, 63.5)


@pytest.mark.parametrize(
    "header",
    ["x1,y1,x2,y2", "xmin,ymin,xmax,ymax", "Left,Top,Right,Bottom", "roi_x1,roi_y1,roi_x2,roi_y2"],
)
def test_each_crop_of_a_file_is_a_sample(read, header):
    listing = read(f"{header},role", "0,0,48,64,train / 48,0,95.6,64,test")
    assert {video.video_id: video.crop for video in listing.videos} == {
        "a.avi@0_0_48_64": (0, 0, 48, 64),
        "a.avi@48_0_96_64": (48, 0, 96, 64),
    }
    assert listing.notes[0].startswith("Crops were read")
    assert len(manifest_splits(listing.videos)) == 1


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("x1,y1,x2,y2", "0.1,0.2,0.5,0.9", "fraction of the frame"),
        ("x1,y1,x2,y2", "50,0,40,64", "is not more than x1"),
        ("x1,y1,x2,y2", "0,0,40,", "give all four corners"),
        ("x,y,w,h", "0,0,40,40", "look like a rectangle"),
        ("x_start,y_start,x_end,y_end", "0,0,48,40", "look like a rectangle"),
        ("From X,From Y,To X,To Y", "0,0,48,40", "look like a rectangle"),
        ("bbox_left,bbox_top,bbox_w,bbox_h", "0,0,48,40", "look like a rectangle"),
        ("crop", "0 0 40 40", "cannot be used"),
        ("x1,y1,x2,y2,role", "0,0,48,64,train / 40,0,96,64,test", "in both test"),
    ],
)
def test_an_unclear_crop_is_refused(read, header, rows, message):
    with pytest.raises(UsageError, match=message):
        manifest_splits(read(header, rows).videos)


def test_the_detector_refuses_a_crop_that_it_would_not_apply(read, tmp_path):
    read("x1,y1,x2,y2", "0,0,48,64")
    with pytest.raises(UsageError, match="works on whole frames"):
        list_sides(tmp_path / "m.csv", None, "test")
