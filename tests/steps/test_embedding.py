import os
import shutil
import subprocess
import sys

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

from motionbeam import Settings
from motionbeam.datasets.inspection import inspect_file, with_inspection
from motionbeam.schemas.errors import UsageError, VideoError
from motionbeam.schemas.records import InspectedVideo, Video, VideoInfo
from motionbeam.schemas.settings import AppearanceSettings
from motionbeam.schemas.tables import to_matrix
from motionbeam.steps.embedding import (
    Network,
    embed_shard,
    load_embedder,
    plan_embedding,
    sample_moments,
)
from motionbeam.store.run_folder import RunFolder
from tests.networks import KINDS, save_network
from tests.video.clips import LOSSLESS, encode, moving


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return str(encode(tmp_path_factory.mktemp("clip") / "clip.mkv", moving(120), **LOSSLESS))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("model"))


def settings_for(model, **more):
    own = {"model": model, "device": "cpu", "precision": "float32", "fps": 5}
    return Settings().updated({"appearance": own, **more})


def embed(clip, settings, out, **fields):
    network = Network.find(settings.appearance)
    source = with_inspection(Video("clip", clip, **fields), inspect_file(clip))
    record, tasks, _ = plan_embedding(source, network, RunFolder(out), settings)
    results = [value for _, value in embed_shard(tasks, network, settings.appearance)]
    assert results == ["cpu, float32"] * len(tasks)
    return pq.read_table(list(record.files))


def source_of(count, fps, first=0, times=()):
    video = Video("a", "", first_frame=first)
    return InspectedVideo(video, "", VideoInfo(9, 9, fps, 0), count, times=times)


def test_moments_follow_seconds_and_cover_the_range():
    bounds, frames = sample_moments(source_of(110, 25, first=10), 1, 1)
    assert bounds.tolist() == [10, 35, 60, 85, 110] and frames.ravel().tolist() == [22, 47, 72, 97]
    assert sample_moments(source_of(3600 * 60, 60), 2, 8)[1].shape == (900, 8)
    assert sample_moments(source_of(2, 25), 2, 4)[1].tolist() == [[0, 0, 1, 1]]
    assert sample_moments(source_of(3, 1), 10, 1)[1].tolist() == [[0], [1], [2]]
    paused = (*np.arange(10) / 10, *np.arange(40, 51) / 10)
    bounds, frames = sample_moments(source_of(20, 10, times=paused), 1, 1)
    assert bounds.tolist() == [0, 9, 10, 20] and frames.ravel().tolist() == [5, 9, 15]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_network_sees_the_sampled_frames(kind, clip, tmp_path):
    settings = settings_for(save_network(tmp_path / "model", kind))
    rows, network = embed(clip, settings, tmp_path), Network.find(settings.appearance)
    length = 5 * network.num_frames
    assert length == (20 if "video" in kind else 5)
    assert rows["start_frame"].to_pylist() == list(range(0, 120, length))
    assert rows["end_frame"].to_pylist() == list(range(length - 1, 120, length))
    embedder, found = load_embedder(network, settings.appearance), to_matrix(rows["embedding"])
    expected = embedder.run([embedder.prepare(moving(120)[length + 2 : 2 * length : 5])])
    np.testing.assert_allclose(found[1], expected[0], atol=1e-4)
    assert abs(found[0] - expected[0]).max() > 1e-3


def test_an_image_network_gets_its_own_preprocessing(clip, model, tmp_path):
    import transformers

    rgb = moving(120)[2, 20:100, 10:150, ::-1].copy()
    inputs = transformers.AutoImageProcessor.from_pretrained(model)(rgb, return_tensors="pt")
    tokens = transformers.AutoModel.from_pretrained(model)(**inputs).last_hidden_state[0].detach()
    rows = embed(clip, settings_for(model), tmp_path, crop=(10, 20, 150, 100))
    expected = np.concatenate([tokens[0], tokens[1:].mean(0)])
    np.testing.assert_allclose(to_matrix(rows["embedding"])[0], expected, atol=1e-4)


def test_segments_give_the_rows_of_the_whole(clip, model, tmp_path):
    whole = embed(clip, settings_for(model), tmp_path)
    cut = embed(clip, settings_for(model, job={"segment_frames": 52}), tmp_path)
    assert len(os.listdir(tmp_path / "embeddings")) == 3
    assert cut.drop_columns("embedding") == whole.drop_columns("embedding")
    np.testing.assert_allclose(*(to_matrix(one["embedding"]) for one in (cut, whole)), atol=1e-4)


def test_a_gpus_batches_span_videos_and_one_that_fails_costs_only_itself(clip, model, monkeypatch):
    from motionbeam.gpu_stages.devices import Hardware
    from motionbeam.gpu_stages.embedding import Request

    settings = settings_for(model).appearance
    embedder = load_embedder(Network.find(settings), settings)
    moments = [[0], [9], [20]]
    requests = [Request(Video("", uri), moments) for uri in (clip, "/absent.mp4", clip, clip, clip)]
    alone = next(embedder.embed(requests[:1])).embeddings
    monkeypatch.setattr(Hardware, "is_gpu", True)
    sizes, run = [], embedder.run
    monkeypatch.setattr(embedder, "run", lambda inputs: sizes.append(len(inputs)) or run(inputs))
    first, failed, *others = embedder.embed(requests)
    assert isinstance(failed, VideoError) and sizes == [8, 4] and len(others) == 3
    for result in (first, *others):
        np.testing.assert_allclose(result.embeddings, alone, atol=1e-4)


def test_the_digest_follows_the_weights_and_not_their_place(model, tmp_path):
    digest = Network.find(AppearanceSettings(model)).digest
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "tokenizer.json").write_text("{}")
    fsspec.filesystem("memory").put(f"{model}/", f"/{tmp_path.name}", recursive=True)
    for place in (str(copy), f"memory://{tmp_path.name}"):
        assert Network.find(AppearanceSettings(place, digest)).digest == digest
    with pytest.raises(UsageError, match="other weights"):
        Network.find(AppearanceSettings(save_network(tmp_path / "other", seed=1), digest))


def test_code_that_comes_with_a_network_is_not_run(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (copy / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    settings = AppearanceSettings(str(copy))
    with pytest.raises(UsageError, match=r"cannot load appearance\.model"):
        load_embedder(Network.find(settings), settings)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "model, cause", [("./absent", "absent"), ("some/name", "cannot be downloaded")]
)
def test_a_missing_network_is_one_sentence_before_any_work(model, cause, clip, tmp_path):
    pytest.importorskip("transformers", reason="needs the `appearance` extra")
    command = ["extract", clip, "--out=run", f"--set=appearance.model={model}"]
    done = subprocess.run(
        [sys.executable, "-m", "motionbeam", *command],
        cwd=tmp_path,
        env=os.environ | {"HF_ENDPOINT": "http://127.0.0.1:9", "HF_HOME": str(tmp_path / "hub")},
        capture_output=True,
        text=True,
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and cause in line
    assert not list(tmp_path.glob("run/**/*.parquet"))
