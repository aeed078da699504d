"""Pairs a second in training from video files, beside the same steps on batches on the device.

training.steps should cover several pools. The first pool, which nothing can overlap, is not timed.
"""

import tempfile
import time
from collections.abc import Iterable
from itertools import cycle, islice

from benchmarks.detect_inputs import parse_inputs
from motionbeam.gpu_stages.anchor_tubes import AnchorTubes
from motionbeam.gpu_stages.devices import choose_hardware
from motionbeam.gpu_stages.loader import Batch, training_batches
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.gpu_stages.optimisation import Trainer
from motionbeam.gpu_stages.training import read_clips
from motionbeam.gpu_stages.training_videos import inspect_for_training
from motionbeam.tubes.pairs import PairSampler
from motionbeam.tubes.transitions import count_transitions


def pairs_per_second(trainer: Trainer, batches: Iterable[Batch]) -> float:
    start, pairs = time.perf_counter(), 0
    for number, batch in enumerate(batches, 1):
        loss = trainer.step(batch, number)
        pairs += len(batch.labels)
    loss.item()  # waits for the device
    return pairs / (time.perf_counter() - start)


def main() -> None:
    inputs = parse_inputs(__doc__)
    settings, training = inputs.settings, inputs.settings.training
    hardware = choose_hardware(training.device, training.precision)
    with tempfile.TemporaryDirectory() as folder:
        found = inspect_for_training(inputs.train, folder, hardware.decoders, max)
    classes, clips = read_clips(list(found.sources.values()), inputs.annotations)
    sampler = PairSampler(clips, classes, training)
    network = TraMNet(settings.detector, len(classes))
    transitions = count_transitions(sampler.microtubes(), network.levels)
    anchors = AnchorTubes(network.levels, transitions, settings.transitions, hardware.device)
    trainer = Trainer(network, anchors, training, hardware)

    batches = training_batches(sampler, settings, hardware, inputs.seed, 0)
    resident = list(islice(batches, training.pool_pairs // training.batch_size))
    pairs_per_second(trainer, resident)
    from_files = pairs_per_second(trainer, batches)
    on_device = pairs_per_second(trainer, islice(cycle(resident), training.steps - len(resident)))
    print(f"{settings.detector.backbone} on {hardware}, {training.batch_size} pairs a step")
    print(f"from files: {from_files:.0f} pairs/s; on the device: {on_device:.0f} pairs/s")
    print(f"{from_files / on_device:.0%} of the device's rate")


if __name__ == "__main__":
    main()
