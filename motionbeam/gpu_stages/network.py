"""TraMNet's network, with its pooling and linear heads in factored form.

The paper stacks the 3×3 patch round cell i of one frame on the patch round cell j of another and
applies a linear layer. That is the sum of two convolutions, one read at i and one at j. So the
network gives every frame both halves, and `AnchorTubes.join` adds them for any two frames.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from motionbeam.gpu_stages.backbones import create_base
from motionbeam.gpu_stages.streams import STILL
from motionbeam.schemas.detector_settings import DetectorSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.tubes.anchors import anchor_levels

NUM_OFFSETS = 8  # an anchor micro-tube's outputs are these, then background, then the classes
_EXTRA_CHANNELS = (512, 256, 256, 256)  # of the last four levels
# Keeps the heads' first outputs, and the effect of a step on them, small. AMTnet does likewise.
HEAD_GAIN = 1 / 9
_FLOW_UNIT = 32  # levels of a flow byte that make an input of 1


class TraMNet(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: DetectorSettings, num_classes: int) -> None:
        super().__init__()
        self.levels = anchor_levels(settings.input_size)
        self.num_outputs = NUM_OFFSETS + 1 + num_classes
        self.base = create_base(settings)
        self.stream = settings.stream
        for name, of_flow in (("mean", STILL), ("std", _FLOW_UNIT)):
            of_rgb = 255 * torch.tensor(self.base.pretrained_cfg[name])  # type: ignore[index]
            values = of_rgb if self.stream == "rgb" else torch.tensor(float(of_flow))
            self.register_buffer(name, values.view(-1, 1, 1))
        channels = list(self.base.channels)
        self.extras = nn.ModuleList()
        for index in range(len(channels), len(self.levels)):
            grids = self.levels[index - 1].grid, self.levels[index].grid
            width = _EXTRA_CHANNELS[index - 2]
            self.extras.append(_extra_block(channels[-1], width, *grids))
            channels.append(width)
        self.heads = nn.ModuleList(
            nn.Conv2d(
                depth, len(level.shapes) * 2 * self.num_outputs, 3, 1, 1, padding_mode="replicate"
            )
            for depth, level in zip(channels, self.levels, strict=True)
        )
        self._settings = settings

    def normalise(self, pixels: Tensor) -> Tensor:
        """Images (..., channels, size, size), RGB or flow from 0 to 255, for `forward`."""
        return (pixels - self.mean) / self.std

    def from_bytes(self, pixels: Tensor) -> Tensor:
        """Normalised images, from its stream's channels of frames (n, size, size, channels)."""
        return self.normalise((pixels.flip(-1) if self.stream == "rgb" else pixels).movedim(-1, 1))

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Each level's (frames, channels, grid, grid), for normalised images."""
        maps = self.base(images if self.stream == "rgb" else _with_speeds(images))
        for block in self.extras:
            maps.append(block(maps[-1]))
        if any(f.shape[-1] != level.grid for f, level in zip(maps, self.levels, strict=True)):
            raise UsageError(
                f"detector.input_size {self._settings.input_size} does not suit the backbone "
                f"{self._settings.backbone!r}; try a multiple of 32, or another backbone"
            )
        return maps

    def forward(self, images: Tensor) -> Tensor:
        """(frames, anchors, 2, outputs): what a frame adds as a pair's first, and as its last."""
        halves = [
            head(features).permute(0, 2, 3, 1).reshape(len(images), -1, 2, self.num_outputs)
            for head, features in zip(self.heads, self.feature_maps(images), strict=True)
        ]
        return torch.cat(halves, dim=1).float() * HEAD_GAIN

    @torch.no_grad()
    def take_from(self, trained: "TraMNet", shared_classes: Mapping[int, int]) -> None:
        """Copy all that fits. `shared_classes` maps classes here, from 0, to those of `trained`."""
        own = self.state_dict()
        rows = {row: row for row in range(NUM_OFFSETS + 1)}
        rows |= {
            NUM_OFFSETS + 1 + new: NUM_OFFSETS + 1 + old for new, old in shared_classes.items()
        }
        for name, values in trained.state_dict().items():
            if name.startswith("heads."):
                old = values.unflatten(0, (-1, trained.num_outputs))[:, list(rows.values())]
                own[name].unflatten(0, (-1, self.num_outputs))[:, list(rows)] = old
            elif values.shape == own[name].shape:  # another input size can change an extra layer
                own[name].copy_(values)


def _with_speeds(flows: Tensor) -> Tensor:
    """Stacks of (u, v) as stacks of the paper's flow images: u, v and their magnitude."""
    u, v = flows.movedim(1, -1).unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([u, v, torch.hypot(u, v)], dim=-1).flatten(-2).movedim(-1, 1)


def _extra_block(depth: int, width: int, grid: int, next_grid: int) -> nn.Module:
    """SSD's extra layers, which halve the grid or take one cell off each of its edges."""
    reduce = nn.Conv2d(depth, width // 2, 1)
    if grid > 3 and next_grid == (grid + 1) // 2:
        shrink = nn.Conv2d(width // 2, width, 3, stride=2, padding=1)
    else:  # also avoids wrong bfloat16 gradients on the CPU when a padded grid is tiny
        shrink = nn.Conv2d(width // 2, width, grid - next_grid + 1)
    for convolution in (reduce, shrink):
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(reduce, nn.ReLU(True), shrink, nn.ReLU(True))
