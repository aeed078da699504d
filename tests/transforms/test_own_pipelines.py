"""The public transforms in a user's pipeline, on the local path and on the clusters' path."""

import shutil

import apache_beam as beam
import numpy as np
import pyarrow.parquet as pq
import pytest
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

import motionbeam
from motionbeam import transforms
from motionbeam.store.run_folder import RunFolder
from tests.faults.jobs import SMALL, finished_work
from tests.video.clips import cut_short, encode, moving, packets

RUNNERS = {"local": "FnApiRunner", "cluster": "tests.runners.stand_in.StandInRunner"}
DT = {"trajectories": {"method": "dt"}}
SEEN = []  # these runners call the steps in this process


def keep(element, name):
    SEEN.append((name, element))


def run_pipeline(build, runner="FnApiRunner"):
    """The elements of each collection that `build` names, and the pipeline's counters."""
    SEEN.clear()
    pipeline = beam.Pipeline(options=PipelineOptions([f"--runner={runner}", "--shared_filesystem"]))
    collections = build(pipeline)
    for name, collection in collections.items():
        collection | name >> beam.Map(keep, name)
    (result := pipeline.run()).wait_until_finish()
    counters = {}
    for one in result.metrics().query(MetricsFilter().with_namespace("motionbeam"))["counters"]:
        counters[one.key.metric.name] = counters.get(one.key.metric.name, 0) + one.result
    return {name: [one for own, one in SEEN if own == name] for name in collections}, counters


def extract(uris, out, settings=DT, runner="FnApiRunner"):
    def build(pipeline):
        found = pipeline | beam.Create(uris) | transforms.ExtractTrajectories(out, settings)
        return found._asdict() | {"tracks": found.videos | transforms.ReadTrajectories()}

    return run_pipeline(build, runner)


@pytest.fixture
def uris(video_set):
    return [str(video_set / f"videos/{name}/{name}_00.avi") for name in ("jump", "wave")]


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_bare_uris_give_tracks_errors_and_counts_and_are_resumed(uris, tmp_path, runner):
    run, still = tmp_path / "run", encode(tmp_path / "still.mp4", moving()[[0] * 30])
    cut = encode(tmp_path / "cut.avi", moving(120), "mpeg4")  # which is still two segments long
    cut_short(cut, packets(cut)[100][0])
    given = [*uris, still, str(cut), str(tmp_path / "absent.mp4")]
    settings = DT | {"job": {"segment_frames": 50}}
    found, counters = extract(given, run, settings, runner)
    counts = {video.video_id: video.num_trajectories for video in found["videos"]}
    assert counts == {video_id: len(tracks) for video_id, tracks in found["tracks"]}
    assert counts["still.mp4"] == 0 < counts["jump_00.avi"] and len(counts) == 4
    errors = {error.video_id: error.stage for error in found["errors"]}
    assert errors == {"absent.mp4": "inspect", "cut.avi": "decode"}
    assert counters["extract.trajectories"] == sum(counts.values())
    assert (counters["extract.videos"], counters["inspect.errors"]) == (4, 1)

    opened = motionbeam.open_run(run)
    assert opened.table("videos")["video_id"].to_pylist() == sorted(counts)
    stored = opened.trajectories("wave_00.avi").hog
    np.testing.assert_array_equal(dict(found["tracks"])["wave_00.avi"].hog, stored)

    before = finished_work(run)
    _, counters = extract(given, run, settings, runner)
    assert counters["extract.reused"] == 4 and not counters.get("extract.tasks_run")
    assert motionbeam.extract(uris[0], run, settings=settings).num_reused == 1
    assert finished_work(run).items() < before.items()


def test_a_pipeline_adds_to_a_run_and_replaces_only_its_own_videos(uris, tmp_path):
    first = extract(uris, tmp_path)[0]["videos"]
    [again] = extract(uris[:1], tmp_path, {"trajectories": {"track_length": 9}})[0]["videos"]
    expected = {video.video_id: video.num_trajectories for video in (*first, again)}
    counts = pq.read_table(tmp_path / "trajectories")["video_id"].value_counts().to_pylist()
    assert {row["values"]: row["counts"] for row in counts} == expected
    assert extract([], tmp_path)[0]["videos"] == []
    assert len(pq.read_table(tmp_path / "videos")) == 2


