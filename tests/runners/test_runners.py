"""What holds on any runner, checked without a cluster."""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

import apache_beam as beam
import pytest
import yaml

import motionbeam
from motionbeam.cli.configuration import read_changes, take_beam_args
from motionbeam.execution.beam_options import make_options, parse_options, require_reachable
from motionbeam.execution.job import Job
from motionbeam.execution.launcher import explain_failure
from motionbeam.execution.tasks import Plan, Stage, Task, each
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.run_tasks import RunTasks
from tests.execution.shard_functions import act
from tests.runners import jobs
from tests.runners.flink import wait_for
from tests.runners.sockets import listening_addresses

FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:9"]
PORTABLE = ["--runner=tests.runners.stand_in.StandInRunner", "--shared_filesystem"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_stage_of(actions, folder, **runner):
    job = Job(RunFolder(folder), motionbeam.Runner(1, PORTABLE, **runner), [])
    plans = [Plan(None, [Task(name=action)]) for action in actions]
    with job.running(), job.pipeline() as pipeline:
        pipeline | beam.Create(plans) | RunTasks(Stage("test", "Testing", each(act)), job.run)


@linux
@pytest.mark.parametrize(
    "arguments", [[], ["--runner=DirectRunner", "--direct_running_mode=multi_threading"]]
)
def test_local_runs_listen_on_no_port(arguments, clips, tmp_path):
    with socket.create_server(("127.0.0.1", 0)):
        assert "127.0.0.1" in listening_addresses(os.getpid())  # the probe works
    process = jobs.start(
        "extract", clips / "videos", f"--out={tmp_path}", "--workers=2", *arguments
    )
    seen, heard = set(), set()
    while process.poll() is None:
        with contextlib.suppress(OSError):  # it has just ended
            for pid in (process.pid, *children(process.pid)):
                heard |= listening_addresses(pid)
                seen.add(pid)
        time.sleep(0.02)
    jobs.finish(process)
    assert len(seen) >= 3 and heard == set()


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for one in lists for child in one.read_text().split()]


@pytest.mark.parametrize(
    ("arguments", "is_refused"),
    [
        (FLINK, True),
        ([*FLINK, "--environment_type=EXTERNAL"], True),
        (["--runner=FlinkRunner", "--environment_type=DOCKER"], True),
        (["--runner=PortableRunner", "--job_endpoint=127.0.0.1:9"], True),
        (["--runner=DataflowRunner", "--environment_type=LOOPBACK"], True),
        ([*FLINK, "--shared_filesystem"], False),
        ([*FLINK, "--environment_type=LOOPBACK"], False),
        (["--runner=FlinkRunner"], False),
        (["--runner=DirectRunner"], False),
    ],
)
def test_local_paths_need_workers_that_see_them(arguments, is_refused):
    refusal = pytest.raises(motionbeam.UsageError, match=r"/data/run is a local.*--shared_files")
    with refusal if is_refused else contextlib.nullcontext():
        require_reachable(parse_options(arguments), ["memory://videos", "/data/run"])


def test_each_local_location_is_refused_before_launch(clips, detector, tmp_path):
    runner, remote = motionbeam.Runner(beam_args=FLINK), "memory://refusals"
    video = next(clips.glob("videos/*/*.avi"))
    files.write_bytes(f"{remote}/{video.name}", video.read_bytes())
    (boxes := tmp_path / f"{video.stem}.bb").write_text("0 1 1 20 20 1\n")
    for job, videos, out, options, local in [
        (motionbeam.extract, video, f"{remote}/run", {}, video),
        (motionbeam.extract, remote, tmp_path / "run", {}, tmp_path / "run"),
        (motionbeam.extract, remote, f"{remote}/run", {"boxes": boxes}, boxes),
        (
            motionbeam.recognize,
            clips / "videos",
            f"{remote}/run",
            {"splits": clips / "splits"},
            clips,
        ),
        (motionbeam.detect, remote, f"{remote}/run", {"model": detector}, detector),
    ]:
        with pytest.raises(motionbeam.UsageError, match=f"^{local}.* is a local path"):
            job(videos, out, runner=runner, **options)
        assert not files.exists(str(out))
    files.remove_folder(remote)


def test_workers_set_a_clusters_parallelism_unless_it_is_given():
    def parallelism(arguments, workers):
        return make_options(motionbeam.Runner(workers, arguments), "0" * 32).get_all_options()[
            "parallelism"
        ]

    assert parallelism(FLINK, 12) == 12
    assert parallelism([*FLINK, "--parallelism=5"], 12) == 5
    assert parallelism(FLINK, None) == -1


