"""One measurement, and how it is printed."""

from dataclasses import dataclass

HEADER = (
    "| Work | Input | Seconds | Beside | Seconds | Ratio | Peak MB | × floor | |\n"
    "|---|---|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Row:
    work: str
    input: str
    seconds: float
    peak_megabytes: float
    peer: str = ""
    peer_seconds: float | None = None
    floor_seconds: float | None = None
    remark: str = ""

    def __str__(self) -> str:
        peer, floor = self.peer_seconds, self.floor_seconds
        cells = [
            self.work,
            self.input,
            f"{self.seconds:.3g}",
            self.peer,
            f"{peer:.3g}" if peer else "",
            f"{peer / self.seconds:.2f}×" if peer else "",
            f"{self.peak_megabytes:.0f}",
            f"{self.seconds / floor:.1f}" if floor else "",
            self.remark,
        ]
        return f"| {' | '.join(cells)} |"
