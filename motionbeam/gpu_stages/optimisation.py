"""The training steps, and checkpoints from which they go on as if undisturbed."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from motionbeam.gpu_stages.anchor_tubes import AnchorTubes
from motionbeam.gpu_stages.devices import BatchSize, Hardware
from motionbeam.gpu_stages.loader import Batch, augmented_images
from motionbeam.gpu_stages.loss import match, multibox_loss
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.schemas.detector_settings import TrainingSettings
from motionbeam.schemas.errors import MotionbeamError
from motionbeam.store import files

_REPORT_STEPS = 20  # reading the loss makes the program wait for a GPU
_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 10.0


def learning_rate(settings: TrainingSettings, step: int) -> float:
    """The rate of a step, counted from 1."""
    if settings.decay_steps is not None:
        return settings.learning_rate / 10 ** sum(step > decay for decay in settings.decay_steps)
    progress = step / (settings.steps + 1)
    factor = min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
    return settings.learning_rate * factor


class Trainer:
    def __init__(
        self, network: TraMNet, anchors: AnchorTubes, settings: TrainingSettings, hardware: Hardware
    ) -> None:
        self.network = network.to(hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.losses: list[tuple[int, float]] = []  # a step, and the mean since the entry before
        self._anchors, self._settings, self._hardware = anchors, settings, hardware
        self._pairs_at_once = BatchSize(settings.batch_size)
        parameters = list(network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim == 4]},  # only kernels decay
            {"params": [p for p in parameters if p.ndim != 4], "weight_decay": 0.0},
        ]
        self._optimiser = (
            torch.optim.SGD(groups, momentum=settings.momentum, weight_decay=settings.weight_decay)
            if settings.optimiser == "sgd"
            else torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        )
        self._scaler = torch.GradScaler(
            hardware.device.type, enabled=hardware.dtype == torch.float16
        )

    @property
    def steps_done(self) -> int:
        """As of the last report, which is also when checkpoints are written."""
        return self.losses[-1][0] if self.losses else 0

    def run(
        self, batches: Iterable[Batch], checkpoint: str, on_loss: Callable[[int, float], None]
    ) -> None:
        """Train on the batches of the remaining steps, and keep `checkpoint` up to date."""
        recent, saved_at = [], time.monotonic()
        for step, batch in enumerate(batches, self.steps_done + 1):
            recent.append(self.step(batch, step))
            if step % _REPORT_STEPS and step < self._settings.steps:
                continue
            loss = torch.stack(recent).mean().item()
            recent.clear()
            if not math.isfinite(loss):
                raise MotionbeamError(
                    f"the loss became {loss} by step {step}; lower training.learning_rate "
                    f"from {self._settings.learning_rate}"
                )
            self.losses.append((step, loss))
            is_due = time.monotonic() - saved_at >= self._settings.checkpoint_seconds
            if is_due and step < self._settings.steps:
                self._save(checkpoint)
                saved_at = time.monotonic()
            on_loss(step, loss)

    def step(self, batch: Batch, number: int) -> Tensor:
        """Take step `number`, from 1, and return its loss."""
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate(self._settings, number)
        # As one item, so that the whole batch starts again, in smaller parts, if memory runs out.
        [loss] = self._pairs_at_once.map(lambda _: self._find_gradients(batch), [batch])
        self._scaler.unscale_(self._optimiser)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss

    def _find_gradients(self, batch: Batch) -> Tensor:
        """Sum the gradients of the batch's parts, and return its loss."""
        columns = (tensor.split(self._pairs_at_once.size) for tensor in batch)
        parts, anchors = list(map(Batch, *columns)), self._anchors.boxes
        positives, losses = None, []
        if len(parts) > 1:
            counts = [match(anchors, part.boxes, part.labels)[0].count_nonzero() for part in parts]
            positives = torch.stack(counts).sum()
        self._optimiser.zero_grad()
        for part in parts:
            images = augmented_images(part, self.network)
            with self._hardware.autocast():
                halves = self.network(images).unflatten(0, part.pixels.shape[:2]).unbind(1)
            outputs = self._anchors.join(halves[0], halves[-1])
            loss = multibox_loss(outputs, anchors, part.boxes, part.labels, positives)
            self._scaler.scale(loss).backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def resume(self, checkpoint: str) -> None:
        tensors = safetensors.torch.load(files.read_bytes(checkpoint))
        self.losses = [(int(step), loss) for step, loss in tensors["losses"].tolist()]
        self.network.load_state_dict({name: tensors[name] for name in self.network.state_dict()})
        parameters = dict(self.network.named_parameters())
        for entry, saved in tensors.items():
            name, _, key = entry.partition(":")
            if key:
                parameter = parameters[name]
                # Fused AdamW needs each moment laid out in memory as its parameter is.
                like = saved if key == "step" else parameter
                state = torch.empty_like(like, device=parameter.device).copy_(saved)
                self._optimiser.state[parameter][key] = state

    def _save(self, checkpoint: str) -> None:
        tensors = self.network.state_dict()
        tensors["losses"] = torch.tensor(self.losses, dtype=torch.float64)
        for name, parameter in self.network.named_parameters():
            for key, value in self._optimiser.state.get(parameter, {}).items():
                tensors[f"{name}:{key}"] = value
        save_tensors(checkpoint, tensors)


def save_tensors(url: str, tensors: dict[str, Tensor]) -> None:
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    files.write_bytes(url, safetensors.torch.save(plain))