def test_a_recipes_beam_options_stay_out_of_the_run_folder(clips, tmp_path):
    (recipe := tmp_path / "recipe.yaml").write_text(
        "seed: 3\nbeam: {runner: direct, experiments: [a, b], no_auth: true, update: false}"
    )
    arguments = take_beam_args(read_changes([str(recipe)], []))
    assert arguments == ["--runner=direct", "--experiments=a", "--experiments=b", "--no_auth"]
    video, run = next(clips.glob("videos/*/*.avi")), tmp_path / "run"
    jobs.finish(jobs.start("extract", video, f"--out={run}", f"--config={recipe}"))
    saved = yaml.safe_load((run / "config.yaml").read_text())
    assert saved["seed"] == 3 and "beam" not in saved


def test_a_dry_run_submits_nothing(clips, tmp_path):
    output = jobs.finish(
        jobs.start(
            *("recognize", clips / "videos", f"--splits={clips / 'splits'}", "--dry_run"),
            *(f"--out={tmp_path / 'run'}", f"--config={jobs.CONFIGS / 'flink.yaml'}"),
            *(*FLINK, "--shared_filesystem"),
        )
    )
    assert "translates" in output and "svm" in output and not (tmp_path / "run").exists()


def test_a_clusters_graph_is_small_whatever_the_number_of_videos(tmp_path):
    sizes = []
    for count in (100, 5000):
        rows = (
            f"{tmp_path}/a.avi,{n % 2},{'train' if n % 7 else 'test'},{n},{n}" for n in range(count)
        )
        (tmp_path / "a.avi").touch()
        (tmp_path / "a.csv").write_text(
            "\n".join(["path,label,role,first_frame,last_frame", *rows])
        )
        runner = motionbeam.Runner(beam_args=[*FLINK, "--shared_filesystem"])
        [checked] = motionbeam.dry_run(
            motionbeam.recognize, tmp_path / "a.csv", tmp_path, runner=runner
        )
        sizes.append(checked.graph.ByteSize())
    assert sizes[1] == pytest.approx(sizes[0], abs=1000) and sizes[1] < 500_000


def test_a_clusters_job_leaves_no_list_of_urls_behind(clips, tmp_path):
    def look(progress):
        staged.extend(path.read_bytes() for path in tmp_path.glob("job/*/*.staged"))

    staged, runner = [], motionbeam.Runner(1, PORTABLE, look)
    assert len(motionbeam.extract(clips / "videos/jump", tmp_path, runner=runner).videos) == 3
    assert staged and not any(b"jump_00" in content for content in staged)
    assert not list(tmp_path.glob("job/*/*.staged"))


def test_a_workers_error_arrives_as_its_own_sentence(tmp_path):
    with pytest.raises(motionbeam.UsageError, match=r"^no such thing; give another$"):
        run_stage_of(["misuse"] * 3, tmp_path / "run")
    assert len(list(tmp_path.glob("run/job/*/*/*.started"))) == 1  # the others fell through


@linux
def test_an_interruption_stops_the_workers_and_their_children(tmp_path, monkeypatch):
    monkeypatch.setattr("motionbeam.execution.children.POLL_SECONDS", 0.1)
    before = set(children(os.getpid()))

    def interrupt(progress):
        if any(tmp_path.glob("job/*/*/*.started")) and set(children(os.getpid())) - before:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stage_of(["sleep", "sleep"], tmp_path, on_progress=interrupt)
    wait_for(lambda: set(children(os.getpid())) <= before, "the children to go", 20)
    assert len(list(tmp_path.glob("job/*/*/*.started"))) == 1


def test_a_runners_failure_is_one_line_with_its_report_in_a_file(clips, tmp_path):
    jar = tmp_path / "absent.jar"
    arguments = *FLINK, f"--flink_job_server_jar={jar}", "--shared_filesystem"
    process = jobs.start("extract", clips / "videos", f"--out={tmp_path}", *arguments)
    last_line = jobs.finish(process, status=1).splitlines()[-1]
    assert last_line.startswith("error: the runner failed:") and str(jar) in last_line
    assert "Traceback" in next(tmp_path.glob("job/*/runner-error.txt")).read_text()


def test_the_deepest_cause_is_picked_from_a_java_report():
    report = (
        "Pipeline x failed in state FAILED: java.lang.RuntimeException: Error from SDK harness\n"
        'Traceback (most recent call last):\n  File "a.py", line 1, in f\n'
        "ModuleNotFoundError: No module named 'motionbeam'\n\n\tat org.apache.Thing.run(T.java:1)"
    )
    message = str(explain_failure(RuntimeError(report), "report.txt"))
    assert "failed: ModuleNotFoundError: No module named 'motionbeam'. Its" in message
