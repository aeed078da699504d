"""Write BGR frames as MP4 or GIF, one frame at a time."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import av
import av.filter
import numpy as np

MAX_GIF_FPS = 25  # a GIF's delays are whole hundredths of a second, and browsers slow short ones
_TICK = Fraction(1, 90_000)
_BT601 = 6  # FFmpeg's name for its own default conversion from RGB; untagged, players guess


def write_mp4(
    path: str, frames: Iterable[np.ndarray], fps: float, crf: int = 20, times: Sequence[float] = ()
) -> None:
    """H.264 as every browser plays it. An odd side is made even by repeating its last pixels.

    `times` holds each frame's start in seconds, if the rate varies.
    """
    with av.open(path, "w", format="mp4", options={"movflags": "+faststart"}) as movie:
        stream = movie.add_stream(
            "libx264",
            Fraction(fps).limit_denominator(1001),
            {"crf": str(crf), "preset": "veryfast"},
        )
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.thread_count = "yuv420p", _BT601, 1
        if times:
            codec.time_base = _TICK
            # With frames stored out of order, a long pause can confuse the movie's length.
            codec.max_b_frames = 0
        for number, frame in enumerate(frames):
            height, width = frame.shape[:2]
            even = np.pad(frame, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
            if not number:
                codec.height, codec.width = even.shape[:2]
            picture = av.VideoFrame.from_ndarray(even, "bgr24")
            if times:
                picture.pts, picture.time_base = round((times[number] - times[0]) / _TICK), _TICK
            movie.mux(stream.encode(picture))
        movie.mux(stream.encode(None))


def write_gif(
    path: str, frames: Iterable[np.ndarray], fps: float, times: Sequence[float] = ()
) -> None:
    """A looping GIF with one palette, which takes two passes over a temporary MP4."""
    with tempfile.TemporaryDirectory() as folder, av.open(path, "w", format="gif") as gif:
        write_mp4(movie := f"{folder}/frames.mp4", frames, fps, times=times)
        rate = min(Fraction(fps).limit_denominator(1001), Fraction(MAX_GIF_FPS))
        [palette] = _filtered(movie, "palettegen", "")
        stream = gif.add_stream("gif", rate)
        codec, shown = stream.codec_context, -1
        for frame in _filtered(movie, "paletteuse", "dither=none:diff_mode=rectangle", palette):
            if shown < 0:
                codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "pal8"
            if (slot := int((frame.time or 0) * rate + 1e-3)) > shown:
                frame.pts, frame.time_base, shown = slot, 1 / rate, slot
                gif.mux(stream.encode(frame))
        gif.mux(stream.encode(None))


def _filtered(
    movie: str, name: str, options: str, *stills: av.VideoFrame
) -> Iterator[av.VideoFrame]:
    """A movie's frames through an FFmpeg filter, whose further inputs are one frame each."""
    with av.open(movie) as container:
        stream, graph = container.streams.video[0], av.filter.Graph()
        sources = [graph.add_buffer(stream)] + [
            graph.add_buffer(None, one.width, one.height, one.format, time_base=stream.time_base)
            for one in stills
        ]
        node, sink = graph.add(name, options), graph.add("buffersink")
        for position, source in enumerate(sources):
            source.link_to(node, 0, position)
        node.link_to(sink)
        graph.configure()
        for source, still in zip(sources[1:], stills, strict=True):
            source.push(still)
            source.push(None)
        for frame in itertools.chain(container.decode(stream), [None]):
            sources[0].push(frame)
            try:
                while True:
                    yield graph.vpull()
            except (BlockingIOError, EOFError):  # it needs another frame, or has ended
                continue
