"""Each protocol's own layout, in miniature, through the whole recognition job."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import motionbeam
from motionbeam.datasets.synthetic import draw_clip, write_video
from motionbeam.execution import children
from motionbeam.schemas.settings import resolve_settings

CONFIGS = Path(__file__).parents[2] / "configs"
ACTIONS, SOURCES = ("jump", "wave"), (1, 2)  # source 1 is the first split's test set
CLIPS = [(action, source) for source in SOURCES for action in ACTIONS]
NUM_FRAMES = 10
TINY = {
    "trajectories": {"method": "dt", "track_length": 3, "max_scales": 1, "min_deviation": 0.1},
    "encoding": {"num_components": 2, "em_steps": 2, "num_words": 8, "num_samples": 200},
}


def ucf101():
    videos, _ = ucf50()
    return videos, {
        "trainlist01.txt": [f"{videos[2]} 1", f"{videos[3]} 2"],
        "testlist01.txt": videos[:2],
    }


def hmdb51():
    lists = {f"{a}_test_split1.txt": [f"{a}_1.avi 2 ", f"{a}_2.avi 1 "] for a in ACTIONS}
    return [f"{a}/{a}_{s}.avi" for a, s in CLIPS], lists


def ucf50():
    return [f"{a}/v_{a}_g0{s}_c01.avi" for a, s in CLIPS], {}


def youtube():
    return [f"{a}/v_{a}_0{s}/v_{a}_0{s}_01.avi" for a, s in CLIPS], {}


def kth():
    names = [f"person{'22' if s == 1 else '01'}_{a}_d1" for a, s in CLIPS]
    lines = [f"{name}\t\tframes\t1-5, 6-{NUM_FRAMES}" for name in names]
    return [f"{name}_uncomp.avi" for name in names], {"00sequences.txt": lines}


def hollywood2():
    names = [f"actionclip{side}0000{n}" for side in ("test", "train") for n in (1, 2)]
    marks = {"Run": (1, -1, 1, -1), "Eat": (-1, 1, -1, 1), "Kiss": (1, -1, 1, -1)}
    lists = {
        f"{label}_{side}.txt": [f"{n} {m:2}" for n, m in zip(names, own, strict=True) if side in n]
        for label, own in marks.items()
        for side in ("train", "test")
    }
    return [f"{name}.avi" for name in names], lists


def olympic_sports():
    lists = {f"{'test' if s == 1 else 'train'}/{a}.txt": [f"{a}_0{s}_09"] for a, s in CLIPS}
    return [f"{a}/{a}_0{s}_09.avi" for a, s in CLIPS], lists


def write_clip(path, action, seed):
    clip = draw_clip(action, NUM_FRAMES, np.random.default_rng(seed))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, np.array([frame[::2, ::2] for frame, _ in clip]))


@pytest.fixture(scope="module", autouse=True)
def one_worker_process():
    """Share a child among all the jobs, since starting one costs more than their work."""
    shared = children.Children()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared, "stop", lambda cause=None: None)
        patch.setattr(children, "Children", lambda: shared)
        yield
    shared.stop()


OTHERS = hmdb51, ucf50, youtube, kth, hollywood2, olympic_sports


@pytest.mark.parametrize(
    "layout", [ucf101, *(pytest.param(one, marks=pytest.mark.long) for one in OTHERS)]
)
def test_test_videos_reach_nothing_that_is_fitted(layout, tmp_path):
    """Replacing one test video changes its own scores, and no other test video's."""
    videos, lists = layout()
    for seed, (name, (action, _)) in enumerate(zip(videos, CLIPS, strict=True)):
        write_clip(tmp_path / "videos" / name, action, seed)
    for name, lines in lists.items():
        (tmp_path / "lists" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lists" / name).write_text("\n".join(lines) + "\n")
    recipe = (CONFIGS / f"{layout.__name__.replace('_', '-')}.yaml").read_text()
    settings = resolve_settings(yaml.safe_load(recipe)).updated(TINY)

    runs = []

    def score(encoding):
        # Each run has its own folder, since a reused codebook or SVM would hide a leak.
        run = tmp_path / f"run{len(runs)}"
        if runs and settings.storage.keep_trajectories:
            shutil.copytree(runs[-1] / "trajectories", run / "trajectories")
            shutil.copy(runs[-1] / "motionbeam.json", run)
        runs.append(run)
        result = motionbeam.recognize(
            tmp_path / "videos",
            run,
            splits=tmp_path / "lists" if lists else None,
            settings=settings.updated({"encoding": {"method": encoding}}),
            runner=motionbeam.Runner(workers=1),
        )
        rows = result.predictions.to_pylist()
        return {row["video_id"]: row["scores"] for row in rows if row["split"] == 1}

    before = {encoding: score(encoding) for encoding in ("fisher", "bag")}
    write_clip(tmp_path / "videos" / videos[0], "cartwheel", seed=99)
    for encoding, old in before.items():
        new = score(encoding)
        assert {video_id.partition("#")[0] for video_id in new} == set(videos[:2])
        for video_id, scores in new.items():
            is_same = np.allclose(scores, old[video_id], rtol=0, atol=1e-6)
            assert is_same != video_id.startswith(videos[0]), (encoding, video_id)
