import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.tubes.model import DetectorModel, read_model, write_model

RECIPES = sorted(
    path
    for pattern in ("ucf4-tubes-*", "ucf101-24*", "daly*", "tramnet-*", "*-l.yaml")
    for path in (Path(__file__).parents[2] / "configs").glob(pattern)
)


@pytest.fixture
def folder(tmp_path):
    settings = TubeSettings().updated({"training": {"deltas": [5]}})
    transitions = [np.array([[0, 1, 9]]), np.empty((0, 3), int)]
    write_model(str(tmp_path), DetectorModel("k", ["a"], settings, 0, transitions, ["v"], []))
    return tmp_path


def test_a_model_is_read_back_without_torch(folder):
    model = read_model(str(folder))
    assert model.settings.training.deltas == (5,)
    assert [counts.shape for counts in model.transitions] == [(1, 3), (0, 3)]
    code = "import sys, motionbeam.tubes.events; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_from_before_fine_tuning_and_relative_trimming_keeps_its_ways(folder):
    plain = json.loads((folder / "model.json").read_text())
    for name in ("trim_ratio", "started_from", "inherited_videos", "inherited_content"):
        del plain[name]
    (folder / "model.json").write_text(json.dumps(plain))
    model, linking = read_model(str(folder)), TubeSettings().linking
    assert (model.seen_videos, model.linking(linking)) == (["v"], linking)
    assert replace(model, trim_ratio=0.3).linking(linking).trim_ratio == 0.3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"format_version": 99}), "its format is 99"),
        (json.dumps({"format_version": 1}), "it lacks 'key'"),
        ("{", "not a usable detector"),
    ],
)
def test_an_unusable_model_is_explained(folder, text, message):
    (folder / "model.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_model(str(folder))


def test_a_missing_model_is_explained(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_model(str(tmp_path))


@pytest.mark.parametrize("word", ["on", "off", "auto"])
def test_trimming_can_be_typed_bare_in_yaml(word):
    settings = TubeSettings().updated(yaml.safe_load(f"detection: {{trimming: {word}}}"))
    assert settings.detection.trimming == word


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.name)
def test_recipes_are_valid_settings(recipe):
    assert TubeSettings().updated(yaml.safe_load(recipe.read_text())) != TubeSettings()
