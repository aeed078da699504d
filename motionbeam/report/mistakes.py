"""A confident mistake, and the frames that show it."""

from dataclasses import dataclass

MAX_MISTAKES = 6
CLIP_SECONDS, CLIP_FPS, CLIP_SHORT_SIDE, CLIP_CRF = 3, 15, 240, 30


@dataclass(frozen=True)
class FalseTube:
    file: str  # its name, in the `tubes` table
    label: str
    first: int
    last: int
    score: float


@dataclass(frozen=True)
class Mistake:
    video_id: str
    verdict: str
    detail: str
    tube: FalseTube | None = None

    def frames(self, own: range, fps: float) -> range:
        """A few seconds of the video's `own` frames: the tube's middle, or else near the start."""
        length = max(1, round(CLIP_SECONDS * fps))
        if self.tube:
            own = range(self.tube.first, self.tube.last + 1)
        spare = max(0, len(own) - length) // 2
        start = spare if self.tube else min(spare, length)
        return own[start : start + length : max(1, round(fps / CLIP_FPS))]
