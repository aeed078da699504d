import json
from dataclasses import replace

import pytest

from motionbeam import UsageError
from motionbeam.annotations.events.elan import elan_document
from motionbeam.annotations.events.reading import with_events
from motionbeam.annotations.regions import with_regions
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.events import Region, bouts_of
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import EventSettings

TRUTH = [(20, 50, "groom"), (70, 80, "rear")]  # in frames, at 10 a second
FRAMES = [next((label for a, b, label in TRUTH if a <= n < b), "") for n in range(100)]
TABULAR = "Time,Media file path,Subject,Behavior,Status\n" + "".join(
    f"{frame / 10 + 3},C:\\lab\\day 1\\cage.mp4,adult,{label},{status}\n"
    for *ends, label in TRUTH
    for frame, status in zip(ends, ("START", "STOP"), strict=True)
)
EAF = """<ANNOTATION_DOCUMENT><HEADER>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///F:/a%20b/cage.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="1000"/>
</HEADER><TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="4000"/>
<TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="6000"/><TIME_SLOT TIME_SLOT_ID="d" TIME_VALUE="7000"/>
</TIME_ORDER>
<TIER TIER_ID="notes"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a"
TIME_SLOT_REF2="b"><ANNOTATION_VALUE>dim</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="acts"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="2" ANNOTATION_REF="1">
<ANNOTATION_VALUE>groom</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
<TIER TIER_ID="rear"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="3" TIME_SLOT_REF1="c"
TIME_SLOT_REF2="d"><ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>"""
SAME = {
    "frames.csv": "video_id,label,start_frame,end_frame\ncage.mp4,groom,20,49\ncage,rear,70,79",
    "own.csv": "Study 4\n\nFile;Behaviour;Onset;Offset\ncage.mp4;groom;00:00:02,0;00:00:05\n"
    "cage.mp4;rear;0:07;0:08\n",
    "length.tsv": "action\tstart (ms)\tduration_ms\ngroom\t2000\t3000\nrear\t7000\t1000\n",
    "pieces.csv": "label,start_seconds,end_seconds\nGroom ,2,3\ngroom,3,4\ngroom,3.5,5\n"
    "Background,5,7\nrear,7,8\n",
    "cage_labels.txt": "21 50 groom \r\n71 80 rear\r\n",
    "from_zero.txt": "start end label\n0 19 background\n20 49 groom\n70 79 rear\n",
    "audacity.txt": "2.000000\t5.000000\tgroom\n7.000000\t8.000000\trear\n",
    "lines.txt": "\n".join(label or "background" for label in FRAMES),
    "results": "### Frame level recognition: ###\n" + " ".join(x or "background" for x in FRAMES),
    "column.csv": "label\n" + "\n".join(FRAMES),
    "rows.csv": "frame,behavior\n" + "".join(f"{n},{x}\n" for n, x in enumerate(FRAMES, 1)),
    "sparse.csv": "frame,label\n" + "".join(f"{n},{x}\n" for n, x in enumerate(FRAMES) if x),
    "flags.csv": ",background,groom,rear\n"
    + "".join(f"{n},{+(not x)},{+(x == 'groom')},{+(x == 'rear')}\n" for n, x in enumerate(FRAMES)),
    "sampled.csv": "time,groom,rear\n"
    + "".join(f"{n / 10},{+(x == 'groom')},{+(x == 'rear')}\n" for n, x in enumerate(FRAMES)),
    "blanks.csv": "groom,rear\n0,0\n"
    + "".join(f"{'1' * (x == 'groom')},{2.0 * (x == 'rear')}\n" for x in FRAMES[1:]),
    "onsets.csv": "Time,Duration,Event,Behavior name,Confidence\n2,3,1,groom,high\n7,1,2,rear,low",
    "scored.txt": "2.0 5.0 groom 0.9\n7.0 8.0 rear 0.25",
    "boris.csv": "Observation id,1,,,\n,,,,\nTime offset (s),3.0,,,\n" + TABULAR,
    "elan.eaf": EAF,
}


@pytest.fixture
def read(write, write_clip):
    video = Video("cage.mp4", write_clip("cage.mp4", 100))

    def read_log(name, text, videos=(video,), **settings):
        return with_events(videos, write(f"logs/{name}", text), EventSettings(**settings))

    read_log.video = video
    return read_log


def bouts(video, fps=10):
    return [bout[:3] for bout in bouts_of(video.events, Clock(fps), range(10**6))]


@pytest.mark.parametrize("name", SAME)
def test_each_format_gives_the_same_bouts(read, name):
    [video], _ = read(name, SAME[name], tiers=("Acts", "rear"))
    assert bouts(video) == TRUTH


