"""Read a video to its end, to count its frames and find their times, since headers err.

A file's packets tell these. It is decoded only if they may not be one to a frame.
"""

import itertools
import math
from dataclasses import replace
from typing import Any, cast

import av
import numpy as np

from motionbeam.schemas.clock import ASSUMED_FPS, Clock
from motionbeam.schemas.records import Damage, Faults, Inspection, Landmark
from motionbeam.video.decoding import VideoReader
from motionbeam.video.file_decoder import FileDecoder
from motionbeam.video.image_decoder import FULL_RANGE, ImageDecoder
from motionbeam.video.images import FolderImages
from motionbeam.video.packets import EMPTY_BYTES, WHOLE_SHARE, Packets

LANDMARK_SPACING = 100  # frames, at least
MAX_LEADING_FRAMES = 8  # a clean cut at a key frame may leave a few that depend on earlier ones
_SHORT_FRAMES = 300  # so short a file can do without landmarks


def inspect_video(uri: str, decode_all: bool = False, last: int | None = None) -> Inspection:
    """Raises VideoError only if nothing can be read. A file is read little further than `last`.

    With `decode_all`, it also finds the damage that otherwise shows only during the work.
    """
    with VideoReader(uri) as reader:
        if isinstance(decoder := reader.decoder, ImageDecoder):
            return _inspect_images(decoder)
        return _inspect_file(decoder, decode_all, None if last is None else last + _SHORT_FRAMES)


def _inspect_images(decoder: ImageDecoder) -> Inspection:
    names, faults, damage = decoder.images.names, Faults(), None
    for number, image in enumerate(decoder.images.open_all(range(len(names)))):
        if not image:
            faults.add(number, is_lost=True)
    if (first := faults.first) is not None:
        cause = f"{names[first]} is damaged" if names[first] else f"frame {first} has no file"
        if others := len(faults.lost) - 1:
            cause += f", and {others:,} more are damaged or missing"
        damage = Damage.at(first, len(names) - len(faults.lost), len(names), cause)
    losses = tuple(faults.breaks), tuple(faults.lost), damage
    found = Inspection(decoder.info, len(names), (), (), *losses, has_own_rate=False)
    if not isinstance(decoder.images, FolderImages):
        return replace(found, departures=("pages",))
    return replace(found, is_folder=True, departures=("levels",) * (decoder.levels != FULL_RANGE))


def _inspect_file(decoder: FileDecoder, decode_all: bool, limit: int | None) -> Inspection:
    container, info, codec = decoder.container, decoder.info, decoder.container.stream.codec_context
    # A bare stream has no times, but its codec may state a rate.
    lacks_times = cast(Any, container.input.format.flags) & av.format.Flags.no_timestamps.value
    is_bare = bool(lacks_times) or container.format.endswith(("mjpeg", "_pipe"))
    stated_fps = float(codec.framerate or 0) if is_bare else info.fps
    starts_regularly, packets = decoder.starts_regularly(), Packets.read(container, limit)
    rows = packets.rows
    has_pts, stamps = not np.isnan(rows["pts"]).any(), rows["pts"]
    shown = np.flatnonzero(rows["is_shown"])  # the number of each frame's packet
    shown = shown[np.argsort(stamps[shown])] if has_pts else shown
    is_ordered = has_pts or not codec.has_b_frames
    is_regular = starts_regularly and packets.are_regular(codec.name)
    if decode_all or not is_regular or not (is_ordered or len(rows) <= _SHORT_FRAMES):
        decoder.restart()
        shown, is_ordered = np.array([*itertools.islice(iter(decoder.advance, None), limit)]), True
    if not has_pts:  # a frame then has the time of the packet on which the decoder gives it
        stamps = np.append(rows["dts"], [math.nan] * codec.reorder_depth)[codec.reorder_depth :]
    stamps = stamps[shown if has_pts else np.sort(shown)] * float(container.stream.time_base or 0)
    clock = Clock.from_stamps(stamps[: 0 if is_bare else None], stated_fps or ASSUMED_FPS)
    total = info.num_frames_from_header
    if clock.fps != info.fps and total != len(rows):  # it is a length, counted at the wrong rate
        total = round(total * clock.fps / (info.fps or clock.fps))
    breaks, damage = _damage(packets, shown, stamps, decoder.faults, total)
    departures = {
        "stream": container.stream is not container.input.streams.video[0],
        "orientation": decoder.is_oddly_turned(),
        "rate": clock.fps != info.fps,
    }
    return Inspection(
        replace(info, fps=clock.fps, num_frames_from_header=total),
        len(shown),
        _landmarks(rows, shown) if is_ordered else (),
        clock.times,
        breaks,
        tuple(decoder.faults.lost),
        damage,
        has_own_rate=bool(stated_fps) or not is_bare,
        departures=tuple(name for name, is_so in departures.items() if is_so),
    )


def _damage(
    packets: Packets, shown: np.ndarray, stamps: np.ndarray, faults: Faults, total: int
) -> tuple[tuple[int, ...], Damage | None]:
    """The breaks and the damage of a file whose header claims `total` frames."""
    first, count, cause, gaps = faults.first, len(shown), "", np.diff(stamps)
    holes = (np.flatnonzero(gaps > 1.5 * np.median(gaps)) + 1).tolist() if len(gaps) else []
    # A transport stream's packets are also marked as corrupt where two healthy ones were joined.
    has_hole = packets.has_hole or bool(holes and packets.rows["is_corrupt"][:-1].any())
    breaks = sorted({*faults.breaks, *(holes if has_hole else ())})
    leading = packets.rows["is_shown"][: shown[0]].sum()
    first = min(breaks + [first] * (first is not None), default=None)
    if packets.is_cut:
        first, cause = count if first is None else first, "the file is cut short"
    elif has_hole:
        first = first or 0
    elif first is None and leading > max(MAX_LEADING_FRAMES, (1 - WHOLE_SHARE) * count):
        first, cause = 0, "the file starts with frames that cannot be decoded"
    # Only where packets are missing does the header know better how many frames there were.
    whole = max(total, count) if cause or has_hole else count
    damage = None if first is None else Damage.at(first, count - len(faults.lost), whole, cause)
    return tuple(breaks), damage


def _landmarks(rows: np.ndarray, shown: np.ndarray) -> tuple[Landmark, ...]:
    found: list[Landmark] = []
    can_start = rows["is_key"] & (rows["pos"] > 0) & (rows["size"] >= EMPTY_BYTES)
    for frame in np.flatnonzero(can_start[shown]).tolist():
        if frame >= (found[-1].frame if found else 0) + LANDMARK_SPACING:
            pts, dts, position, size, *_ = rows[number := int(shown[frame])].item()
            stamp = next((int(time) for time in (pts, dts) if not math.isnan(time)), None)
            found.append(Landmark(frame, number, stamp, int(position), int(size)))
    return tuple(found)
