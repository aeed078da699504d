import av
import numpy as np
import pytest

from motionbeam.datasets.sources import make_source
from motionbeam.schemas.clock import Clock
from motionbeam.schemas.records import Inspection, Video
from motionbeam.video.file_decoder import FileDecoder
from motionbeam.video.inspection import inspect_video
from tests.video.clips import (
    Pipe,
    copy_stream,
    cut_short,
    difference,
    encode,
    moving,
    overwrite,
    packets,
    read,
    set_frame_count,
    with_sound,
)

INDEX_FIRST = {"container": {"movflags": "faststart"}}
KINDS = {
    "h264.mp4": INDEX_FIRST,
    "h264.mkv": {},
    "vp9.webm": {"codec": "libvpx-vp9", "deadline": "realtime", "g": "10"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "spark.flv": {"codec": "flv"},
}
UNEVEN = [*range(0, 300, 20), *range(300, 1800, 100)]  # milliseconds


@pytest.fixture(params=KINDS)
def clip(request, tmp_path):
    return encode(tmp_path / request.param, moving(60), **KINDS[request.param])


def inspect(path, **options):
    return inspect_video(str(path), **options)


def test_a_whole_file_has_no_damage_and_is_not_decoded(clip, monkeypatch):
    monkeypatch.delattr(FileDecoder, "advance")
    found = inspect(clip)
    assert found == Inspection(found.info, 60)


@pytest.mark.parametrize("is_inside_a_frame", [True, False])
def test_a_cut_is_found_wherever_it_falls(clip, is_inside_a_frame):
    start, size = packets(clip)[30]
    between = start - 8 * (clip.suffix == ".avi")  # before the frame's own header
    found = inspect(cut_short(clip, start + size // 2 if is_inside_a_frame else between))
    assert found.num_frames == len(read(clip)) and found.num_frames in (30, 31)
    assert found.damage.reason == (
        f"the file is cut short: only {found.num_frames} of 60 frames could be read"
    )
    assert 26 <= found.damage.frame <= 31
    assert Inspection.from_json(found.to_json()) == found


def test_reading_goes_on_past_a_hole(clip):
    whole, places = read(clip), packets(clip)
    overwrite(clip, places[22][0], bytes(places[26][0] - places[22][0]))
    found = inspect(clip, decode_all=True)
    assert 45 <= (num_read := found.num_frames - len(found.repeated)) < 60
    assert "damaged from" in found.damage.reason
    assert f"only {num_read} of 60" in found.damage.reason
    assert 18 <= found.damage.frame <= 23 and found.breaks
    assert difference(read(clip)[-10:], whole[-10:]) == 0


def test_damage_that_the_decoder_hides_is_found(tmp_path):
    clip = encode(tmp_path / "a.mp4", moving(60))
    start, size = packets(clip)[30]
    overwrite(clip, start + size // 2, np.random.default_rng(0).bytes(200))
    found = inspect(clip, decode_all=True)
    assert found.num_frames == 60 and found.damage.reason.endswith("some of them spoilt")
    ranges = [Video("a", "", last_frame=last) for last in (20, 40, None)]
    assert [bool(make_source(one, "", found).damage) for one in ranges] == [False, True, True]


@pytest.mark.parametrize("is_edited_out", [True, False])
def test_a_clip_cut_without_re_encoding_must_start_with_a_key_frame(tmp_path, is_edited_out):
    source = encode(tmp_path / "a.mp4", moving(60), g="30", bf="0", sc_threshold="0")
    with av.open(str(source)) as old, av.open(str(tmp_path / "b.mp4"), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in list(old.demux())[0 if is_edited_out else 10 : 60]:
            packet.pts = packet.dts = packet.pts - 10 * packet.duration
            packet.stream = stream
            new.mux(packet)
    found = inspect(tmp_path / "b.mp4")
    if is_edited_out:
        assert (found.info.num_frames_from_header, found.num_frames, found.damage) == (60, 50, None)
    else:
        assert found.damage.reason.endswith("decoded: only 30 of 50 frames could be read")


def test_damage_is_not_printed(tmp_path, capfd):
    clip = encode(tmp_path / "a.mkv", moving())
    assert inspect(cut_short(clip, packets(clip)[15][0])).damage
    read(clip)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("claimed", [0, 7, 3000])
def test_a_wrong_count_in_the_header_is_no_damage(tmp_path, claimed):
    found = inspect(set_frame_count(encode(tmp_path / "a.avi", moving(), "mpeg4"), claimed))
    assert (found.info.num_frames_from_header, found.num_frames) == (claimed, 30)
    assert found.damage is None


@pytest.mark.parametrize("delay", [0, 25])
@pytest.mark.parametrize(
    "name, codecs",
    [
        *((f"a.{kind}", ("mpeg2video", "mp2")) for kind in ("mkv", "wmv", "ts", "m2ts", "mpg")),
        ("a.flv", ("flv", "aac")),
        ("a.avi", ("mpeg4", "mp2")),
        ("a.ogv", ("libvpx", "flac")),
        ("a.rm", ("rv20", "ac3")),
    ],
)
def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path, name, codecs, delay):
    found = inspect(with_sound(tmp_path / name, *codecs, delay))
    assert (found.num_frames, found.info.fps, found.damage) == (30, 25, None)


def test_a_cut_ogg_file_is_found(tmp_path):
    clip = encode(tmp_path / "a.ogv", moving(60), "libvpx", deadline="realtime")
    assert "cut short" in inspect(cut_short(clip, clip.stat().st_size * 2 // 3)).damage.reason


def test_an_avi_file_written_to_a_pipe_is_no_damage(tmp_path):
    with_sound(Pipe(tmp_path / "a.avi"), "mpeg4", "mp2")
    found = inspect(tmp_path / "a.avi")
    assert (found.num_frames, found.info.fps, found.damage) == (30, 25, None)


@pytest.mark.parametrize("name, codec", [("a.webm", "libvpx"), ("a.wmv", "wmv2")])
def test_jittered_milliseconds_give_the_frames_own_rate(tmp_path, name, codec):
    times = (np.arange(60) * 33.3 + np.random.default_rng(0).uniform(0, 9, 60)).astype(int)
    found = inspect(encode(tmp_path / name, moving(60), codec, times=times.tolist(), rate=1000))
    assert found.info.fps == pytest.approx(30, abs=0.3)
    assert (found.num_frames, found.damage) == (60, None)


def test_h264_copied_into_avi_keeps_its_rate(tmp_path):
    found = inspect(copy_stream(encode(tmp_path / "a.ts", moving(), rate=30), tmp_path / "a.avi"))
    assert (found.num_frames, found.info.fps, found.times, found.damage) == (30, 30, (), None)


@pytest.mark.parametrize("name, codec", [("a.h264", "libx264"), ("a.hevc", "libx265")])
def test_a_bare_stream_has_the_rate_that_its_codec_states(tmp_path, name, codec):
    found = inspect(encode(tmp_path / name, moving(), codec, rate=60))
    assert (found.num_frames, found.info.fps, found.has_own_rate) == (30, 60, True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_only_a_turn_that_the_stream_itself_notes_changes_the_keys(tmp_path, name):
    assert not inspect(encode(tmp_path / name, moving(), turn=90)).departures
    plain = encode(tmp_path / "plain.mp4", moving())
    with av.open(plain) as old, av.open(tmp_path / name, "w") as new:
        stream = new.add_stream_from_template(source := old.streams.video[0])
        noting = av.BitStreamFilterContext(
            "h264_metadata=display_orientation=insert:rotate=180", source, stream
        )
        for packet in (one for given in old.demux() for one in noting.filter(given)):
            packet.stream = stream
            new.mux(packet)
    assert inspect(tmp_path / name).departures == ("orientation",)


def test_a_manifests_rate_serves_only_a_file_that_has_none(tmp_path):
    video = Video("a", "", columns={"fps": "10"}, seconds=(1, 2))
    bare, timed = (
        make_source(video, "", inspect(encode(tmp_path / name, moving(), "mjpeg", "yuvj420p")))
        for name in ("a.mjpeg", "a.avi")
    )
    assert (bare.info.fps, bare.video.first_frame, bare.video.last_frame) == (10, 10, 19)
    assert (timed.info.fps, timed.video.first_frame) == (25, 25)


def test_a_cut_wmv_file_is_known_by_its_size(tmp_path):
    clip = encode(tmp_path / "a.wmv", moving(60), "wmv2")
    assert "cut short" in inspect(cut_short(clip, packets(clip)[30][0])).damage.reason


def test_joined_transport_streams_are_no_damage(tmp_path):
    clip = encode(tmp_path / "a.ts", moving())
    clip.write_bytes(clip.read_bytes() * 2)
    found = inspect(clip)
    assert (found.num_frames, found.times, found.damage) == (60, (), None)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_gives_the_players_times(tmp_path, name):
    found = inspect(encode(tmp_path / name, moving(), times=UNEVEN))
    assert found.damage is None
    np.testing.assert_allclose(found.times[:-1], np.array(UNEVEN) / 1000, atol=1e-6)
    ranges = [Video("a", "", seconds=span) for span in [(0, 0.3), (0.3, 1.0), (1.0, None)]]
    videos = [make_source(video, "", found).video for video in ranges]
    assert [(one.first_frame, one.last_frame) for one in videos] == [(0, 14), (15, 21), (22, None)]


def test_real_files_have_ffmpegs_frames_and_times(shared_data):
    for path in sorted((shared_data / "awkward-videos").glob("*/*")):
        with av.open(path) as file:
            frames = [(one.time, one.rotation) for one in file.decode(file.streams.best("video"))]
            codec = file.streams.best("video").codec_context
            stored = codec.width, codec.height
        found, (times, turns) = inspect(path), zip(*frames, strict=True)
        ours = Clock(found.info.fps, found.times).seconds(np.arange(found.num_frames))
        assert ours == pytest.approx(np.sort(times) - min(times), abs=0.51 / found.info.fps), path
        assert (found.info.width, found.info.height) == stored[:: -1 if turns[0] % 180 else 1]


def test_real_files_are_whole(shared_data):
    paths = sorted((shared_data / "awkward-videos").glob("*/*"))
    assert len(paths) == 26
    assert {path.name: inspect(path).damage for path in paths} == {
        path.name: None for path in paths
    }
    dropping = inspect(shared_data / "ucf10/videos/Basketball/v_Basketball_g16_c01.avi")
    assert (dropping.num_frames, dropping.info.num_frames_from_header) == (108, 120)
    assert dropping.damage is None and dropping.times[-1] == pytest.approx(120 / 29.97, abs=1e-3)
