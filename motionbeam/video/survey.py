"""Read a video to its end, to learn what no header is trusted for: its frames and its health."""

import contextlib
import math
import re

import numpy as np
from numpy.typing import NDArray

from motionbeam.schemas.records import Damage, Landmark, Survey, VideoInfo
from motionbeam.video import containers, ffmpeg_log
from motionbeam.video.file_decoder import FileDecoder
from motionbeam.video.folder_decoder import FolderDecoder
from motionbeam.video.storage import is_frame_folder

LANDMARK_SPACING = 100  # frames
WHOLE_SHARE = 0.95  # of a header's length, which is often an estimate
MAX_LEADING_FRAMES = 8  # a clean cut at a key frame may leave a few that depend on earlier ones

# Healthy files draw errors from FFmpeg too, as at the start of a clip that was cut without
# re-encoding. These are the messages that only lost or altered bytes bring about.
_CUT = re.compile(rb"partial file|File ended prematurely")
_DAMAGED = re.compile(
    rb"concealing |error while decoding MB|Invalid NAL unit size|header damaged|No JPEG data"
    rb"|^overread %d|^error (dc|count)|LZW decode failed|CRC mismatch %X|Error parsing OBU"
    rb"|invalid as first byte of an EBML|exceeds containing master|Packet mismatch"
)
_SUSPECT = re.compile(rb"Packet corrupt")  # also said where two transport streams were joined


def survey_video(uri: str, spacing: int = LANDMARK_SPACING, last: int | None = None) -> Survey:
    """Raises VideoError only if nothing can be read. A file is read no further than `last`."""
    return _survey_folder(uri) if is_frame_folder(uri) else _survey_file(uri, spacing, last)


def _survey_folder(uri: str) -> Survey:
    decoder = FolderDecoder(uri)
    lost, count, damage = decoder.lost_frames(), decoder.info.num_frames_from_header, None
    if lost:
        first = min(lost)
        cause = f"{lost[first]} is damaged" if lost[first] else f"frame {first} has no file"
        others = f", and {len(lost) - 1:,} more are damaged or missing" * (len(lost) > 1)
        damage = Damage(first, f"{cause}{others}: {_share(count - len(lost), count)}")
    breaks = sorted(lost.keys() ^ {number + 1 for number in lost})
    return Survey(decoder.info, count, (), (), tuple(breaks), tuple(lost), damage, is_folder=True)


def _survey_file(uri: str, spacing: int, last: int | None) -> Survey:
    times: list[float] = []
    landmarks, breaks, latest = [], [], -math.inf
    heard = _Complaints(times)
    with ffmpeg_log.listening(heard.add), contextlib.closing(FileDecoder(uri)) as decoder:
        heard.is_open = True
        while (has_room := last is None or len(times) <= last) and decoder.advance():
            number, now = len(times), decoder.milliseconds
            if number and number % spacing == 0 and now > latest:  # or its time is not its own
                landmarks.append(Landmark(number, now, decoder.checksum()))
            if decoder.follows_loss:
                breaks.append(number)
            latest = max(latest, now)
            times.append(now)
    info, count = decoder.info, len(times)
    seconds = _starts(np.array(times) / 1000, info.fps)
    # Dropped frames and a variable rate lower the count, but the video still ends on time.
    reached = max(count, seconds[-1] * info.fps)
    is_short = has_room and reached + 1 < info.num_frames_from_header
    is_cut = has_room and (heard.is_cut or _has_lost_its_end(decoder, reached))
    is_damaged = heard.is_damaged or (heard.is_suspect and (heard.has_errors or is_short))
    damage = None
    if is_cut or is_damaged or breaks:
        steps = np.diff(seconds)
        breaks += (np.flatnonzero(steps[:-1] > 1.5 * np.median(steps)) + 1).tolist()
        first = min([*breaks, *heard.frames], default=count if is_cut or is_short else 0)
        damage = _describe(first, count, info, is_cut)
    elif (
        times[0] / 1000 * info.fps > max(MAX_LEADING_FRAMES, (1 - WHOLE_SHARE) * count) and is_short
    ):
        share = _share(count, info.num_frames_from_header)
        damage = Damage(0, f"the file starts with frames that cannot be decoded: {share}")
    is_even = np.abs(seconds * info.fps - np.arange(count + 1))[:-1].max() <= 0.5 or not info.fps
    return Survey(
        info,
        count,
        tuple(landmarks),
        () if is_even else tuple(seconds.round(6).tolist()),
        tuple(sorted(set(breaks))),
        damage=damage,
    )


class _Complaints:
    """What FFmpeg's messages amount to."""

    def __init__(self, decoded: list[float]) -> None:
        self._decoded = decoded
        self.is_open = self.is_cut = self.is_damaged = self.is_suspect = self.has_errors = False
        self.frames: list[int] = []  # at which damage was met; opening reads ahead, so gives none

    def add(self, level: int, message: bytes) -> None:
        self.has_errors |= level <= ffmpeg_log.ERROR
        self.is_cut |= bool(_CUT.search(message))
        self.is_suspect |= bool(_SUSPECT.search(message))
        if _DAMAGED.search(message):
            self.is_damaged = True
            if self.is_open and not self.frames:
                self.frames.append(len(self._decoded))


def _has_lost_its_end(decoder: FileDecoder, reached: float) -> bool:
    """Whether a file that gave `reached` frames' time was cut, though FFmpeg did not say so."""
    start, claimed = decoder.start, decoder.info.num_frames_from_header
    if decoder.lacks_bytes is not None:  # those of an index at the end cost no frame
        return decoder.lacks_bytes and not 0 < claimed <= reached + 0.5
    # FFmpeg notices a cut in these, whose headers may count longer sound or frames edited out.
    if ffmpeg_log.IS_AUDIBLE and containers.is_mp4_or_matroska(start):
        return False
    if containers.states_no_length(start):
        return False
    return reached + 2 < WHOLE_SHARE * claimed


def _starts(stamps: NDArray[np.float64], fps: float) -> NDArray[np.float64]:
    """When each frame is shown, in seconds from the first, and then when the last one ends."""
    steps = stamps[1:] - np.maximum.accumulate(stamps[:-1])
    # A stamp can be absent, or start again where two streams were joined.
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 1 / (fps or 1)
    return np.cumsum([0, *np.where(steps > 0, steps, usual), usual])


def _describe(first: int, count: int, info: VideoInfo, is_cut: bool) -> Damage:
    cause = "the file is cut short" if is_cut else f"the file is damaged from about frame {first}"
    share = _share(count, info.num_frames_from_header)
    is_all = not is_cut and count >= info.num_frames_from_header
    return Damage(first, f"{cause}: {share}{', some of them spoilt' * is_all}")


def _share(count: int, total: int) -> str:
    if count < total:
        return f"only {count:,} of {total:,} frames could be read"
    return f"{count:,} frames were read"
