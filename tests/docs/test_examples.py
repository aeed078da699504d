"""Every example in the docs runs, on generated clips and with small models.

`console` blocks need other people's data or services, so their commands are only parsed.
"""

import csv
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import typer
import yaml

import motionbeam
from motionbeam.cli.configuration import read_changes, take_beam_args
from motionbeam.cli.main import app
from motionbeam.datasets.synthetic import ACTIONS, write_video_set
from tests.networks import save_network

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = {
    "encoding": {"num_components": 4, "num_samples": 2000},
    "detector": {"backbone": "test_resnet", "weights": "none", "input_size": 96},
    "training": {"steps": 10, "pool_pairs": 160},
}
# Stands in for the command. Options that an example gives itself override the small settings.
SHRINKING = f"""motionbeam() {{
  case $1 in
    recognize|train-detector) set -- "$1" --config small.yaml "${{@:2}}";;
  esac
  [[ " $* " != *" --appearance "* ]] || set -- "$@" --set appearance.model=network
  {shlex.quote(sys.executable)} -m motionbeam "$@"
}}
make() {{ :; }}; source() {{ :; }}  # these install, which CI does itself
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the files that the examples name. Pages share it, and so their finished work."""
    if not importlib.util.find_spec("timm"):
        pytest.skip("needs the tubes extra")
    from motionbeam.pipelines import demo

    folder = tmp_path_factory.mktemp("examples")
    with (
        mock.patch.dict(demo.TINY_DETECTOR, training=SMALL["training"]),
        mock.patch.object(demo, "write_video_set", lambda clips: write_video_set(clips, 3, 24)),
        mock.patch.object(demo, "RECORDINGS", (2, 12)),
    ):
        motionbeam.demo(folder / "demo-run")
    clips = folder / "demo-run/clips"
    for name, source in {"videos": "videos", "lists": "splits", "boxes.csv": "tubes.csv"}.items():
        (folder / name).symlink_to(clips / source)
    (folder / "new").mkdir()
    for name in ("clip.avi", "clip.mp4", "new/clip.mp4"):
        shutil.copy(clips / "videos/wave/wave_00.avi", folder / name)
    (folder / "clip.bb").write_text("".join(f"{frame} 60 30 100 90 1\n" for frame in range(24)))
    with (folder / "c3d.csv").open("w", newline="") as file:
        tested = (clips / "splits/testlist01.txt").read_text().split()
        csv.writer(file).writerows([("video_id", *ACTIONS), *((one, 1, 2, 3, 4) for one in tested)])
    shutil.copytree(folder / "demo-run/detector", folder / "my-detector")
    (folder / "small.yaml").write_text(yaml.safe_dump(SMALL))
    save_network(folder / "network")
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "(?:sh|python)")],
    ids=lambda page: page.name,
)
def test_commands_and_programs_run(folder, page):
    commands = SHRINKING + "".join(blocks(page, "sh"))
    program = "import motionbeam\n" + "".join(blocks(page, "python"))
    for line in (["bash", "-e", "-o", "pipefail", "-c", commands], [sys.executable, "-c", program]):
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pages_with("sql")
def test_queries_run(folder, page):
    queries = [sql for block in blocks(page, "sql") for sql in block.split(";") if sql.strip()]
    counts = [len(motionbeam.query(folder / "demo-run", sql)) for sql in queries]
    assert any(counts)


@pages_with("console")
def test_other_commands_have_real_options_and_settings(page):
    lines = "".join(blocks(page, "console")).replace("\\\n", "").splitlines()
    commands = typer.main.get_command(app).commands
    for _, name, *arguments in (shlex.split(one) for one in lines if one.startswith("motionbeam ")):
        context = commands[name].make_context(name, arguments)
        configs = [str(ROOT / path) for path in context.params.get("config") or ()]
        changes = read_changes(configs, context.params.get("set_") or ())
        take_beam_args(changes)
        motionbeam.Settings().updated(changes)
        assert all(extra.startswith("--") for extra in context.args)


@pages_with("yaml")
def test_settings_are_valid(page):
    for changes in map(yaml.safe_load, blocks(page, "yaml")):
        take_beam_args(changes)
        assert motionbeam.Settings().updated(changes)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
