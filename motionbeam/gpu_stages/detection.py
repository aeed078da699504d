"""Run a trained detector on videos. Each frame passes the network once, in a shared batch."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from motionbeam.geometry import box_area
from motionbeam.gpu_stages.anchor_tubes import AnchorTubes
from motionbeam.gpu_stages.devices import BatchSize, Hardware, choose_hardware
from motionbeam.gpu_stages.frames import Frame, read_ahead
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.gpu_stages.streams import CHANNELS, InputFormat
from motionbeam.gpu_stages.suppression import best_microtubes
from motionbeam.schemas.detector_settings import Padding, TubeSettings
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import Video
from motionbeam.store import files
from motionbeam.tubes.events import VideoEnd, VideoStep, VideoTubes, link_videos
from motionbeam.tubes.microtubes import MicroTubes
from motionbeam.tubes.model import DetectorModel, read_model, require_fusable
from motionbeam.tubes.padding import padding_offset

# A GPU works on these while the oldest batch's results are linked.
_BATCHES_AHEAD = 2
_MAX_BATCH_OUTPUTS = 2**27  # transitions.offsets can make millions of anchor micro-tubes


class TraMNetDetector:
    """A model on its device. Of `settings` it uses transitions, detection and linking.

    `networks` are the model's own and any whose scores are fused with it, on the same anchors.
    """

    def __init__(
        self,
        model: DetectorModel,
        networks: Sequence[TraMNet],
        settings: TubeSettings,
        hardware: Hardware,
    ) -> None:
        self.model, self.settings, self.hardware = model, settings, hardware
        self.networks = [
            network.to(hardware.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
            for network in networks
        ]
        self.anchors = AnchorTubes(
            networks[0].levels, model.transitions, settings.transitions, hardware.device
        )
        detection = settings.detection
        streams = tuple(network.stream for network in networks)
        self.input = InputFormat(model.settings.detector.input_size, streams, detection.padding)
        outputs = len(self.anchors.boxes) * sum(network.num_outputs for network in networks)
        usual = min(64 if hardware.is_gpu else 8, max(1, _MAX_BATCH_OUTPUTS // outputs))
        self.batch = BatchSize(detection.batch_size or usual)
        self.linking, self.trim = model.linking(settings.linking), model.trims(detection)
        self._halves = torch.compile(self.halves) if detection.compile else self.halves

    @property
    def device(self) -> str:
        """Such as "cuda:1 (NVIDIA L4), bfloat16"."""
        return str(self.hardware)

    def microtubes(
        self, videos: Iterable[Video], on_batch: Callable[[Video, int], None] | None = None
    ) -> Iterator[VideoStep | VideoEnd]:
        return detect_steps(self, videos, on_batch)

    def halves(self, pixels: Tensor) -> Tensor:
        """The networks' results, joined along their outputs, for frames in the `input` format."""
        parts = pixels.split([CHANNELS[stream] for stream in self.input.streams], dim=-1)
        with self.hardware.autocast():
            results = [
                network(network.from_bytes(part))
                for network, part in zip(self.networks, parts, strict=True)
            ]
        return results[0] if len(results) == 1 else torch.cat(results, dim=-1)

    @torch.inference_mode()
    def start_batch(
        self, frames: Sequence[Frame], previous: Tensor | None
    ) -> tuple[Callable[[], np.ndarray], Tensor]:
        """Begin on `best_microtubes` of each frame paired with the one before it, or with itself.

        Returns a function that waits for them, and the `previous` to pass with the next batch.
        """
        is_gpu, count = self.hardware.is_gpu, len(frames)
        # A new shape would be planned or compiled anew, so there a short batch is padded.
        rows = self.batch.size if is_gpu or self.settings.detection.compile else count
        pixels = torch.empty((rows, *frames[0].pixels.shape), dtype=torch.uint8, pin_memory=is_gpu)
        np.stack([frame.pixels for frame in frames], out=pixels.numpy()[:count])
        last = self._halves(pixels.to(self.hardware.device, non_blocking=True))[:count]
        first = last
        if not self.model.settings.detector.single_frames:
            first = torch.cat([last[:1] if previous is None else previous, last[:-1]])
        outputs = self.anchors.join(first, last).chunk(len(self.networks), dim=-1)
        found = best_microtubes(outputs, self.anchors.boxes, self.settings.detection)
        found = found.to("cpu", non_blocking=True)
        arrival = torch.cuda.current_stream(self.hardware.device).record_event() if is_gpu else None

        def wait() -> np.ndarray:
            if arrival:
                arrival.synchronize()
            return found.numpy()

        return wait, last[-1:]


