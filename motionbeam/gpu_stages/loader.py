"""Training batches straight from video files.

Seeking to each pair is slow, so pairs are drawn a pool at a time, and one pass over each video
fills its places in the pool while the pool before is being trained on. A pool depends only on the
seed and its number, so resumed training sees what undisturbed training would have.
"""

from collections import defaultdict
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from motionbeam.gpu_stages.devices import Hardware
from motionbeam.gpu_stages.frames import InputReader
from motionbeam.gpu_stages.network import TraMNet
from motionbeam.gpu_stages.streams import CHANNELS, FLOW_STACK, STILL, InputFormat
from motionbeam.schemas.detector_settings import TubeSettings
from motionbeam.schemas.errors import MotionbeamError, VideoError
from motionbeam.schemas.records import Video
from motionbeam.tubes.augmentation import draw_colour_maps, draw_windows, move_boxes
from motionbeam.tubes.pairs import PairSampler
from motionbeam.tubes.tracks import AnnotatedVideo
from motionbeam.video.decoding import VideoReader


class Batch(NamedTuple):
    pixels: Tensor  # (n, 2 or for single frames 1, size, size, channels) bytes, not yet augmented
    windows: Tensor  # (n, 4), from `draw_windows`
    colour_maps: Tensor  # (n, 3, 4), from `draw_colour_maps`
    boxes: Tensor  # (n, actors, 2, 4), as seen through the windows
    labels: Tensor  # (n, actors)


def training_batches(
    sampler: PairSampler, settings: TubeSettings, hardware: Hardware, seed: int, first_step: int
) -> Generator[Batch]:
    """The batches of steps `first_step` onwards, on the device."""
    size, steps = settings.training.batch_size, settings.training.steps
    # A pool of flow takes no more memory than one of RGB.
    pool_pairs = (
        settings.training.pool_pairs * CHANNELS["rgb"] // CHANNELS[settings.detector.stream]
    )
    pool_steps = max(pool_pairs // size, 1)
    # One thread plans the next pool, and the others decode it.
    threads = ThreadPoolExecutor(hardware.decoders + 1)

    def fill(start: int) -> Future[Batch]:
        count = size * min(pool_steps, steps - start)
        random = np.random.default_rng([seed, start])
        return threads.submit(_fill_pool, sampler, count, random, settings, threads)

    try:
        starts = range(first_step - first_step % pool_steps, steps, pool_steps)
        coming = fill(starts[0])
        for start in starts:
            pool = coming.result()
            if start != starts[-1]:
                coming = fill(start + pool_steps)
            for first in range(max(first_step - start, 0) * size, len(pool.pixels), size):
                parts = (part[first : first + size] for part in pool)
                # Only a batch is pinned, as PyTorch rounds pinned memory up to a power of two.
                parts = (part.pin_memory() if hardware.is_gpu else part for part in parts)
                yield Batch(*(part.to(hardware.device, non_blocking=True) for part in parts))
    finally:
        threads.shutdown(cancel_futures=True)


def augmented_images(batch: Batch, network: TraMNet) -> Tensor:
    """The network's input (frames, channels, size, size), with a pair's frames side by side."""
    images = batch.pixels.flatten(0, 1).permute(0, 3, 1, 2).contiguous().float()
    windows = batch.windows.repeat_interleave(batch.pixels.shape[1], dim=0)
    if network.stream == "rgb":
        maps = batch.colour_maps.repeat_interleave(batch.pixels.shape[1], dim=0)
        from_bgr = maps[..., :3].flip(-1)
        images = torch.baddbmm(maps[..., 3:], from_bgr, images.flatten(2)).view_as(images)
    else:  # motion is magnified and mirrored with the picture
        sides = (windows[:, 2:] - windows[:, :2]).repeat(1, FLOW_STACK)
        images = images.sub_(STILL).div_(sides[..., None, None]).add_(STILL)
    # grid_sample's coordinates run from -1 to 1. Its zero padding is the mean colour, or no motion.
    start, end = (2 * windows - 1).unflatten(1, (2, 2)).unbind(1)
    size = images.shape[-1]
    along = (torch.arange(size, device=images.device) + 0.5) / size
    x, y = torch.lerp(start[..., None], end[..., None], along).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    images = network.normalise(images.clamp_(0, 255))
    images = functional.grid_sample(images, grid, align_corners=False)
    return images.contiguous(memory_format=torch.channels_last)


def _fill_pool(
    sampler: PairSampler,
    count: int,
    random: np.random.Generator,
    settings: TubeSettings,
    threads: ThreadPoolExecutor,
) -> Batch:
    detector = settings.detector
    wanted = InputFormat(detector.input_size, (detector.stream,), settings.training.padding)
    samples = sampler.draw(count, random)
    shape = count, 1 if detector.single_frames else 2, wanted.size, wanted.size, wanted.channels
    pixels = torch.empty(shape, dtype=torch.uint8)
    places: dict[Video, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for video, frames, images in zip(samples.videos, samples.frames, pixels.numpy(), strict=True):
        for frame, image in zip(frames.tolist(), images, strict=False):
            places[video][frame].append(image)
    clips = [sampler.clips[video] for video in places]
    decoding = threads.map(_decode_into, clips, places.values(), [wanted] * len(clips))
    windows = draw_windows(samples.boxes, samples.labels, settings.training, random)
    truth = move_boxes(samples.boxes, samples.labels, windows)
    rest = map(torch.from_numpy, (windows, draw_colour_maps(count, random), *truth))
    list(decoding)
    return Batch(pixels, *rest)


def _decode_into(
    clip: AnnotatedVideo, places: dict[int, list[np.ndarray]], wanted: InputFormat
) -> None:
    video = clip.video
    try:
        with VideoReader(video.uri) as reader:
            inputs = InputReader(reader, video.video_id, wanted)
            for frame, targets in sorted(places.items()):
                reader.skip_to(clip.landmark_for(frame))
                if not inputs.move_to(frame):
                    raise VideoError(f"it now ends before frame {frame}")
                pixels = inputs.pixels()
                for target in targets:
                    target[:] = pixels
    except VideoError as error:
        raise MotionbeamError(
            f"{video.video_id} could be read when training began, but no longer: {error}; "
            "run the command again to resume"
        ) from error
