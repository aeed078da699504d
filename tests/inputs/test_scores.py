import pytest

from motionbeam import UsageError
from motionbeam.inputs.scores import read_scores


def scores_of(tmp_path, text, split=1):
    (tmp_path / "scores.csv").write_text(text)
    table = read_scores(str(tmp_path / "scores.csv"), ["a/x.mp4"], ["Jump Rope", "run"])
    return table.scores_of("a/x.mp4", split)


@pytest.mark.parametrize(
    "text",
    [
        "video_id,run,Jump Rope,other\na/x.mp4,-2,0.5,9\nelsewhere.mp4,1,1,1\n",
        "video_id;label;score\na\\x;run;-2\na\\x;Jump Rope;0,5\na\\x;other;1\n",
        "video_id,split,run,jump_rope\na/x.avi,2,0,0\na/x.avi,1,-2,0.5\n",
    ],
)
def test_wide_and_long_tables(tmp_path, text):
    assert scores_of(tmp_path, text) == [0.5, -2]


@pytest.mark.parametrize(
    "text, message",
    [
        ("video_id,run\na/x.mp4,1\n", "no column of its own for class 'Jump Rope'"),
        ("video_id,run,Jump Rope\nb.mp4,1,2\n", "no scores of 'a/x.mp4' in split 1"),
        ("video_id,label,score\na/x.mp4,run,1\n", "no score for class 'Jump Rope'"),
        ("video_id,run,Jump Rope\na/x.mp4,1,2\na/x.mp4,3,4\n", "line 3: 'a/x.mp4' is scored twice"),
    ],
)
def test_gaps_and_repeats_are_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        scores_of(tmp_path, text)
