import dataclasses
import json
import shutil

import fsspec
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import motionbeam
from motionbeam.annotations.person_boxes import read_person_boxes
from motionbeam.annotations.reading import read_tubes
from motionbeam.datasets.inspection import video_digest
from motionbeam.geometry import CORNERS, box_iou
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import Video
from motionbeam.schemas.settings import PeopleSettings
from motionbeam.schemas.tables import TUBES
from motionbeam.steps.people import PeopleTask, find_people, model_key
from motionbeam.steps.summaries import read_summary
from motionbeam.video.inspection import inspect_video

torch = pytest.importorskip("torch", reason="needs the `people` extra")
transformers = pytest.importorskip("transformers", reason="needs the `people` extra")

DETR = "facebook/detr-resnet-50"


def save_model(folder, seed=0, kind="YolosForObjectDetection"):
    """A tiny random detector, whose two boxes are always of the class Person."""
    torch.manual_seed(seed)
    config = transformers.YolosConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        image_size=[32, 32],
        num_detection_tokens=2,
        initializer_range=0.3,
        id2label={0: "dog", 1: "Person"},
    )
    network = getattr(transformers, kind)(config)
    if hasattr(network, "class_labels_classifier"):
        network.class_labels_classifier.layers[-1].bias.data[1] = 20
    network.save_pretrained(folder)
    size = {"shortest_edge": 32, "longest_edge": 64}
    transformers.YolosImageProcessor(size=size).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    model = save_model(tmp_path_factory.mktemp("model"))
    return PeopleSettings(model=model, interval=4, device="cpu", precision="float32")


@pytest.fixture(scope="module")
def clip(video_set):
    return str(min(video_set.rglob("*.avi")))


def task(video, digest, output):
    return PeopleTask(name="", outputs=(str(output),), video=video, digest=digest)


def find(uri, settings, output, first=0, last=None):
    video = Video("clip", uri, first_frame=first, last_frame=last)
    device = find_people(task(video, video_digest(uri), output), settings)
    assert device.startswith("cpu")
    return pq.read_table(output)


def corners(table):
    return np.stack([table[name] for name in CORNERS], 1)


@pytest.mark.parametrize(
    ("first", "last", "stop"), [(0, None, 30), (3, 11, 12), (5, 5, 6), (27, 99, 30), (40, 50, 40)]
)
def test_every_frame_of_a_range_has_boxes(tiny, clip, tmp_path, first, last, stop):
    output = tmp_path / "out.parquet"
    table = find(clip, tiny, output, first, last)
    assert table.schema == TUBES
    assert pc.unique(table["frame"]).to_pylist() == list(range(first, stop))
    assert read_summary(str(output))["num_frames"] == stop - first
    assert len(read_tubes(str(output))) == len(table)
    info = inspect_video(clip).info
    assert ((corners(table) >= 0) & (corners(table) <= [info.width, info.height] * 2)).all()


def test_key_frames_keep_their_boxes_whatever_the_batch_and_interval(tiny, clip, tmp_path):
    batched = find(clip, dataclasses.replace(tiny, batch_size=4), tmp_path / "a.parquet")
    every = find(clip, dataclasses.replace(tiny, interval=1), tmp_path / "b.parquet")
    is_key = pc.field("frame").isin([*range(0, 30, 4), 29])
    np.testing.assert_allclose(*(corners(t.filter(is_key)) for t in (batched, every)), atol=1e-3)
    assert not np.allclose(corners(batched), corners(every), atol=1e-3)


@pytest.mark.parametrize("changes", [{"labels": ("dog",)}, {"min_score": 1}])
def test_other_classes_and_low_scores_are_left_out(tiny, clip, tmp_path, changes):
    assert not len(find(clip, dataclasses.replace(tiny, **changes), tmp_path / "out.parquet"))


def test_a_job_masks_the_people_that_it_finds(tiny, clip, tmp_path):
    def shapes(run, **options):
        result = motionbeam.extract(clip, tmp_path / run, **options)
        return result, pq.read_table(tmp_path / run / "trajectories")["shape"].to_pylist()

    settings = {"people": tiny.to_dict()}
    result, masked = shapes("masked", settings=settings)
    assert result.notes == ["Finding people ran on cpu, float32."]
    _, from_table = shapes("table", boxes=tmp_path / "masked/cache/people")
    assert shapes("plain")[1] != masked == from_table
    assert shapes("masked", settings=settings)[0].num_reused == 1


def test_a_changed_video_commits_nothing(tiny, clip, tmp_path):
    with pytest.raises(VideoError, match="changed"):
        find_people(task(Video("clip", clip), "old", tmp_path / "a.parquet"), tiny)
    assert not list(tmp_path.iterdir())


def test_the_key_follows_the_weights_not_the_place(tiny, tmp_path):
    fsspec.filesystem("memory").put(tiny.model, "/people-model", recursive=True)
    assert model_key(None, tiny) == model_key(None, PeopleSettings(model="memory://people-model"))
    assert model_key(None, tiny) != model_key(
        None, PeopleSettings(model=save_model(tmp_path, seed=1))
    )


def test_unusable_models(tiny, tmp_path):
    for changes, message in [
        ({"labels": ("person", "rider")}, "has 'rider', but .* no such class.* Person"),
        ({"model": str(tmp_path / "missing")}, "does not exist"),
        ({"model": str(tmp_path)}, "cannot load people.model"),
        ({"model": save_model(tmp_path / "headless", kind="YolosModel")}, "would be random"),
    ]:
        with pytest.raises(UsageError, match=message):
            model_key(None, dataclasses.replace(tiny, **changes))


def test_a_model_that_needs_its_own_code_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny.model, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(UsageError, match="custom code"):
        model_key(None, PeopleSettings(model=str(folder)))
    assert not (tmp_path / "ran").exists()


def test_detr_finds_the_annotated_actor(shared_data, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(DETR, "model.safetensors"), str):
        pytest.skip(f"needs a model; run: hf download {DETR} --include '*.json' '*.safetensors'")
    folder = shared_data / "ucf4-tubes"
    clip = min((folder / "videos" / "WalkingWithDog").iterdir())
    truth = read_tubes(str(folder / "pyannot.pkl"))
    truth = truth.filter(pc.match_substring(truth["video_id"], clip.stem))[:7]
    frames = truth["frame"].to_pylist()
    output = tmp_path / "out.parquet"
    settings = PeopleSettings(model=DETR, interval=3, device="cpu")
    assert len(model_key(None, settings)) == 40
    find(str(clip), settings, output, frames[0], frames[-1])
    boxes_at = read_person_boxes([str(output)], frames[0], frames[-1], settings.min_tube_score)
    for frame, actor in zip(frames, corners(truth), strict=True):
        assert box_iou(boxes_at(frame), actor).max() > 0.5
