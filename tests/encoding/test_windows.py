import numpy as np
import pytest

from motionbeam.encoding.codebooks import CODEBOOKS
from motionbeam.encoding.layout import sliding_windows
from motionbeam.encoding.windows import WindowEncoder
from motionbeam.schemas.settings import EncodingSettings

GRIDS = [(1, 1, 1), (1, 3, 1), (2, 2, 2), (1, 1, 3)]
RANDOM = np.random.default_rng(0)
# Nothing happens from frame 40 to 80.
TIMES = np.sort(RANDOM.choice(np.r_[0:40, 80:100], 900)) + 0.5
PLACES = RANDOM.uniform(0, 1, (900, 2)).astype(np.float32)
DESCRIPTORS = RANDOM.normal(size=(900, 6)).astype(np.float32)


def fit(method):
    return CODEBOOKS[method].fit(DESCRIPTORS, EncodingSettings(num_components=4, num_words=9), 0)


def encode(codebook, windows, batches):
    encoder, results = WindowEncoder({"hog": codebook}, GRIDS, windows), []
    for rows in np.array_split(np.arange(900), batches):
        results += encoder.add(TIMES[rows], PLACES[rows], {"hog": DESCRIPTORS[rows]})
    return [*results, *encoder.finish()]


def from_scratch(codebook, start, stop):
    """Each cell's descriptors picked out and tallied afresh."""
    where = np.column_stack([PLACES, (TIMES - start) / (stop - start)])
    parts = []
    for grid in GRIDS:
        cells = np.floor(where * grid)
        tallies = [
            codebook.tally(DESCRIPTORS[(cells == cell[::-1]).all(1)])
            for cell in np.ndindex(grid[::-1])
        ]
        parts.append(codebook.encode(np.array(tallies)))
    return np.concatenate(parts)


@pytest.mark.parametrize("method", ["fisher", "bag"])
@pytest.mark.parametrize("length, step, batches", [(100, 100, 1), (30, 7, 5), (10, 25, 40)])
def test_windows_equal_encoding_each_from_scratch(method, length, step, batches):
    codebook, windows = fit(method), sliding_windows(0, 100, length, step)
    results = encode(codebook, windows, batches)
    assert [result.window for result in results] == windows
    for result in results:
        start, stop = result.window
        assert result.num_trajectories == ((start <= TIMES) & (stop > TIMES)).sum()
        np.testing.assert_allclose(result.vector, from_scratch(codebook, start, stop), atol=1e-3)
        assert result.num_trajectories or not result.vector.any()


def test_overlap_adds_no_tallying(monkeypatch):
    codebook, tallied = fit("fisher"), []
    tally = type(codebook).tally
    monkeypatch.setattr(
        type(codebook), "tally", lambda self, rows: tallied.append(len(rows)) or tally(self, rows)
    )
    encode(codebook, sliding_windows(0, 100, 60, 1), batches=3)
    assert sum(tallied) == 900


def test_windows_reach_the_end():
    assert sliding_windows(5, 10, 4, 4) == [(5, 9), (9, 13), (11, 15)]
    assert sliding_windows(0, 8, 4, 4) == [(0, 4), (4, 8)]
    assert sliding_windows(0, 3, 4, 1) == [(0, 3)]