def test_two_files_of_one_name_and_a_busy_folder_are_refused(uris, tmp_path):
    twin = shutil.copy(uris[1], tmp_path / "jump_00.avi")
    with pytest.raises(motionbeam.UsageError, match=r"would both be 'jump_00\.avi'"):
        extract([uris[0], twin], tmp_path / "run")
    with (
        RunFolder(tmp_path / "run").claim(),
        pytest.raises(motionbeam.MotionbeamError, match="another job"),
    ):
        extract(uris, tmp_path / "run")


@pytest.mark.parametrize(
    "runner, is_stored", [(RUNNERS["local"], True), (RUNNERS["cluster"], False)], ids=RUNNERS
)
def test_the_transforms_compose_to_recognize_and_predict(video_set, tmp_path, runner, is_stored):
    settings = DT | SMALL | {"storage": {"keep_trajectories": is_stored}}
    rows = [
        f"{video_set}/videos/{name}/{name}_0{number}.avi,{name},{role}"
        for name in ("jump", "wave")
        for number, role in enumerate(["train", "train", "test"])
    ]
    (manifest := tmp_path / "list.csv").write_text("\n".join(["path,label,role", *rows]))
    own, expected = (
        tmp_path / "own",
        motionbeam.recognize(manifest, tmp_path / "a", settings=settings),
    )

    def learn(pipeline):
        listed = pipeline | transforms.ListVideos(manifest)
        tracked = listed | transforms.ExtractTrajectories(own, settings)
        fitted = tracked | transforms.FitCodebooks(own, settings)
        encoded = fitted | transforms.EncodeVideos(own, settings, codebooks=fitted.codebooks)
        return {"tested": (encoded | transforms.TrainClassifier(own, settings)).videos}

    tested = sorted(run_pipeline(learn, runner)[0]["tested"], key=lambda one: one.video_id)
    assert list(map(vars, tested)) == expected.predictions.to_pylist()
    assert finished_work(own).keys() == finished_work(tmp_path / "a").keys()

    def label(pipeline):
        classify = transforms.ClassifyVideos(tmp_path / "labels", own)
        uris = pipeline | beam.Create([str(video_set / "videos/wave/wave_04.avi")])
        tracked = uris | transforms.ExtractTrajectories(tmp_path / "labels", classify.settings)
        return {"labelled": (tracked | classify).videos}

    [labelled] = run_pipeline(label, runner)[0]["labelled"]
    assert labelled.prediction.predicted == "wave"


def test_transforms_with_other_settings_are_refused(uris, tmp_path):
    def build(pipeline):
        tracked = pipeline | beam.Create(uris) | transforms.ExtractTrajectories(tmp_path, DT)
        return {"books": (tracked | transforms.FitCodebooks(tmp_path)).codebooks}

    with pytest.raises(motionbeam.UsageError, match="other 'trajectories' settings"):
        run_pipeline(build)


def test_new_vectors_replace_the_old_in_a_folder_of_their_own(uris, tmp_path):
    videos = [
        transforms.Video(str(n), uri, (str(n),), roles=((1, "train"),))
        for n, uri in enumerate(uris)
    ]

    def encode_with(num_components):
        settings = DT | {"encoding": {"num_components": num_components}}

        def build(pipeline):
            tracked = (
                pipeline | beam.Create(videos) | transforms.ExtractTrajectories(tmp_path / "a", DT)
            )
            fitted = tracked | transforms.FitCodebooks(tmp_path / "b", settings)
            fitted | transforms.EncodeVideos(tmp_path / "b", settings, codebooks=fitted.codebooks)
            return {}

        run_pipeline(build)
        return list(map(len, pq.read_table(tmp_path / "b/vectors")["vector"]))

    assert (encode_with(1), encode_with(2)) == ([426, 426], [852, 852])


def test_a_cluster_is_refused_a_local_folder(tmp_path):
    options = PipelineOptions(["--runner=FlinkRunner", "--environment_type=DOCKER"])
    with pytest.raises(motionbeam.UsageError, match="is a local path"):
        beam.Pipeline(options=options) | beam.Create(["a"]) | transforms.InspectVideos(tmp_path)