HEADER = "video_id,label,start_frame,end_frame,group\n"
REFUSED = [
    ("a.csv", "label,start,end\ngroom,20,50", "could be in frames or seconds"),
    ("a.txt", "2 5 groom\n7 8 rear", "could be frames or seconds"),
    ("a.txt", "2.0 5.0 groom\nthen it rears", "line 2: 'then it rears' is not"),
    ("a.txt", "groom\nrear\n", "labels for 2 frames, but cage.mp4 has 100"),
    ("a.csv", HEADER + "cage.mp4,groom,20,,", "line 2: label 'groom' lacks its start or its end"),
    ("a.csv", HEADER + "cage.mp4,,20,30,", "line 2: label is blank"),
    ("a.csv", HEADER + "cage.mp4,groom,30,20,", "end_frame '20' is before start_frame"),
    ("a.csv", HEADER + "cage.mp4,a,1,2,x\n,a,3,4,x", "line 3: video_id is blank"),
    ("a.csv", HEADER + "cage.mp4,a,1,2,x\ncage.mp4,a,3,4,y", "line 3: group 'y' differs"),
    ("a.csv", HEADER + "other.mp4,groom,20,30,", "names 'other.mp4', and none of the videos"),
    ("a.csv", "label,region,start_frame,end_frame\ngroom,A1,1,2", "give --regions"),
    ("a.csv", "time,label\n1.5,peck\n4,peck", "no ends"),
    ("a.csv", ",background,groom\n0,1,0\n1,0,1\n2,-1,-1", "line 4: background '-1' is not 0 or 1"),
    ("a.csv", TABULAR.rpartition("11.0")[0], "the START of 'rear' at 10 s has no partner"),
    ("a.eaf", EAF, "3 tiers.*notes, acts, rear"),
    ("a.eaf", "<!DOCTYPE a [<!ENTITY b 'c'>]>" + EAF, "DOCTYPE"),
    ("a.boris", "[]", "not a BORIS project"),
    ("a.csv", "behavior,t0,t1\ngroom,2.5,5", "numbers in t0, t1, but no start"),
    ("a.csv", "time,behavior\n1,peck\n2,peck\n3.2,peck\n4.1,peck", "not evenly spaced"),
    ("a.csv", "frame,behavior\n0,rest\n10,walk\n90,rest", "are not evenly"),
    ("a.txt", "groom 2.0 5.0", "put the label last"),
    ("a.csv", HEADER + "/x/cage.mp4,a,1,2,\n/y/cage.mp4,b,1,2,", "could both be"),
    ("a.txt", "\n", "is empty"),
    ("a.xlsx", "", "save it as .csv"),
]


@pytest.mark.parametrize(("name", "text", "message"), REFUSED, ids=[one[2] for one in REFUSED])
def test_an_unclear_log_is_refused_with_its_cause(read, name, text, message):
    with pytest.raises(UsageError, match=message):
        read(name, text)


def test_a_recording_with_no_event_differs_from_one_with_no_log(read):
    videos = [replace(read.video, video_id=name) for name in ("a.mp4", "b.mp4", "c.mp4")]
    text = HEADER + "a.mp4,peck,3,4,x\nb.mp4,,,,y\nd.mp4,peck,1,2,z"
    (a, b, c), notes = read("log.csv", text, videos)
    assert (len(a.events), b.events, c.events) == (1, (), None)
    assert (a.columns["group"], b.columns["group"]) == ("x", "y") and "'d.mp4'" in notes[0]


def test_the_log_of_a_namesake_in_another_folder_is_not_used(read):
    text = "VideoID,label,start_frame,end_frame\nday1/cam.mp4,groom,1,2\nday2/cam.mp4,rear,1,2"
    [video], notes = read("log.csv", text, [Video("cam.mp4", "/none/day2/cam.mp4")])
    assert bouts(video) == [(1, 3, "rear")] and "day1/cam.mp4" in notes[0]


def test_choosing_tiers_keeps_exported_events_and_refuses_a_misspelt_one(read):
    row = {"region": None, "label": "1", "start_seconds": 2.0, "end_seconds": 5.0}
    exported = elan_document(read.video.uri, [row], "2000-01-01T00:00:00Z")
    assert bouts(read("a.eaf", exported, tiers=("acts",))[0][0]) == [(20, 50, "1")]
    with pytest.raises(UsageError, match="has 'raer', but those"):
        read("a.eaf", EAF, tiers=("acts", "raer"))


def test_logs_in_a_folder_go_to_their_videos_and_never_two_to_one(write, tmp_path):
    videos = [Video(name, f"/none/{name}") for name in ("a/m1.avi", "b/m1.avi", "m10_left.avi")]
    for number, name in enumerate(("a/m1.txt", "b/m1.txt", "m10.txt"), 1):
        write(f"logs/{name}", f"0.0 {number}.0 walk")
    found, _ = with_events(videos, str(tmp_path / "logs"), EventSettings())
    assert [video.events[0].seconds[1] for video in found] == [1, 2, 3]
    write("logs/m10_left_labels.txt", "0.5 1.0 walk")
    with pytest.raises(UsageError, match=r"'walk' in m10_left\.avi is logged twice"):
        with_events(videos, str(tmp_path / "logs"), EventSettings())


