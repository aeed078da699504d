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
    event: tuple[int, int, str | None] | None = None  # its start, stop and region

    def frames(self, own: range, fps: float) -> range:
        """A few seconds of the video's `own` frames: round a tube or event, or near the start."""
        length = max(1, round(CLIP_SECONDS * fps))
        if self.event:
            own = own[max(0, (self.event[0] + self.event[1] - length) // 2 - own.start) :][:length]
        if self.tube:
            own = range(self.tube.first, self.tube.last + 1)
        spare = max(0, len(own) - length) // 2
        start = spare if self.tube else min(spare, length)
        return own[start : start + length : max(1, round(fps / CLIP_FPS))]
