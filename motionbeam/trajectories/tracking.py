"""Start tracks on a grid, move them with the flow, and keep the finished ones that matter."""

import numpy as np

from motionbeam.compiling import inline, kernel
from motionbeam.flow.pyramid import Level
from motionbeam.schemas.settings import TrajectorySettings
from motionbeam.simd import Floats, Ints

# A path is (track_length + 1, 4): each point, and the motion read there, in a level's pixels.
X, Y, DX, DY = range(4)
JUMP_SHARE = 0.7  # of a track's length, which one long step may take up


class Tracker:
    """The live tracks of one level.

    Each has a slot in `_paths`. `_slots` lists all slots: first the `_count` live ones, oldest
    first, and then the free ones.
    """

    def __init__(self, level: Level, settings: TrajectorySettings) -> None:
        self._level, self._settings = level, settings
        stride = settings.sampling_stride
        self._occupied = np.zeros((level.height // stride, level.width // stride), np.bool_)
        self._paths = np.empty((0, settings.track_length + 1, 4), np.float32)
        self._ages = np.empty(0, np.int32)
        self._slots = np.empty(0, np.int32)
        self._count = 0
        camera_threshold = settings.camera_threshold if settings.method == "idt" else 0.0
        max_deviation = np.inf if settings.max_deviation is None else settings.max_deviation
        limits = settings.min_deviation, max_deviation, settings.max_step, camera_threshold
        self._limits = tuple(limit / level.scale for limit in limits)
        # Tracks that finish together started together, at most one in each grid cell.
        self._finished = np.empty((self._occupied.size, *self._paths.shape[1:]), np.float32)

    def sample(self, eigenvalues: Floats, largest: float) -> None:
        """Start a track in each grid cell that is textured and holds none."""
        if (needed := self._count + self._occupied.size) > len(self._slots):
            added = np.arange(len(self._slots), needed * 5 // 4, dtype=np.int32)
            self._slots = np.append(self._slots, added)
            self._ages = np.pad(self._ages, (0, len(added)))
            self._paths = np.pad(self._paths, ((0, len(added)), (0, 0), (0, 0)))
        self._count = _sample(
            self._paths,
            self._ages,
            self._slots,
            self._count,
            self._occupied,
            self._settings.sampling_stride,
            eigenvalues,
            largest * self._settings.eigenvalue_factor,
        )

    def advance(self, flow: Floats, motion: Floats) -> Floats:
        """Move by `flow`, noting `motion`; return the accepted paths, valid until the next call."""
        self._count, accepted = _advance(
            self._paths,
            self._ages,
            self._slots,
            self._count,
            flow,
            motion,
            self._level.width,
            self._limits,
            self._finished,
        )
        return self._finished[:accepted]


@kernel
def _sample(
    paths: Floats,
    ages: Ints,
    slots: Ints,
    count: int,
    occupied: np.ndarray,
    stride: int,
    eigenvalues: Floats,
    threshold: float,
) -> int:
    """Start tracks at the centres of free cells where λ > threshold. Returns the new count."""
    rows, columns = occupied.shape
    occupied[:] = False
    for slot in slots[:count]:
        cell_y = np.uint32(paths[slot, ages[slot], Y]) // np.uint32(stride)
        cell_x = np.uint32(paths[slot, ages[slot], X]) // np.uint32(stride)
        if cell_y < rows and cell_x < columns:
            occupied[cell_y, cell_x] = True
    for row in range(rows):
        for column in range(columns):
            x, y = column * stride + stride // 2, row * stride + stride // 2
            if not occupied[row, column] and eigenvalues[y, x] > threshold:
                slot = slots[count]
                paths[slot, 0, X], paths[slot, 0, Y], ages[slot] = x, y, 0
                count += 1
    return count


@kernel
def _advance(
    paths: Floats,
    ages: Ints,
    slots: Ints,
    count: int,
    flow: Floats,
    motion: Floats,
    width: int,
    limits: tuple[float, ...],
    finished: Floats,
) -> tuple[int, int]:
    """p' = p + flow[round(p)]. Returns how many tracks live on, and how many were accepted."""
    height, track_length = len(flow), paths.shape[1] - 1
    live = accepted = 0
    for index in range(count):
        slot = np.uint32(slots[index])
        age = np.uint32(ages[slot])
        x, y = paths[slot, age, X], paths[slot, age, Y]
        column = np.uint32(min(int(np.rint(x)), width - 1))
        row = np.uint32(min(int(np.rint(y)), height - 1))
        x, y = x + flow[row, 0, column], y + flow[row, 1, column]
        if not (0 < x < width and 0 < y < height):
            continue
        paths[slot, age, DX], paths[slot, age, DY] = motion[row, 0, column], motion[row, 1, column]
        paths[slot, age + 1, X], paths[slot, age + 1, Y] = x, y
        ages[slot] = age + 1
        if age + 1 < track_length:
            slots[index], slots[live] = slots[live], slot
            live += 1
        elif _is_accepted(paths[slot], limits):
            for point in range(track_length + 1):
                for value in range(4):
                    finished[accepted, point, value] = paths[slot, point, value]
            accepted += 1
    return live, accepted


@inline
def _is_accepted(path: Floats, limits: tuple[float, ...]) -> bool:
    """False for a track that is static or wild, jumps, or only follows the camera."""
    min_deviation, max_deviation, max_step, camera_threshold = limits
    deviation = max(_deviation(path, X), _deviation(path, Y))
    if not min_deviation <= deviation <= max_deviation:
        return False
    length = longest_step = longest_motion = 0.0
    for index in range(len(path) - 1):
        dx, dy = path[index + 1, X] - path[index, X], path[index + 1, Y] - path[index, Y]
        step = np.sqrt(dx * dx + dy * dy)
        length, longest_step = length + step, max(longest_step, step)
        longest_motion = max(longest_motion, np.sqrt(path[index, DX] ** 2 + path[index, DY] ** 2))
    jumps = longest_step > max_step and longest_step > JUMP_SHARE * length
    return not jumps and longest_motion > camera_threshold


@inline
def _deviation(path: Floats, axis: int) -> float:
    """The population standard deviation of one coordinate."""
    total = squares = 0.0
    for index in range(len(path)):
        value = np.float64(path[index, axis])
        total, squares = total + value, squares + value * value
    return np.sqrt(max(squares / len(path) - (total / len(path)) ** 2, 0.0))
