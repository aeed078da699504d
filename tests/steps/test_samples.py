from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from motionbeam import Settings
from motionbeam.schemas.records import Video
from motionbeam.schemas.tables import DESCRIPTOR_COLUMNS, to_float_lists
from motionbeam.steps.learning.samples import SampleTask, read_sample, sample_descriptors
from motionbeam.store import parquet

SIZES = {"small": 1000, "large": 9000, "test": 5000}


def sample(folder, groups, seed, max_rank, max_rows=None):
    """2,000 training descriptors, each of which is its video's size and its own row number."""
    outputs = []
    for group in groups:
        for name in group:
            values = np.column_stack(
                [np.full(SIZES[name], SIZES[name]), np.arange(SIZES[name])]
            ).astype("f4")
            columns = dict.fromkeys(DESCRIPTOR_COLUMNS, to_float_lists(values))
            parquet.write_table(
                str(folder / name), pa.table({"video_id": [name] * len(values), **columns})
            )
        outputs.append(str(folder / f"sample-{len(outputs)}"))
        videos = [
            [SimpleNamespace(part=Video(name, ""), outputs=[str(folder / name)])] for name in group
        ]
        task = SampleTask(
            name="", outputs=outputs[-1:], videos=videos, max_rank=max_rank, max_rows=max_rows
        )
        sample_descriptors(task, Settings(seed=seed))
    return read_sample(outputs, ["small", "large"], "hog", 2000)


def test_the_sample_is_uniform_over_training_trajectories(tmp_path):
    rows = sample(tmp_path, [SIZES], seed=0, max_rank=0.3)
    assert len(np.unique(rows, axis=0)) == 2000
    assert set(rows[:, 0]) == {1000, 9000}
    assert abs((rows[:, 0] == 1000).sum() - 200) < 50
    assert abs((rows[:, 1] / rows[:, 0]).mean() - 0.5) < 0.03


def test_the_sample_depends_on_the_seed_alone(tmp_path):
    rows = sample(tmp_path, [SIZES], seed=0, max_rank=0.3)
    np.testing.assert_array_equal(
        rows, sample(tmp_path, [["large"], ["small"]], seed=0, max_rank=1)
    )
    np.testing.assert_array_equal(
        rows, sample(tmp_path, [["large"], ["small"]], seed=0, max_rank=1, max_rows=2000)
    )
    assert not np.array_equal(rows, sample(tmp_path, [SIZES], seed=1, max_rank=0.3))
