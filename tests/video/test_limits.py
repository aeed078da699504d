"""Files that claim huge frames, or that name other files."""

import shutil
import struct
import subprocess
import sys
import zlib

import av
import pytest

from motionbeam import VideoError
from tests.services.web import serving_folder
from tests.video.clips import encode, moving, overwrite, read, write_frames

# It may take 400 MB more than it has when it starts to read. One 20,000-pixel square takes 1.2 GB.
CAPPED = """
import resource, sys
from motionbeam import VideoError
from motionbeam.video.inspection import inspect_video
with open("/proc/self/statm") as usage:
    limit = int(usage.read().split()[0]) * resource.getpagesize() + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for path in sys.argv[1:]:
    try:
        print(inspect_video(path).num_frames)
    except VideoError as error:
        print(error)
"""

POSERS = {
    "concat.avi": "ffconcat version 1.0\nfile '{}'\n",
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{}\n#EXT-X-ENDLIST\n",
    "list.mp4": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\n{}\n#EXT-X-ENDLIST\n",
    "dash.mp4": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet mimeType="video/mp4"><Representation id="1"><BaseURL>{}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_huge_frames_are_refused_within_a_memory_cap(tmp_path):
    png = write_frames(tmp_path / "png", moving()[:3], "{}.png") / "3.png"
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png.read_bytes()[24:29]
    overwrite(png, 12, header + struct.pack(">I", zlib.crc32(header)))
    jpeg = write_frames(tmp_path / "jpeg", moving()[:3], "{}.jpg") / "1.jpg"
    overwrite(jpeg, jpeg.read_bytes().index(b"\xff\xc0") + 5, struct.pack(">HH", 20_000, 20_000))
    gif = encode(tmp_path / "a.gif", moving()[:2], "gif", "rgb8")
    overwrite(gif, 6, struct.pack("<HH", 16_000, 16_000))
    (raw := tmp_path / "a.y4m").write_text("YUV4MPEG2 W16000 H16000 F25:1 C444\nFRAME\nabc")
    posing = shutil.copy(png, tmp_path / "png.mp4")
    paths = png.parent, jpeg.parent, gif, raw, posing, encode(tmp_path / "fine.mp4", moving())
    output = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True, timeout=60)
    limit = "; the limit is the area of 8192×8192"
    unknown = "its frames cannot be decoded: their size is unknown, or over 8192×8192 in area"
    assert output.splitlines() == [
        f"3.png is 20000×20000{limit}",
        f"1.jpg is 20000×20000{limit}",
        unknown,
        f"frames are 16000×16000{limit}",
        unknown,
        "30",
    ]


@pytest.mark.parametrize("name", POSERS)
def test_a_playlist_opens_no_file_and_no_url(tmp_path, monkeypatch, name):
    private = encode(tmp_path / "private.ts", moving())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving_folder(tmp_path) as server:
        for target in (private.name, private, f"{server.url}/{private.name}"):
            (tmp_path / name).write_text(POSERS[name].format(target))
            with pytest.raises(VideoError, match="not a video"):
                read(tmp_path / name)
        assert not server.requests
        if name == "concat.avi":  # what FFmpeg does if it may
            av.open(name, options={"protocol_whitelist": "file,http,tcp", "safe": "0"}).close()
            assert server.requests
