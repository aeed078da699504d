"""Make the files that people really have."""

import functools
from fractions import Fraction

import av
import cv2
import numpy as np

from motionbeam.datasets.synthetic import draw_clip
from motionbeam.video.decoding import VideoReader

LOSSLESS = {"codec": "libx264rgb", "pixels": "bgr24", "qp": "0", "preset": "ultrafast"}


@functools.cache
def moving(count=30):
    """(count, 120, 160, 3) BGR frames of a figure in motion. Copy them before changing them."""
    return np.array([frame for frame, _ in draw_clip("cartwheel", count, np.random.default_rng(0))])


def encode(
    path, frames, codec="libx264", pixels="yuv420p", times=None, turn=0, aspect=None, **options
):
    """`times` is in milliseconds. A player turns the frames anticlockwise by `turn` degrees.

    It then flips them as `flips` says, from left to right and from top to bottom.
    """
    flips, rate = options.pop("flips", ()), options.pop("rate", 25)
    with av.open(str(path), "w", options=options.pop("container", {})) as file:
        if codec == "libx264":
            options = {"preset": "veryfast", "g": "10"} | options
        stream = file.add_stream(codec, rate, options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pixels, 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if turn or flips:
            stream.set_display_rotation(turn, *flips)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            frame.pts = number if times is None else times[number]
            frame.time_base = Fraction(1, rate if times is None else 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def with_sound(path, video_codec, sound_codec, delay=0):
    """30 frames that start `delay` frames into four seconds of silence. `path` may be a file."""
    with av.open(path, "w") as file:
        video = file.add_stream(video_codec, 25, width=160, height=120)
        audio = file.add_stream(sound_codec, 32000, layout="mono")
        for number, image in enumerate(moving(), delay):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = number
            file.mux(video.encode(frame))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 128000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 32000, 0
        file.mux([*video.encode(), *audio.encode(silence), *audio.encode()])
    return path


def copy_stream(source, target):
    """As `ffmpeg -i source -c copy target` does."""
    with av.open(str(source)) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    return target


class Pipe:
    """A file that its writer cannot go back in."""

    def __init__(self, path):
        self.name, self.write = str(path), path.open("wb", buffering=0).write


def packets(path):
    """The offset and size in bytes of each frame's data."""
    with av.open(str(path)) as file:
        found = file.demux(file.streams.best("video"))
        return [(packet.pos, packet.size) for packet in found if packet.size]


def overwrite(path, offset, content):
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(content)
    return path


def cut_short(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


def write_frames(folder, frames, name="{:05}.png", numbers=None):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(1, len(frames) + 1), frames, strict=True):
        file = folder / name.format(number)
        file.write_bytes(cv2.imencode(file.suffix, frame)[1])
    return folder


def read(path, *frame_range):
    with VideoReader(str(path)) as reader:
        return np.array(list(reader.frames(*frame_range)))


def difference(frames, expected):
    """The mean difference in grey levels, in the frame where it is greatest."""
    assert frames.shape == expected.shape
    return np.abs(frames.astype(int) - expected).mean(axis=(1, 2, 3)).max()


def set_frame_count(avi, count):
    """Change what both of an AVI file's headers claim."""
    content = avi.read_bytes()
    for offset in (content.index(b"avih") + 24, content.index(b"strh") + 40):
        overwrite(avi, offset, count.to_bytes(4, "little"))
    return avi
