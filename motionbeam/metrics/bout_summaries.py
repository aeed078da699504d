"""Sum up the `bouts` table by class, by group and by recording."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import pyarrow as pa

from motionbeam.schemas.tables import BOUT_STATISTICS

TITLES = dict(zip(BOUT_STATISTICS, ("Bouts", "Total, s", "Mean, s", "Latency, s"), strict=True))

Row = dict[str, Any]


def summarise_bouts(bouts: pa.Table) -> dict[str, list[Row]]:
    """Rows like the table's own, each with a `name`, by what they are of.

    A latency is the mean over the recordings that have the class. If any recording has a truth,
    classes and groups count only those that do, so that found and true can be compared.
    """
    rows = bouts.to_pylist()
    compared = [row for row in rows if row["true_num_bouts"] is not None] or rows
    summaries = {
        "class": _sums([row | {"name": ""} for row in compared]),
        "group": _sums([row | {"name": row["group"]} for row in compared if row["group"]]),
        "recording": [row | {"name": recording_name(row)} for row in rows],
    }
    return {kind: own for kind, own in summaries.items() if own}


def recording_name(row: Row) -> str:
    return ", ".join(filter(None, (row["video_id"], row["region"])))


def _sums(rows: Sequence[Row]) -> list[Row]:
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["name"], row["label"]].append(row)
    return [
        {"name": name, "label": label} | _sum(own, "") | _sum(own, "true_")
        for (name, label), own in sorted(by_name.items())
    ]


def _sum(rows: Sequence[Row], prefix: str) -> Row:
    counts, totals, _, latencies = (
        [row[prefix + name] for row in rows if row[prefix + name] is not None]
        for name in BOUT_STATISTICS
    )
    values = [sum(counts), sum(totals)] if counts else [None, None]
    values += [sum(totals) / sum(counts), fmean(latencies)] if latencies else [None, None]
    return {prefix + name: value for name, value in zip(BOUT_STATISTICS, values, strict=True)}
