"""What the RGB and flow streams take from a frame."""

from dataclasses import dataclass

from motionbeam.schemas.detector_settings import Padding, Stream

FLOW_STACK = 5  # flow images a frame
STILL = 128  # the byte of a flow component of 0
CHANNELS: dict[Stream, int] = {"rgb": 3, "flow": 2 * FLOW_STACK}  # of bytes: BGR, and (u, v) × 5


@dataclass(frozen=True)
class InputFormat:
    """A frame becomes (size, size, channels) bytes, with one stream's channels after another's."""

    size: int
    streams: tuple[Stream, ...] = ("rgb",)
    padding: Padding = (0, 0)

    @property
    def channels(self) -> int:
        return sum(CHANNELS[stream] for stream in self.streams)

    @property
    def lookahead(self) -> int:
        """How many later frames a frame's input depends on."""
        return FLOW_STACK if "flow" in self.streams else 0
