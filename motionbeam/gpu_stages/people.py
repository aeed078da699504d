"""Find people on frames with a pretrained Hugging Face object detector."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from motionbeam import keys
from motionbeam.gpu_stages.devices import BatchSize, choose_hardware
from motionbeam.inputs.model_folders import file_digests, is_hub_name, model_files, model_folder
from motionbeam.opencv import cv2
from motionbeam.schemas import heartbeat
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.records import VideoInfo
from motionbeam.schemas.settings import PeopleSettings
from motionbeam.tubes.carrying import FrameBoxes


class PersonDetector:
    """Loads `settings.model`, or raises UsageError. `key` identifies its weights."""

    def __init__(self, settings: PeopleSettings, device_index: int = 0) -> None:
        if settings.model is None:
            raise UsageError("people.model is not set; name a model or its folder")
        self.hardware = choose_hardware(settings.device, settings.precision, device_index)
        self.key, self._processor, network = _load(settings.model)
        self._labels = _choose_labels(network.config.id2label, settings.labels, settings.model)
        self._network = network.to(self.hardware.device)
        self._min_score = settings.min_score
        self._batch = BatchSize(settings.batch_size or (16 if self.hardware.is_gpu else 1))

    def detect(
        self, frames: Iterable[tuple[int, np.ndarray]], info: VideoInfo
    ) -> Iterator[FrameBoxes]:
        """The people on each of one video's numbered BGR frames, in pixels within the frame."""
        # Frames wait for their batch at the network's size, however large the video's is.
        prepared = ((number, self._prepare(image)) for number, image in frames)
        while batch := list(islice(prepared, self._batch.size)):
            numbers, inputs = zip(*batch, strict=True)
            results = self._batch.map(lambda some: self._run(some, info), inputs)
            for number, found in zip(numbers, chain.from_iterable(results), strict=True):
                yield self._keep_people(number, found, info)
            heartbeat.beat()

    def _prepare(self, image: np.ndarray) -> Mapping[str, torch.Tensor]:
        rgb = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        return self._processor(images=rgb, input_data_format="channels_last", return_tensors="pt")

    @torch.inference_mode()
    def _run(
        self, inputs: Sequence[Mapping[str, torch.Tensor]], info: VideoInfo
    ) -> list[dict[str, torch.Tensor]]:
        device = self.hardware.device
        batch = {name: torch.cat([one[name] for one in inputs]).to(device) for name in inputs[0]}
        with self.hardware.autocast():
            outputs = self._network(**batch)
        outputs.logits = outputs.logits.float().cpu()
        outputs.pred_boxes = outputs.pred_boxes.float().cpu()
        return self._processor.post_process_object_detection(
            outputs,
            threshold=self._min_score,
            target_sizes=[(info.height, info.width)] * len(inputs),
        )

    def _keep_people(
        self, number: int, found: Mapping[str, torch.Tensor], info: VideoInfo
    ) -> FrameBoxes:
        classes = found["labels"].numpy()
        boxes = found["boxes"].numpy().clip(0, [info.width, info.height] * 2).astype(np.float32)
        keep = np.isin(classes, list(self._labels)) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        labels = np.array([self._labels[index] for index in classes[keep]], np.str_)
        return FrameBoxes(number, boxes[keep], found["scores"].numpy()[keep], labels)


def _load(model: str) -> tuple[str, Any, Any]:
    """The model's key, which is a digest or the hub's commit, its image processor and network."""
    advice = (
        "give the name of a Hugging Face object-detection model that needs no code of its own, "
        "such as facebook/detr-resnet-50, or a folder that holds one and its image processor"
    )
    with model_folder(model, "people.model", advice) as folder:
        import transformers  # here, because it is optional and slow to load

        from motionbeam.gpu_stages.pretrained import load_network, load_processor

        key = Path(folder).name  # a hub's commit
        if not is_hub_name(model):
            key = keys.weights_key(file_digests(folder, model_files(folder)))
        kind = transformers.AutoModelForObjectDetection
        network, missing = load_network(kind, folder, torch.float32)
        processor = load_processor(transformers.AutoImageProcessor, folder)
    if missing:
        raise UsageError(
            f"people.model '{model}' lacks {len(missing)} of its weights, such as {min(missing)}, "
            "so its boxes would be random; give a model that was trained for object detection"
        )
    return key, processor, network


def _choose_labels(known: Mapping[int, str], wanted: Sequence[str], model: str) -> dict[int, str]:
    """The model's classes that are wanted, by number. Case does not matter."""
    names = {name.casefold(): name for name in known.values()}
    for label in wanted:
        if label.casefold() not in names:
            nearest = difflib.get_close_matches(label.casefold(), names, n=10, cutoff=0)
            raise UsageError(
                f"people.labels has '{label}', but '{model}' has no such class; set people.labels "
                f"to some of its {len(names)}, such as {', '.join(names[n] for n in nearest)}"
            )
    chosen = {label.casefold() for label in wanted}
    return {index: name for index, name in known.items() if name.casefold() in chosen}