def load_network(folder: str, model: DetectorModel) -> TraMNet:
    network = TraMNet(replace(model.settings.detector, weights="none"), len(model.classes))
    url = model.weights_url(folder)
    try:
        network.load_state_dict(safetensors.torch.load(files.read_bytes(url)))
    except (FileNotFoundError, safetensors.SafetensorError, RuntimeError) as error:
        raise UsageError(
            f"the detector's weights, {url}, are missing or damaged; copy the whole model folder"
        ) from error
    return network


def load_detector(
    folder: str, settings: TubeSettings, device_index: int = 0, flow_folder: str | None = None
) -> TraMNetDetector:
    """The model in `folder`, on GPU `device_index` modulo the number of GPUs, or on the CPU.

    With `flow_folder`, that flow model's scores are fused with its own.
    """
    detection = settings.detection
    hardware = choose_hardware(detection.device, detection.precision, device_index)
    model = read_model(folder)
    networks = [load_network(folder, model)]
    if flow_folder is not None:
        flow = read_model(flow_folder)
        require_fusable(model, flow)
        networks.append(load_network(flow_folder, flow))
    return TraMNetDetector(model, networks, settings, hardware)


def detect_tubes(
    detector: TraMNetDetector,
    videos: Iterable[Video],
    on_batch: Callable[[Video, int], None] | None = None,
) -> Iterator[VideoTubes | VideoEnd]:
    """For each video in order: any number of VideoTubes, then VideoDone or VideoFailed.

    `on_batch` is told the video and frame that each finished batch reached.
    """
    steps = detect_steps(detector, videos, on_batch)
    return link_videos(steps, detector.model.classes, detector.linking, detector.trim)


def detect_steps(
    detector: TraMNetDetector,
    videos: Iterable[Video],
    on_batch: Callable[[Video, int], None] | None = None,
) -> Iterator[VideoStep | VideoEnd]:
    """Like `detect_tubes`, but with each step's micro-tubes in place of the linked tubes."""
    wanted, delta, before = detector.input, detector.settings.detection.delta, None
    with contextlib.closing(read_ahead(videos, wanted, delta, detector.hardware.decoders)) as items:
        for batch, found in _run_batches(detector, items):
            results = iter(found)
            for item in batch:
                if not isinstance(item, Frame):
                    before = None
                    yield item
                    continue
                result = next(results)
                if detector.model.settings.detector.single_frames:
                    if item is not before:  # a lone frame comes twice
                        yield as_step(item, item, result, wanted.padding)
                elif before:  # a video's first frame has no pair yet
                    yield as_step(before, item, result, wanted.padding)
                before = item
            if on_batch and before:
                on_batch(before.video, before.number)


def as_step(first: Frame, last: Frame, found: np.ndarray, padding: Padding) -> VideoStep:
    """One pair's `best_microtubes` in source pixels."""
    classes, slots = np.nonzero(found[..., -1])
    rows, info = found[classes, slots], last.info
    size = np.array([info.width, info.height] * 2, np.float32)
    boxes = rows[:, :-1].reshape(-1, 2, 4) * (size + np.array(padding * 2, np.float32))
    if any(padding):
        boxes -= [
            padding_offset(one.video.video_id, one.number, padding) * 2 for one in (first, last)
        ]
        boxes = boxes.clip(0, size)
        is_inside = box_area(boxes).all(axis=1)
        boxes, rows, classes = boxes[is_inside], rows[is_inside], classes[is_inside]
    microtubes = MicroTubes(first.number, last.number, boxes, rows[:, -1], classes)
    return VideoStep(last.video, info, microtubes)


def _run_batches(
    detector: TraMNetDetector, items: Iterable[Frame | VideoEnd]
) -> Iterator[tuple[list[Frame | VideoEnd], list[np.ndarray]]]:
    """Runs of `items`, each with one result for every frame in it."""
    running: deque[tuple[list[Frame | VideoEnd], list[Callable[[], np.ndarray]]]] = deque()
    previous = None

    def start(frames: Sequence[Frame]) -> Callable[[], np.ndarray]:
        nonlocal previous
        wait, previous = detector.start_batch(frames, previous)
        return wait

    def oldest() -> tuple[list[Frame | VideoEnd], list[np.ndarray]]:
        batch, waits = running.popleft()
        return batch, [result for wait in waits for result in wait()]

    for batch, frames in _batches(items, detector.batch.size):
        running.append((batch, detector.batch.map(start, frames)))
        if len(running) > _BATCHES_AHEAD * detector.hardware.is_gpu:
            yield oldest()
    while running:
        yield oldest()


def _batches(
    items: Iterable[Frame | VideoEnd], size: int
) -> Iterator[tuple[list[Frame | VideoEnd], list[Frame]]]:
    batch: list[Frame | VideoEnd] = []
    frames: list[Frame] = []
    for item in items:
        batch.append(item)
        if isinstance(item, Frame):
            frames.append(item)
        if len(frames) == size:
            yield batch, frames
            batch, frames = [], []
    yield batch, frames
