import pytest

import motionbeam
from motionbeam.annotations.reading import read_tubes
from motionbeam.datasets.listing import read_listing
from motionbeam.inputs.scores import read_scores

TUBES = "video_id,tube_id,label,frame,x1,y1,x2,y2,score\n"


@pytest.mark.parametrize(
    "other",
    ["Sit Down", "sit\xa0down", "sit  down", "sit down.", "sit down\u200b", "\ufeffSIT DOWN"],
)
def test_spellings_of_a_label_are_one_class(write, tmp_path, other):
    labels = "sit down", other, "sit down", "sit up"
    rows = [f"{write(f'v/{label}/{n}.avi')},{label}" for n, label in enumerate(labels)]
    for source in (write("m.csv", "\n".join(["path,label", *rows])), str(tmp_path / "v")):
        listing = read_listing(source)
        assert sorted(video.label for video in listing.videos) == [*["sit down"] * 3, "sit up"]
        assert f"{other!r} is 'sit down'" in listing.notes[0]


@pytest.mark.parametrize(
    "text", ["video_id,WALK,Run\na,1,2", "video_id,label,score\na,WALK,1\na,Run,2"]
)
def test_scores_find_their_classes(write, text):
    assert read_scores(write("s.csv", text), ["a"], ["run", "Walk"]).scores_of("a", None) == [2, 1]


def test_tubes_have_one_spelling_and_are_scored_by_it(write):
    def tubes(name, *labels):
        rows = [f"a.avi,0,{label},{frame},0,0,9,9,1" for frame, label in enumerate(labels)]
        return write(name, TUBES + "\n".join(rows))

    truth = tubes("truth.csv", "Walk", "walk\u200b", "Walk")
    assert read_tubes(truth)["label"].to_pylist() == ["Walk"] * 3
    assert motionbeam.evaluate_tubes(truth, tubes("found.csv", *["WALK"] * 3))["frame_map"] == 100
