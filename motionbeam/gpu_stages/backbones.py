"""timm networks as SSD bases: each turns images into the feature maps of the finest levels."""

from itertools import pairwise
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from motionbeam.gpu_stages.streams import FLOW_STACK
from motionbeam.schemas.detector_settings import DetectorSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.store import files

_STRIDES = (8, 16, 32)


class VggBase(nn.Module):
    """SSD's VGG-16: conv4_3 at stride 8, and the classifier as convolutions at stride 16."""

    channels = (512, 1024)
    _AFTER_CONV4_3 = 23

    def __init__(self, vgg: nn.Module) -> None:
        super().__init__()
        self.pretrained_cfg = vgg.pretrained_cfg
        layers = list(vgg.get_submodule("features").children())[:-1]
        for layer in layers:
            if isinstance(layer, nn.MaxPool2d):
                layer.ceil_mode = True
        # As in SSD, fc6 and fc7 keep every fourth channel, and fc6 every third tap.
        fc = vgg.get_submodule("pre_logits").state_dict()
        conv6, conv7 = nn.Conv2d(512, 1024, 3, padding=6, dilation=6), nn.Conv2d(1024, 1024, 1)
        conv6.load_state_dict(
            {"weight": fc["fc1.weight"][::4, :, ::3, ::3], "bias": fc["fc1.bias"][::4]}
        )
        conv7.load_state_dict({"weight": fc["fc2.weight"][::4, ::4], "bias": fc["fc2.bias"][::4]})
        layers += [nn.MaxPool2d(3, 1, 1), conv6, nn.ReLU(True), conv7, nn.ReLU(True)]
        self.lower = nn.Sequential(*layers[: self._AFTER_CONV4_3])
        self.upper = nn.Sequential(*layers[self._AFTER_CONV4_3 :])
        self.scale = nn.Parameter(torch.full((512, 1, 1), 20.0))

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.lower(images)
        length = torch.linalg.vector_norm(fine, dim=1, keepdim=True).clamp(min=1e-4)
        normalised = fine / length.to(fine.dtype) * self.scale.to(fine.dtype)
        return [normalised, self.upper(fine)]


class StridedBase(nn.Module):
    """Any other timm network's last feature maps at strides 8, 16 and 32.

    A light network's finer maps are too shallow to tell actions apart, so each also receives
    the next coarser one, as in a feature pyramid.
    """

    def __init__(self, features: nn.Module) -> None:
        super().__init__()
        self.pretrained_cfg = features.pretrained_cfg
        self.features = features
        described = features.feature_info.get_dicts()  # type: ignore[operator, union-attr]
        by_stride = {entry["reduction"]: index for index, entry in enumerate(described)}
        if not by_stride.keys() >= set(_STRIDES):
            raise ValueError(f"its feature maps have strides {list(by_stride)}, not {_STRIDES}")
        self._chosen = [by_stride[stride] for stride in _STRIDES]
        self.channels = tuple(described[index]["num_chs"] for index in self._chosen)
        self.top_down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(coarse, fine, 1, bias=False), nn.BatchNorm2d(fine), nn.ReLU())
            for fine, coarse in pairwise(self.channels)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        every = self.features(images)
        maps = [every[index] for index in self._chosen]
        for index in reversed(range(len(self.top_down))):
            context = self.top_down[index](maps[index + 1])
            maps[index] = maps[index] + functional.interpolate(context, maps[index].shape[-2:])
        return maps


def create_base(settings: DetectorSettings) -> VggBase | StridedBase:
    """The base with its first weights, or UsageError."""
    name, weights = settings.backbone.removeprefix("timm/"), settings.weights
    if not timm.is_model(name):
        raise UsageError(
            f"detector.backbone is {settings.backbone!r}, which is no timm model; "
            "try vgg16.tv_in1k, resnet18.a1_in1k or mobilenetv3_large_100.ra_in1k"
        )
    source = {}
    if weights not in ("hub", "none"):
        if not (files.is_local(weights) and Path(files.absolute(weights)).is_file()):
            raise UsageError(
                f"detector.weights is {weights!r}, but must be hub, none or a file on this machine"
            )
        source["file"] = files.absolute(weights)
    is_vgg = name.partition(".")[0] == "vgg16"
    try:
        model = timm.create_model(
            name,
            pretrained=weights != "none",
            pretrained_cfg_overlay=source,
            features_only=not is_vgg,
            # timm repeats the first layer's kernels, and divides them to keep its response.
            in_chans=3 * FLOW_STACK if settings.stream == "flow" else 3,
        )
        return VggBase(model) if is_vgg else StridedBase(model)
    except Exception as error:  # timm, the hub's client and each file format have their own
        raise UsageError(
            f"cannot build detector.backbone {name!r} with detector.weights {weights!r}: "
            f"{str(error)[:300]}; choose another backbone, or give a checkpoint of this one"
        ) from error
