"""Embed moments of videos with a pretrained image or video network."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image

from motionbeam.encoding.layout import MAX_EMBEDDING
from motionbeam.gpu_stages.devices import BatchSize, choose_hardware
from motionbeam.gpu_stages.frames import in_threads
from motionbeam.gpu_stages.pretrained import load_network, load_processor
from motionbeam.opencv import cv2
from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import VideoError
from motionbeam.schemas.records import Faults, Video
from motionbeam.schemas.settings import AppearanceSettings, VideoSettings
from motionbeam.video.decoding import VideoReader
from motionbeam.video.preparation import View

_BATCHES_AHEAD = 2  # that each decoding thread may hold


class Request(NamedTuple):
    video: Video  # with any crop or regions
    moments: Sequence[Sequence[int]]  # the rising frames of each, as many as the network takes


class Embedded(NamedTuple):
    embeddings: np.ndarray  # (moments × regions, d) float32
    faults: Faults


class Embedder:
    """The network in a local folder, which takes `num_frames` at a time: 1 if it is for images."""

    def __init__(
        self, folder: str, num_frames: int, settings: AppearanceSettings, device_index: int = 0
    ) -> None:
        self.hardware = choose_hardware(settings.device, settings.precision, device_index)
        network, missing = load_network(transformers.AutoModel, folder, self.hardware.dtype)
        # A classifier's checkpoint lacks the pooler of its base model, whose output is not used.
        if missing := {name for name in missing if not name.startswith("pooler.")}:
            raise ValueError(f"it lacks {len(missing)} of its weights, such as {min(missing)}")
        self._network, self._is_video = network.to(self.hardware.device), num_frames > 1
        has_own = os.path.exists(os.path.join(folder, "video_preprocessor_config.json"))
        kind = transformers.AutoVideoProcessor if has_own else transformers.AutoImageProcessor
        self._processor = load_processor(kind, folder)
        frames = settings.batch_size or (128 if self.hardware.is_gpu else 8)
        self._batch = BatchSize(max(1, frames // num_frames))
        self._input, blank = self._inputs([np.zeros((32, 32, 3), np.uint8)] * num_frames).popitem()
        # An unsuitable network fails here, and so ends the job before any video is blamed.
        if (size := self.run([blank]).shape[1]) > MAX_EMBEDDING:
            raise ValueError(
                f"its embedding has {size:,} values, over the limit of {MAX_EMBEDDING:,}"
            )

    def embed(self, requests: Iterable[Request]) -> Iterator[Embedded | VideoError]:
        """A result for each request in turn. Threads decode the next ones meanwhile."""
        inputs: list[torch.Tensor] = []
        rows: list[np.ndarray] = []
        ends: deque[tuple[int, Faults | VideoError]] = deque()  # after so many moments of its own
        count, size = 0, self._batch.size
        read = in_threads(map(self._read, requests), _BATCHES_AHEAD * size, self.hardware.decoders)
        with contextlib.closing(read):
            for item in itertools.chain(read, [None]):
                if is_moment := isinstance(item, torch.Tensor):
                    inputs.append(item)
                    count += 1
                elif item is not None:
                    ends.append((count, item))
                    count = 0
                # On a CPU a batch ends with its video, so that no other video affects its rounding.
                is_due = item is None or not (is_moment or self.hardware.is_gpu)
                if is_due or len(inputs) == size:
                    rows.extend(itertools.chain(*self._batch.map(self.run, inputs)))
                    inputs = []
                while ends and ends[0][0] <= len(rows):
                    length, end = ends.popleft()
                    own, rows = rows[:length], rows[length:]
                    yield Embedded(np.array(own), end) if isinstance(end, Faults) else end

    def prepare(self, frames: Sequence[np.ndarray]) -> torch.Tensor:
        """The network's input for one moment's BGR frames, by its own preprocessing."""
        return self._inputs([cv2.cvtColor(one, cv2.COLOR_BGR2RGB) for one in frames])[self._input]

    @torch.inference_mode()
    def run(self, inputs: Sequence[torch.Tensor]) -> np.ndarray:
        """(moments, d) embeddings."""
        network, batch = self._network, {self._input: torch.cat(list(inputs))}
        batch[self._input] = batch[self._input].to(self.hardware.device, self.hardware.dtype)
        features = "get_video_features" if self._is_video else "get_image_features"
        if hasattr(network, features):  # it was trained to match text, and has its own embedding
            embeddings = getattr(network, features)(**batch).pooler_output
        else:
            embeddings = _pooled(network(**batch))
        heartbeat.beat()
        return embeddings.float().cpu().numpy()

    def _inputs(self, frames: list[np.ndarray]) -> dict[str, Any]:
        images = list(map(Image.fromarray, frames))  # the one form that every processor takes
        found = self._processor([images] if self._is_video else images, return_tensors="pt")
        return {name: found[name] for name in found if name.startswith("pixel_values")}

    def _read(self, request: Request) -> Iterator[torch.Tensor | Faults | VideoError]:
        video, frame, reached = request.video, None, -1
        try:
            with VideoReader(video.uri, video.landmark) as reader:
                size = reader.info.width, reader.info.height
                crops = video.crops
                views = [View(*size, VideoSettings(crop, short_side=None)) for crop in crops]
                for numbers in request.moments:
                    frames = []
                    for number in numbers:
                        if reached != (reached := number):  # a short video's frames repeat
                            frame = next(reader.frames(number, number), frame)
                        if frame is None:
                            raise VideoError(f"the video ends before frame {number}")
                        frames.append(frame)
                    yield from (self.prepare(list(map(one.prepare, frames))) for one in views)
            yield reader.faults
        except VideoError as error:
            yield error


def _pooled(outputs: Any) -> torch.Tensor:
    """The first of (n, tokens, d) states with the others' mean, or a network's own pooling of maps.

    Only the network knows whether its maps have their channels first or last.
    """
    if (states := outputs.last_hidden_state).ndim == 4:
        return outputs.pooler_output.flatten(1)
    return torch.cat([states[:, 0].float(), states[:, 1:].float().mean(1)], 1)
