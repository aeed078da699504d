"""Write tubes as "CVAT for video 1.1", with few enough key frames for a person to correct."""

import json
from collections.abc import Iterable
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from motionbeam.geometry import CORNERS
from motionbeam.inputs.names import xml_text


def choose_key_frames(frames: np.ndarray, corners: np.ndarray, tolerance: float) -> np.ndarray:
    """Which of a tube's (n, 4) boxes to keep, so that the rest follow by linear interpolation.

    No edge then strays by more than `tolerance` times its box's width or height. This is
    Douglas and Peucker's method, with time as the parameter.
    """
    sides = np.tile(corners[:, 2:] - corners[:, :2], 2).clip(min=1)
    is_key, waiting = np.zeros(len(frames), bool), [(0, len(frames) - 1)]
    is_key[[0, -1]] = True
    while waiting:
        first, last = waiting.pop()
        if last - first < 2:
            continue
        inner = slice(first + 1, last)
        share = (frames[inner, None] - frames[first]) / (frames[last] - frames[first])
        straight = corners[first] + share * (corners[last] - corners[first])
        errors = (np.abs(straight - corners[inner]) / sides[inner]).max(axis=1)
        if errors.max() > tolerance:
            is_key[worst := first + 1 + int(errors.argmax())] = True
            waiting += [(first, worst), (worst, last)]
    return is_key


def cvat_document(
    tubes: pa.Table, name: str, source: str, size: tuple[int, int], frames: range, tolerance: float
) -> bytes:
    """One video's TUBES rows, sorted by tube and frame, as a task over these `frames`.

    Every box is written, as in CVAT's own exports. Its importer keeps only the key frames.
    """
    root = ElementTree.Element("annotations")
    _add_fields(root, version="1.1")
    task = ElementTree.SubElement(ElementTree.SubElement(root, "meta"), "task")
    _add_fields(task, id=0, name=name, size=len(frames), mode="interpolation")
    _add_fields(task, start_frame=frames[0], stop_frame=frames[-1], source=source)
    _add_fields(ElementTree.SubElement(task, "original_size"), width=size[0], height=size[1])
    labels = ElementTree.SubElement(task, "labels")
    for label in sorted(tubes["label"].unique().to_pylist()):
        _add_fields(ElementTree.SubElement(labels, "label"), name=label)
    _, starts, counts = np.unique(tubes["tube_id"], return_index=True, return_counts=True)
    for start, count in zip(starts, counts, strict=True):
        root.append(_track(tubes.slice(start, count), frames[-1], tolerance))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def cvat_labels(classes: Iterable[str]) -> bytes:
    """What to paste into the Raw tab of CVAT's label editor. Its importer makes no labels."""
    score = {"name": "score", "input_type": "text", "mutable": False, "values": [""]}
    labels = [{"name": name, "type": "rectangle", "attributes": [score]} for name in classes]
    return json.dumps(labels, indent=2, ensure_ascii=False).encode() + b"\n"


def _track(rows: pa.Table, last_frame: int, tolerance: float) -> ElementTree.Element:
    [tube] = rows.slice(0, 1).to_pylist()
    track = ElementTree.Element(
        "track", id=str(tube["tube_id"]), label=tube["label"], source="auto"
    )
    frames, corners = rows["frame"].to_numpy(), np.column_stack([rows[name] for name in CORNERS])
    is_key = choose_key_frames(frames, corners, tolerance)
    boxes = list(zip(frames, corners, is_key, [False] * len(frames), strict=True))
    # A track runs on until it is marked as outside, but CVAT refuses a frame past its task's end.
    if frames[-1] < last_frame:
        boxes.append((frames[-1] + 1, corners[-1], True, True))
    for frame, box, is_kept, is_outside in boxes:
        flags = {"frame": frame, "keyframe": is_kept, "outside": is_outside, "occluded": 0}
        edges = zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
        attributes = {name: str(int(value)) for name, value in flags.items()}
        attributes |= {name: f"{value:.2f}" for name, value in edges}
        element = ElementTree.SubElement(track, "box", attributes, z_order="0")
        if is_kept:
            ElementTree.SubElement(element, "attribute", name="score").text = f"{tube['score']:.3f}"
    return track


def _add_fields(parent: ElementTree.Element, **fields: object) -> None:
    for name, value in fields.items():
        ElementTree.SubElement(parent, name).text = xml_text(str(value))
