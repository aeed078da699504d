"""Seeded footage of any size: textured objects before a textured wall, with noise, as H.264."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    frames: int
    is_hand_held: bool
    num_objects: int = 3
    object_size: float = 0.2  # as a share of the height

    def __str__(self) -> str:
        return f"{self.width}×{self.height}, {'hand-held' if self.is_hand_held else 'still'}"

    def draw(self) -> Iterator[np.ndarray]:
        """BGR frames."""
        random, size = np.random.default_rng(self.width), np.array([self.width, self.height])
        wall = _texture(random, self.width * 5 // 4, self.height * 5 // 4)
        side = round(self.object_size * self.height)
        objects = [_texture(random, side, side) for _ in range(self.num_objects)]
        starts = random.uniform(0.1, 0.9, (len(objects), 2)) * (size - side)
        phases = random.uniform(0, 2 * np.pi, (len(objects) + 1, 2))
        for time in range(self.frames):
            sway = self.is_hand_held * np.sin(time / np.array([9, 6]) + phases[-1])
            camera = cv2.getRotationMatrix2D((size / 2).tolist(), sway[0], 1 + sway[1] / 100)
            camera[:, 2] += sway * self.height / 20 - size / 8
            frame = cv2.warpAffine(wall, camera, size.tolist())
            for texture, start, phase in zip(objects, starts, phases, strict=False):
                path = np.sin(time / np.array([7, 5]) + phase)
                place = cv2.getRotationMatrix2D((side / 2, side / 2), 15 * path[0], 1)
                place[:, 2] += start + path * min(self.height, 360) / 16
                cv2.warpAffine(
                    texture, place, size.tolist(), frame, borderMode=cv2.BORDER_TRANSPARENT
                )
            yield (frame + random.normal(0, 2, (*frame.shape[:2], 1))).clip(0, 255).astype(np.uint8)

    def write(self, path: Path) -> Path:
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
            stream.codec_context.width, stream.codec_context.height = self.width, self.height
            stream.codec_context.pix_fmt = (
                "yuv444p" if self.width % 2 or self.height % 2 else "yuv420p"
            )
            for frame in self.draw():
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
            container.mux(stream.encode())
        return path


def _texture(random: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Detail at every size, weaker as it gets finer, as in photographs."""
    total = np.full((height, width, 3), 128, np.float32)
    for grain in (3, 8, 24, 72):
        noise = random.normal(0, 9 * grain**0.3, (height // grain + 2, width // grain + 2, 3))
        total += cv2.resize(
            noise.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC
        )
    return total.clip(0, 255).astype(np.uint8)
