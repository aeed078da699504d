"""Every job's pipeline, translated for Dataflow with no way to reach anything."""

import socket
import subprocess

import pytest

import motionbeam
from motionbeam.cli.configuration import read_changes, take_beam_args
from motionbeam.store import files
from tests.runners import jobs

pytest.importorskip("google.cloud.dataflow")

IMAGE, GPU = "example.invalid/motionbeam:1", "type:nvidia-l4;count:1;install-nvidia-driver:5xx"
PLACE = ["--project=example-project", "--region=us-central1", "--temp_location=gs://example/tmp"]
EXTRACTION = ["inspect", "extract"]


@pytest.fixture(scope="module")
def classifier(clips, tmp_path_factory):
    run = tmp_path_factory.mktemp("classifier")
    motionbeam.recognize(clips / "videos", run, splits=clips / "splits", settings=jobs.SMALL)
    return run


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Attempts are recorded as well as refused, since Beam swallows some errors."""
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("this test allows no connection and no other program")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(subprocess.Popen, "_execute_child", refuse)
    for name in ("secure_channel", "insecure_channel"):  # gRPC has sockets of its own
        monkeypatch.setattr(f"grpc.{name}", refuse)
    yield
    assert attempts == []


def dataflow(*more):
    recipe = read_changes([str(jobs.CONFIGS / "dataflow.yaml")], [])
    arguments = [*take_beam_args(recipe), f"--sdk_container_image={IMAGE}", *more]
    assert recipe == {}
    return motionbeam.Runner(beam_args=arguments)


@pytest.mark.parametrize(
    ("job", "model", "expected"),
    [
        ("extract", None, EXTRACTION),
        ("recognize", None, [*EXTRACTION, "sample", "codebooks", "encode", "gram", "svm"]),
        ("predict", "classifier", [*EXTRACTION, "encode"]),
        ("detect", "detector", ["inspect", "detect", "link"]),
    ],
)
def test_every_pipeline_translates(job, model, expected, clips, classifier, detector, tmp_path):
    options = {"model": {"classifier": classifier, "detector": detector}[model]} if model else {}
    if job == "recognize":
        options["splits"] = clips / "splits"
    in_memory = files.list_names("memory://")
    runner = dataflow(*PLACE, "--shared_filesystem")
    [pipeline] = motionbeam.dry_run(
        getattr(motionbeam, job), clips / "videos", tmp_path / "run", runner=runner, **options
    )
    assert [stage.name for stage in pipeline.stages] == expected
    assert not (tmp_path / "run").exists() and files.list_names("memory://") == in_memory

    parts = pipeline.graph.components
    hinted = {
        step.unique_name
        for step in parts.transforms.values()
        if step.environment_id and parts.environments[step.environment_id].resource_hints
    }
    assert hinted == ({"DetectTubes/detect/Run"} if job == "detect" else set())
    assert all(IMAGE.encode() in one.payload for one in parts.environments.values())
    for stage in pipeline.stages:
        assert (stage.image, stage.accelerator) == (IMAGE, GPU if stage.name == "detect" else None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (PLACE[:2], "--temp_location"),
        ([PLACE[0], PLACE[2]], "--region"),
        (PLACE[1:], "project"),
        ([*PLACE, "--dataflow_service_options=worker_accelerator=type:nvidia-l4"], "not both"),
    ],
)
def test_bad_options_are_named(arguments, message, clips, tmp_path):
    runner = dataflow(*arguments, "--shared_filesystem")
    with pytest.raises(motionbeam.UsageError, match=message):
        motionbeam.dry_run(motionbeam.extract, clips / "videos", tmp_path, runner=runner)


def test_a_detector_and_unstored_trajectories_translate(clips, detector, tmp_path):
    pipelines = motionbeam.dry_run(
        motionbeam.recognize,
        clips / "videos",
        tmp_path / "run",
        splits=clips / "splits",
        detector=detector,
        settings={"storage": {"keep_trajectories": False}},
        runner=dataflow(*PLACE, "--shared_filesystem"),
    )
    stages = [stage for pipeline in pipelines for stage in pipeline.stages]
    assert (
        " ".join(stage.name for stage in stages)
        == "inspect detect link sample codebooks encode gram svm"
    )
    assert [stage.name for stage in stages if stage.accelerator] == ["detect"]
