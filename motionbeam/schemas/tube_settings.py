"""Settings for turning micro-tubes into action tubes."""

from dataclasses import dataclass

from motionbeam.schemas.validation import Section, opt_in, setting


@dataclass(frozen=True)
class LinkingSettings(Section):
    """Online linking and temporal trimming."""

    # Least IoU of a path's last box with the first box of the micro-tube that continues it.
    link_iou: float = setting(0.1, 0, 1)
    # A path ends after this many missed steps in a row, or sooner if they cover max_gap_frames.
    max_misses: int = setting(3, 1, 10**9)
    max_gap_frames: int = setting(30, 1, 10**9)
    # A detector gives faint scores to some parts of a static scene for as long as it watches them.
    # So a path ends once it has scored below weak_score for max_weak_frames, and of a video's tubes
    # that score below weak_score only the best max_weak_tubes are kept. A score of 0 lifts both.
    weak_score: float = setting(0.1, 0, 1)
    max_weak_frames: int = setting(300, 1, 10**9)
    max_weak_tubes: int = setting(20, 0, 10**9)
    # Without trimming, a stretch longer than max_gap_frames that scores below this share of the
    # path's peak becomes a tube of its own. 0 keeps paths whole.
    faint_ratio: float = setting(0.2, 0, 1)
    # What trimming pays, in summed frame scores, for each change between action and background.
    trim_penalty: float = setting(3.0, 0)
    # Trimming favours action where a score is above this share of its path's peak. null takes the
    # model's own, from validation; a model without one favours action above a score of 0.5.
    trim_ratio: float | None = opt_in(None, 0.01, 1)
    # A tube's score is the mean of this many of its best frame scores.
    best_frames: int = setting(40, 1, 10**9)
    # Tubes that are shorter, or score less, are dropped. In a video of fewer than min_frames, a
    # tube must span the whole video.
    min_frames: int = setting(10, 1, 10**9)
    min_score: float = setting(0.01, 0, 1)