def test_boris_times_run_on_from_file_to_file_and_subjects_can_be_regions(read):
    header = "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,"
    header += "Behavior type,Start (s),Stop (s),Media file name\n"
    start = "1,player #1:/x/a.mp4;/x/b.mp4|player #2:/x/side.mp4,0,10.0;10.0|20.0"
    text = (
        header + f"{start},Left,walk,STATE,8,12,/x/a.mp4\n{start},right,peck,POINT,15,15,/x/b.mp4"
    )
    videos = [Video(name, f"/none/{name}") for name in ("a.mp4", "b.mp4")]
    (a, b), notes = read("log.csv", text, videos)
    assert (bouts(a), bouts(b)) == ([(80, 100, "walk")], [(0, 20, "walk"), (48, 53, "peck")])
    assert "no duration" in notes[0] and "Several subjects" in notes[1]
    assert bouts(read("log.csv", text, videos, subjects=("left",))[0][1]) == [(0, 20, "walk")]
    regions = Region("left", (0, 0, 50, 50)), Region("right", (50, 0, 100, 50))
    (_, b), _ = read("log.csv", text, [replace(video, regions=regions) for video in videos])
    assert {(event.label, event.region) for event in b.events} == {
        ("walk", "left"),
        ("peck", "right"),
    }


def test_a_boris_project_pairs_its_marks(read):
    marks = [[end / 10, "", label, "", ""] for *ends, label in TRUTH for end in ends]
    project = {
        "behaviors_conf": {x: {"code": x, "type": "State event"} for x in ("groom", "rear")},
        "observations": {"1": {"type": "MEDIA", "file": {"1": ["/x/cage.mp4"]}, "events": marks}},
    }
    assert bouts(read("a.boris", json.dumps(project))[0][0]) == TRUTH


REAL = {
    "boris-tabular.csv": ("e3v813a-20210610T122758-123309_reencode.avi", (), (2350, 5525)),
    "boris-tabular-overlapping.csv": (
        "e3v813a-20210610T120637-121213_reencode.avi",
        (),
        (17075, 22100),
    ),
    "elan.eaf": ("16.01.17_Example GAps coding2_Play_KU_CLB_R1.mp4", ("Activity_type",), None),
    "elan-export.txt": (
        "09.01.17_Example GApS coding1_Sex_KZ_KLN_R1.mp4",
        ("ID-1_Gaze_orientation_R1",),
        (160, 1480),
    ),
    "Knot_Tying_B001.txt": ("Knot_Tying_B001_capture1.avi", (), (44, 85)),
}


@pytest.mark.parametrize("name", REAL)
def test_real_exports(shared_data, name):
    video_id, tiers, first = REAL[name]
    videos = [Video(video_id, f"/none/{video_id}"), Video("other.avi", "/none/other.avi")]
    path = str(shared_data / "event-logs" / name)
    (video, other), _ = with_events(videos, path, EventSettings(tiers=tiers))
    found = bouts(video, 1000)
    assert other.events is None and found[0][:2] == first if first else found[0][2] == "Chase_Play"


def test_an_older_boris_export_of_two_files_needs_one_of_their_lengths(shared_data, write_clip):
    names = "video_test_25fps_180s.mp4", "video_test_25fps_360s.mp4"
    path = str(shared_data / "event-logs/boris-aggregated.tsv")
    videos = [Video(name, f"/none/{name}") for name in names]
    with pytest.raises(UsageError, match="give those videos too"):
        with_events(videos, path, EventSettings())
    videos[0] = Video(names[0], write_clip(names[0], 1800))
    (first, second), _ = with_events(videos, path, EventSettings())
    assert (bouts(first, 1000)[0], bouts(second, 1000)[0]) == (
        (1800, 8125, "s"),
        (47765, 73490, "s"),
    )


def test_regions_serve_all_recordings_or_one(write):
    videos = [Video(name, f"/none/{name}") for name in ("a.mp4", "b.mp4")]
    text = "Well;x1;y1;x2;y2;video_id\nA1;0;0;40;40;\nA2;40;0;80;40;\nA1;5;5;45;45;b"
    a, b = with_regions(videos, write("wells.csv", text), 32)
    assert (len(a.regions), b.regions) == (2, (("A1", (5, 5, 45, 45)),))
    for row, message in {"a1;0;40;40;80;": "earlier region", "B;0;0;9;40;": "under 32"}.items():
        with pytest.raises(UsageError, match=f"line 5.*{message}"):
            with_regions(videos, write("wells.csv", f"{text}\n{row}"), 32)
