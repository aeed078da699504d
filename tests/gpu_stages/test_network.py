import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the [tubes] extra")

import safetensors.torch
import timm
import torch

from benchmarks.detect_literal import LiteralDetector
from motionbeam.gpu_stages.anchor_tubes import decode_boxes, encode_boxes
from motionbeam.gpu_stages.detection import TraMNetDetector
from motionbeam.gpu_stages.devices import choose_hardware
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.schemas.detector_settings import DetectorSettings, TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.tubes.model import DetectorModel


@pytest.mark.parametrize(
    ("backbone", "size"),
    [
        ("vgg16.tv_in1k", 300),
        ("resnet18.a1_in1k", 224),
        ("timm/mobilenetv3_large_100.ra_in1k", 100),
    ],
)
def test_the_factored_form_equals_gather_and_stack(backbone, size):
    random = np.random.default_rng(0)
    settings = TubeSettings(DetectorSettings(backbone, "none", size))
    network = TraMNet(settings.detector, num_classes=3)
    transitions = [
        np.column_stack([random.integers(0, level.grid**2, (30, 2)), np.ones(30, int)])
        for level in network.levels
    ]
    model = DetectorModel("key", ["a", "b", "c"], settings, 0, transitions, [], [])
    detector = TraMNetDetector(model, [network], settings, choose_hardware("cpu", "float32"))
    network.train()  # untrained running statistics would let the features die away
    pair = random.integers(0, 256, (2, size, size, 3), np.uint8)
    with torch.inference_mode():
        halves = detector.halves(torch.from_numpy(pair))
        factored = detector.anchors.join(halves[:1], halves[1:])[0]
        swapped = detector.anchors.join(halves[1:], halves[:1])[0]
    literal = LiteralDetector(detector).outputs(pair)
    assert (factored - literal).norm() < 1e-5 * literal.norm()
    assert (swapped - literal).norm() > 1e-2 * literal.norm()
    if size == 300:
        assert halves.shape[1] == 8732
        assert [head.in_channels for head in network.heads] == [512, 1024, 512, 256, 256, 256]


def test_first_weights_come_from_a_local_file(tmp_path):
    weights, path = timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors"
    safetensors.torch.save_file(weights, path)
    network = TraMNet(DetectorSettings("test_resnet", str(path), 64), 1)
    assert torch.equal(network.base.features.conv1[0].weight, weights["conv1.0.weight"])
    with pytest.raises(UsageError, match=r"cannot build detector\.backbone 'resnet18'"):
        TraMNet(DetectorSettings("resnet18", str(path)), 1)


@pytest.mark.parametrize(
    ("backbone", "weights", "message"),
    [
        ("resnet19", "none", "no timm model"),
        ("test_vit", "none", "cannot build"),
        ("resnet18", "absent.safetensors", "hub, none or a file"),
    ],
)
def test_unusable_backbones_are_explained(backbone, weights, message):
    with pytest.raises(UsageError, match=message):
        TraMNet(DetectorSettings(backbone, weights), 1)


def test_offsets_use_the_variances_of_ssd():
    anchor, box = torch.tensor([0.2, 0.2, 0.4, 0.6]), torch.tensor([0.12, 0.2, 0.52, 0.6])
    offsets = encode_boxes(box, anchor)
    assert offsets.tolist() == pytest.approx([1, 0, 5 * np.log(2), 0], abs=1e-5)
    torch.testing.assert_close(decode_boxes(offsets, anchor), box)


def test_workers_are_spread_over_the_gpus_and_cuda_needs_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert str(choose_hardware("auto", "float32")) == "cpu, float32"
    with pytest.raises(UsageError, match="finds no CUDA GPU"):
        choose_hardware("cuda", "auto")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    chosen = [choose_hardware("auto", "auto", index) for index in range(3)]
    assert [hardware.device.index for hardware in chosen] == [0, 1, 0]
    assert chosen[0].dtype == torch.float16
