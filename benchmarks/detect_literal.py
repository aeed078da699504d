"""TraMNet as the paper describes it: one pair at a time, in float32, by gathering and stacking.

The speed benchmark times this form, and the tests check the factored one against it.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from motionbeam.gpu_stages.detection import TraMNetDetector, as_step
from motionbeam.gpu_stages.frames import Frame, read_frames
from motionbeam.gpu_stages.network import HEAD_GAIN
from motionbeam.gpu_stages.suppression import best_microtubes
from motionbeam.schemas.records import Video
from motionbeam.tubes.events import VideoEnd, VideoStep
from motionbeam.tubes.transitions import cell_pairs


class LiteralDetector:
    def __init__(self, detector: TraMNetDetector) -> None:
        self._detector, network = detector, detector.networks[0]
        self._patches, self._layers = [], []
        for level, counts, head in zip(
            network.levels, detector.model.transitions, network.heads, strict=True
        ):
            cells = cell_pairs(counts, level, detector.settings.transitions)
            patches = torch.from_numpy(_patch_cells(cells, level.grid))
            self._patches.append(patches.to(detector.hardware.device))
            # One linear layer from (frame, channel, 3, 3) to (shape, output).
            by_frame = (len(level.shapes), 2, network.num_outputs)
            weight = head.weight.detach().unflatten(0, by_frame).transpose(1, 2)
            bias = head.bias.detach().view(by_frame).sum(dim=1)
            self._layers.append((weight.flatten(2).flatten(0, 1), bias.flatten()))

    @torch.inference_mode()
    def outputs(self, pair: np.ndarray) -> Tensor:
        """(tubes, outputs) for two frames (2, size, size, 3) of BGR bytes."""
        network = self._detector.networks[0]
        pixels = torch.from_numpy(pair).to(self._detector.hardware.device)
        maps = network.feature_maps(network.from_bytes(pixels))
        outputs = []
        for features, patches, layer in zip(maps, self._patches, self._layers, strict=True):
            pooled = [features[frame].flatten(1)[:, patches[:, frame]] for frame in (0, 1)]
            stacked = torch.cat(pooled).transpose(0, 1).flatten(1)  # (cell pairs, 18 × channels)
            outputs.append(functional.linear(stacked, *layer).view(-1, network.num_outputs))
        return torch.cat(outputs) * HEAD_GAIN

    def steps(self, videos: Iterable[Video]) -> Iterator[VideoStep | VideoEnd]:
        """What `detect_steps` yields."""
        detector = self._detector
        settings = detector.settings.detection
        for video in videos:
            before = None
            for item in read_frames(video, detector.input, settings.delta):
                if not isinstance(item, Frame):
                    yield item
                    continue
                if before:
                    outputs = self.outputs(np.stack([before.pixels, item.pixels]))
                    found = best_microtubes([outputs[None]], detector.anchors.boxes, settings)
                    yield as_step(before, item, found[0].cpu().numpy(), settings.padding)
                before = item


def _patch_cells(cells: np.ndarray, grid: int) -> np.ndarray:
    """The nine cells (..., 9) round each of `cells`; the border is repeated."""
    rows, columns = np.divmod(cells[..., None], grid)
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9)
    return (rows + down).clip(0, grid - 1) * grid + (columns + across).clip(0, grid - 1)
