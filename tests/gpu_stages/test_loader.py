from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the [tubes] extra")

from motionbeam.gpu_stages.devices import choose_hardware
from motionbeam.gpu_stages.loader import augmented_images, training_batches
from motionbeam.gpu_stages.training import read_clips
from motionbeam.gpu_stages.training_videos import inspect_for_training
from motionbeam.schemas.errors import MotionbeamError
from motionbeam.tubes.augmentation import draw_colour_maps
from motionbeam.tubes.pairs import PairSampler

SIZE = 128


@pytest.fixture
def first_batch(figures, tiny_settings, tmp_path):
    training = {"steps": 1, "batch_size": 128, "max_zoom_out": 3, "min_crop": 0.3, "deltas": [9]}
    found = inspect_for_training(figures.videos, str(tmp_path), 2, max)

    def load(videos, stream="rgb", padding=(0, 0)):
        detector = {"input_size": SIZE, "stream": stream}
        settings = tiny_settings.updated(
            {"training": training | {"padding": padding}, "detector": detector}
        )
        sources = [replace(found.sources[video.video_id], video=video) for video in videos]
        classes, clips = read_clips(sources, figures.annotations, padding)
        sampler = PairSampler(clips, classes, settings.training)
        (batch,) = training_batches(sampler, settings, choose_hardware("cpu", "float32"), 0, 0)
        return batch

    return load


def test_padding_moves_each_frame_and_its_boxes_alike(first_batch, figures):
    batch = first_batch(figures.videos, padding=(60, 40))
    batch.colour_maps[:] = batch.colour_maps.new_tensor(np.eye(3, 4))
    images = augmented_images(batch, SimpleNamespace(stream="rgb", normalise=lambda pixels: pixels))
    boxes = (SIZE * batch.boxes[:, 0].flatten(0, 1)).round().int().tolist()
    for image, (x1, y1, x2, y2) in zip(images, boxes, strict=True):
        assert image[1, y1 + 3 : y2 - 3, x1 + 3 : x2 - 3].min() > 170  # both figures have green


def test_flow_is_mirrored_and_magnified_with_the_picture(first_batch, figures):
    batch = first_batch(figures.videos[:2], "flow")
    batch.pixels[..., 0::2], batch.pixels[..., 1::2] = 128 + 20, 128 - 10
    batch.windows[:3] = batch.windows.new_tensor([[1, 0, 0, 1], [0, 0, 0.5, 0.25], [-1, -1, 1, 1]])
    images = augmented_images(batch, SimpleNamespace(stream="flow", normalise=lambda x: x - 128))
    inside = images[0:6:2, :, 100, 100].numpy()
    np.testing.assert_allclose(inside, np.tile([[-20, -10], [40, -40], [10, -5]], 5), atol=1e-3)
    assert not images[4, :, 10, 10].any()


def test_augmented_boxes_lie_on_the_augmented_figures(first_batch, figures):
    batch = first_batch(figures.videos)
    widths = batch.windows[:, 2] - batch.windows[:, 0]
    assert (widths < 0).any() and (widths.abs() > 2).any() and (widths.abs() < 0.7).any()
    batch.colour_maps[:] = batch.colour_maps.new_tensor(np.eye(3, 4))
    images = augmented_images(
        batch, SimpleNamespace(stream="rgb", normalise=lambda pixels: pixels)
    ).numpy()
    assert set(batch.labels.ravel().tolist()) == {1, 2}
    for pair, boxes, label in zip(
        images.reshape(-1, 2, 3, SIZE, SIZE), batch.boxes[:, 0], batch.labels[:, 0], strict=True
    ):
        for image, box in zip(pair, boxes, strict=True):
            rows, columns = np.nonzero(image[0 if label == 1 else 2] > 170)  # red, or blue
            seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert seen == pytest.approx((SIZE * box).tolist(), abs=4)


def test_colour_changes_keep_grey_grey():
    greys = draw_colour_maps(200, np.random.default_rng(0)) @ [100, 100, 100, 1]
    assert np.ptp(greys, axis=1).max() < 0.01
    assert 34 <= greys.min() < 70 and 140 < greys.max() <= 198


def test_a_video_that_vanishes_during_training_is_named(first_batch, figures):
    with pytest.raises(MotionbeamError, match=r"\.avi could be read when training began"):
        first_batch([replace(video, uri="/no/such/file.avi") for video in figures.videos])
