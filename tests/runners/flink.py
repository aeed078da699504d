"""A standalone Flink cluster on loopback, from the files that `make test-flink` gathers."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "flink"
WORKER_PYTHON = CACHE / "worker" / "bin" / "python"
BEAM_JARS = sorted((CACHE / "beam").glob("*.jar"))

JVM_OPTIONS = [
    "-Xmx768m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    *(
        f"--add-opens=java.base/{package}=ALL-UNNAMED"
        for package in ("java.net", "java.lang", "java.util", "java.nio", "sun.nio.ch")
    ),
]
CONFIGURATION = {
    "jobmanager.rpc.address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    # Two slots each, so that one TaskManager can take over from the other.
    "taskmanager.numberOfTaskSlots": 2,
    "cluster.evenly-spread-out-slots": "true",
    "heartbeat.interval": 1000,
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 3,
    "restart-strategy.fixed-delay.delay": "3 s",
    # Beam's classes are then loaded once, and not for each pipeline.
    "classloader.resolve-order": "parent-first",
    # What Flink's start scripts would work out. Each slot has their default network memory.
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "512m",
    "taskmanager.memory.task.off-heap.size": "0b",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.managed.size": "128m",
    "taskmanager.memory.network.min": "256m",
    "taskmanager.memory.network.max": "256m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
}
LOGGING = """
rootLogger.level = INFO
rootLogger.appenderRef.out.ref = out
appender.out.name = out
appender.out.type = CONSOLE
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1} %m%n
"""


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Flink:
    folder: Path
    address: str
    processes: dict[str, subprocess.Popen]

    @property
    def beam_args(self):
        main = "-Dmain=org.apache.beam.runners.flink.FlinkJobServerDriver"
        return [
            "--runner=FlinkRunner",
            "--flink_version=1.19",
            f"--flink_master={self.address}",
            f"--flink_job_server_jar={self.folder / 'job-server.jar'}",
            *(f"--job_server_jvm_properties={option}" for option in (*JVM_OPTIONS, main)),
            "--environment_type=PROCESS",
            f"--environment_config={json.dumps({'command': str(self.folder / 'boot')})}",
            "--experiments=disable_logging_submission_environment",
        ]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address}/{path}", timeout=30) as response:
            return json.load(response)

    def sdk_workers(self):
        """For each SDK worker's process id, its TaskManager and the motionbeam that it imported."""
        return {
            int(path.stem): (path.parent.name, Path(path.read_text()))
            for path in self.folder.glob("*/*.worker")
        }

    def kill(self, name):
        """As when a machine is lost: the process goes, with its SDK workers."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)
        self.processes.pop(name).wait()


@contextlib.contextmanager
def running_flink(folder):
    """A JobManager, and the TaskManagers "first" and "second". They inherit the environment."""
    port = free_port()
    settings = CONFIGURATION | {
        "rest.port": port,
        "jobmanager.rpc.port": free_port(),
        "io.tmp.dirs": folder,
    }
    (folder / "flink-conf.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    (folder / "log4j2.properties").write_text(LOGGING)
    (folder / "boot").write_text(
        f'#!/bin/sh\nexec "{WORKER_PYTHON}" -I "{HERE / "sdk_boot.py"}" "$@" 2>>workers.log\n'
    )
    (folder / "boot").chmod(0o755)
    _write_job_server(folder / "job-server.jar")

    libraries = CACHE / "dist" / "pyflink" / "lib"
    jars = [
        CACHE / "classes",
        *libraries.glob("flink-dist*.jar"),
        *libraries.glob("log4j*.jar"),
        *(jar for jar in BEAM_JARS if not jar.name.startswith(("flink-", "slf4j-"))),
    ]
    flink = Flink(folder, f"127.0.0.1:{port}", {})

    def start(name, main):
        (folder / name).mkdir()
        with (folder / name / "flink.log").open("w") as log:
            flink.processes[name] = subprocess.Popen(
                [
                    *("java", *JVM_OPTIONS, "-cp", os.pathsep.join(map(str, jars))),
                    f"-Dlog4j.configurationFile={folder / 'log4j2.properties'}",
                    f"-Dmain=org.apache.flink.runtime.{main}",
                    *("Loopback", "--configDir", folder),
                ],
                cwd=folder / name,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_up():
        for name, process in flink.processes.items():
            assert process.poll() is None, (folder / name / "flink.log").read_text()[-3000:]
        with contextlib.suppress(OSError):
            return flink.get("overview")["taskmanagers"] == len(flink.processes) - 1

    try:
        start("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        wait_for(is_up, "the JobManager")
        for name in ("first", "second"):
            start(name, "taskexecutor.TaskManagerRunner")
        wait_for(is_up, "the TaskManagers")
        yield flink
    finally:
        for name in list(flink.processes):
            flink.kill(name)


def _write_job_server(path):
    """A jar that stands for Beam's bundled job server, by pointing at its parts."""
    class_path = "\n  ".join([f"{(CACHE / 'classes').as_uri()}/", *map(Path.as_uri, BEAM_JARS)])
    with zipfile.ZipFile(path, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Main-Class: Loopback\nClass-Path: {class_path}\n")
