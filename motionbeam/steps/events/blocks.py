"""Recordings are read a block of bins at a time, so that memory does not depend on their length."""

import bisect
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from motionbeam.events.bins import SUMS_SHAPE, Bins, motion_features
from motionbeam.schemas.events import Bout
from motionbeam.schemas.tables import to_matrix
from motionbeam.steps.events.binning import BinnedVideo
from motionbeam.store import parquet
from motionbeam.vectors import unit

if TYPE_CHECKING:
    from motionbeam.events.model import Features

BLOCK_BINS = 1500
MARGIN_BINS = 100  # on each side, for the networks' context and for bouts that cross the edge
_LOOKS_SCALE = 3  # at which embeddings vary nearly as much as motion does
_COUNT_SCALE = 0.1  # which gives the logarithm of a count about the range of the other features


class Block(NamedTuple):
    video: BinnedVideo
    region: str | None
    own: range  # of the video's bins

    @property
    def read(self) -> range:
        """Its own bins with their margins."""
        start, stop = self.own.start - MARGIN_BINS, self.own.stop + MARGIN_BINS
        return range(max(0, start), min(self.video.num_bins, stop))

    @property
    def frames(self) -> range:
        """Those of the bins that are read."""
        return range(*map(self.video.first_frame_of, (self.read.start, self.read.stop)))

    def read_views(self) -> list["Features"]:
        """Motion as it is, and centred. Any appearance as it is, and centred beside motion."""
        from motionbeam.events.model import Features  # here, as it loads Numba

        bins = self._read_bins()
        counts = _COUNT_SCALE * np.log1p(bins.totals[:, :1])
        views = [Features(motion_features(bins, flag), counts, flag) for flag in (False, True)]
        if self.video.settings.appearance.model:
            looks = self._read_looks()
            both = np.hstack([views[1].wide, _LOOKS_SCALE * looks])
            views += [Features(looks, counts[:, :0], False), Features(both, counts, True)]
        return views

    def labels(self, bouts: Sequence[Bout], classes: Sequence[str]) -> np.ndarray:
        """(own bins, classes): whether a bout covers the bin's middle. A shorter one gets a bin."""
        labels = np.zeros((len(self.own), len(classes)), bool)
        ends = (
            self.video.bins_at(np.reshape([bout[:2] for bout in bouts], (-1, 2))) - self.own.start
        )
        for row in np.flatnonzero((ends[:, 1] > 0) & (ends[:, 0] < len(self.own))).tolist():
            start, stop = np.floor(ends[row] + 0.5).astype(int)
            if start == stop:
                stop = (start := math.floor(ends[row].mean())) + 1
            labels[max(0, start) : max(0, stop), classes.index(bouts[row].label)] = True
        return labels

    def _read_bins(self) -> Bins:
        read, starts = self.read, [segment.start for segment in self.video.segments]
        first, last = (bisect.bisect(starts, end) for end in (self.frames.start, self.frames.stop))
        # A segment holds the tracks that end in it, whose middles may lie in the one before.
        urls = self.video.bins[self.region][1][max(0, first - 2) : last + 1]
        sizes = 3, math.prod(SUMS_SHAPE)
        bins = Bins(*(np.zeros((len(read), size), np.float32) for size in sizes))
        for rows in parquet.read_row_groups(urls, ["bin", *Bins._fields]):
            places = rows["bin"].to_numpy() - read.start
            is_inside = (places >= 0) & (places < len(read))
            for name, array in bins._asdict().items():
                array[places[is_inside]] += to_matrix(rows[name])[is_inside]
        return bins

    def _read_looks(self) -> np.ndarray:
        """The embeddings' directions, interpolated at each bin's middle."""
        embeddings, read = self.video.source.embeddings, self.read
        assert embeddings
        first, last = (
            bisect.bisect(embeddings.starts, end) for end in (self.frames.start, self.frames.stop)
        )
        tables = map(parquet.read_table, embeddings.files[max(0, first - 2) : last + 1])
        is_own = pc.field("region") == self.region if self.region else pc.scalar(True)
        rows = pa.concat_tables(table.filter(is_own) for table in tables)
        ends = np.array([rows["start_frame"].to_numpy(), rows["end_frame"].to_numpy() + 1])
        middles, directions = self.video.bins_at(ends).mean(0), unit(to_matrix(rows["embedding"]))
        earlier, share = np.divmod(np.interp(np.add(read, 0.5), middles, range(len(middles))), 1)
        before, after = (directions.take(earlier.astype(int) + n, 0, mode="clip") for n in (0, 1))
        return np.asarray(before + share[:, None].astype(np.float32) * (after - before))


def blocks_of(video: BinnedVideo, bins: range) -> Iterator[Block]:
    """Blocks of equal length that cover these bins, in each region."""
    count = math.ceil(len(bins) / BLOCK_BINS)
    cuts = np.linspace(bins.start, bins.stop, count + 1).round().astype(int).tolist()
    return (Block(video, region, range(*ends)) for region in video.bins for ends in pairwise(cuts))
