import os
import pickle

import numpy as np
import pytest

from motionbeam.inputs.safe_pickle import load_pickle
from motionbeam.schemas.errors import UsageError


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_round_trips(write, protocol):
    grid = np.arange(250, 262).reshape(3, 4)
    data = {
        "arrays": [grid.astype(">u2"), grid.T / 2, np.zeros((0, 4)), np.array(["a", "é"])],
        "scalars": (np.uint8(200), np.float32(0.5), np.str_("walk"), None),
    }
    np.testing.assert_equal(load_pickle(write("a.pkl", pickle.dumps(data, protocol))), data)


def test_no_code_runs(write, tmp_path):
    path = write("a.pkl", pickle.dumps(Call(os.mkdir, str(tmp_path / "made"))))
    with pytest.raises(UsageError, match="mkdir, which is not allowed"):
        load_pickle(path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(np.array([{}], object)),
        pickle.dumps(Call(np.ndarray, (1,), "O", b"12345678")),
        pickle.dumps(np.arange(9))[:-20],
        b"\x80\x02]r\xff\xff\xff\x7f.",
        b"",
    ],
    ids=["objects", "pointers", "truncated", "huge memo", "empty"],
)
def test_other_content_is_refused(write, content):
    with pytest.raises(UsageError, match="as a pickle of plain data"):
        load_pickle(write("a.pkl", content))
