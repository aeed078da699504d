"""Farnebäck's polynomial expansion: the quadratic that fits the image round each pixel."""

import numpy as np

from motionbeam.compiling import kernel
from motionbeam.flow.borders import replicate_edges
from motionbeam.simd import LANES, Floats, load, prefetch, splat, store

RADIUS = 7
_OFFSETS = np.arange(-RADIUS, RADIUS + 1)
_GAUSSIAN = np.exp(-(_OFFSETS**2) / (2 * 1.5**2))
_GAUSSIAN /= _GAUSSIAN.sum()
_M2, _M4 = (_OFFSETS**2 * _GAUSSIAN).sum(), (_OFFSETS**4 * _GAUSSIAN).sum()

# Filters for offsets 0..RADIUS, with the normalisation folded in. SLOPE is odd; the others even.
SMOOTH = _GAUSSIAN[RADIUS:].astype(np.float32)
SLOPE = (_OFFSETS * _GAUSSIAN / _M2)[RADIUS:].astype(np.float32)
CURVE = ((_OFFSETS**2 - _M2) * _GAUSSIAN / (_M4 - _M2**2))[RADIUS:].astype(np.float32)

BX, BY, AXX, AYY, AXY = range(5)


@kernel
def expand(image: Floats, width: int, coefficients: Floats, lines: Floats) -> None:
    """Fit c + bx·x + by·y + axx·x² + ayy·y² + axy·x·y, weighted by a Gaussian of σ = 1.5.

    Each coefficient is a separable filter of the image, with replicated borders:
    bx = SLOPE(x) SMOOTH(y), axx = CURVE(x) SMOOTH(y), axy = SLOPE(x) SLOPE(y), and so on.
    `coefficients` is (height, 5, width) planes; `lines` is (1, 3, width) scratch.
    """
    last = len(image) - 1
    for y in range(len(image)):
        for x in range(0, width, LANES):
            for channel in range(5):
                prefetch(coefficients, (y + 1, channel, x))
            centre = load(image, (y, x))
            smooth, slope, curve = SMOOTH[0] * centre, splat(0), CURVE[0] * centre
            for k in range(1, RADIUS + 1):
                above, below = load(image, (max(y - k, 0), x)), load(image, (min(y + k, last), x))
                smooth += SMOOTH[k] * (below + above)
                slope += SLOPE[k] * (below - above)
                curve += CURVE[k] * (below + above)
            store(lines, (0, 0, x), smooth)
            store(lines, (0, 1, x), slope)
            store(lines, (0, 2, x), curve)
        for channel in range(3):
            replicate_edges(lines, 0, channel, width)
        for x in range(0, width, LANES):
            bx, axy = splat(0), splat(0)
            axx = CURVE[0] * load(lines, (0, 0, x))
            by = SMOOTH[0] * load(lines, (0, 1, x))
            ayy = SMOOTH[0] * load(lines, (0, 2, x))
            for k in range(1, RADIUS + 1):
                left, right = load(lines, (0, 0, x - k)), load(lines, (0, 0, x + k))
                bx += SLOPE[k] * (right - left)
                axx += CURVE[k] * (right + left)
                left, right = load(lines, (0, 1, x - k)), load(lines, (0, 1, x + k))
                axy += SLOPE[k] * (right - left)
                by += SMOOTH[k] * (right + left)
                ayy += SMOOTH[k] * (load(lines, (0, 2, x - k)) + load(lines, (0, 2, x + k)))
            store(coefficients, (y, BX, x), bx)
            store(coefficients, (y, BY, x), by)
            store(coefficients, (y, AXX, x), axx)
            store(coefficients, (y, AYY, x), ayy)
            store(coefficients, (y, AXY, x), axy)
