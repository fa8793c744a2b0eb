"""Total-variation denoising (Rudin, Osher and Fatemi 1992), by accelerated projection on its dual."""

import numpy as np
from numba import njit, prange
from numpy.typing import ArrayLike

_ONE = np.float32(1)


@njit(cache=True, fastmath=True, parallel=True)
def _primal(image: np.ndarray, field: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out = image + div(field). The field has a border of zeros before each axis."""
    wx, wy, wz = weights
    for x in prange(len(image)):
        for y in range(image.shape[1]):
            here, fx, fy, fz = (
                image[x, y],
                field[0, x + 1, y + 1, 1:],
                field[1, x + 1, y + 1, 1:],
                field[2, x + 1, y + 1, 1:],
            )
            bx, by, bz = field[0, x, y + 1, 1:], field[1, x + 1, y, 1:], field[2, x + 1, y + 1]
            for z in range(len(here)):
                out[x, y, z] = here[z] + wx * (fx[z] - bx[z]) + wy * (fy[z] - by[z]) + wz * (fz[z] - bz[z])
            out[x, y, -1] = out[x, y, -2]  # so that the last difference is zero


@njit(cache=True, fastmath=True, parallel=True, error_model="numpy")
def _dual(out: np.ndarray, ahead: np.ndarray, field: np.ndarray, steps: np.ndarray, momentum: np.float32) -> None:
    """A gradient step from `ahead`, cut back to length 1, becomes `field`; `ahead` runs on past it."""
    sx, sy, sz = steps
    nx, ny = out.shape[:2]
    for x in prange(nx):
        for y in range(ny):
            here, east, north, up = out[x, y], out[min(x + 1, nx - 1), y], out[x, min(y + 1, ny - 1)], out[x, y, 1:]
            ax, ay, az = ahead[0, x + 1, y + 1, 1:], ahead[1, x + 1, y + 1, 1:], ahead[2, x + 1, y + 1, 1:]
            fx, fy, fz = field[0, x + 1, y + 1, 1:], field[1, x + 1, y + 1, 1:], field[2, x + 1, y + 1, 1:]
            for z in range(len(up)):
                a, b, c = (
                    ax[z] + sx * (east[z] - here[z]),
                    ay[z] + sy * (north[z] - here[z]),
                    az[z] + sz * (up[z] - here[z]),
                )
                shrink = _ONE / max(np.sqrt(a * a + b * b + c * c), _ONE)
                a, b, c = a * shrink, b * shrink, c * shrink
                ax[z], ay[z], az[z] = a + momentum * (a - fx[z]), b + momentum * (b - fy[z]), c + momentum * (c - fz[z])
                fx[z], fy[z], fz[z] = a, b, c


def total_variation(image: np.ndarray, weight: float, voxel_mm: ArrayLike, iterations: int = 60) -> np.ndarray:
    """Denoise an (x, y, z) image, keeping its edges and its sum.

        out = argmin_u sum (u - image)^2 / 2 + weight * sum |grad u|

    The gradient is a forward difference per mm and |.| is its length, so `weight` is in the image's unit times mm. The
    minimum is approached by `iterations` steps of fast gradient projection on the dual (Beck and Teboulle 2009).
    """
    image = np.ascontiguousarray(image, np.float32)
    per_mm = 1 / np.broadcast_to(np.asarray(voxel_mm, np.float32), 3)
    weights, steps = np.float32(weight) * per_mm, per_mm / (4 * np.float32(weight) * (per_mm**2).sum())
    field, ahead = np.zeros((2, 3, *np.add(image.shape, 1)), np.float32)
    out = np.empty(np.add(image.shape, (0, 0, 1)), np.float32)
    for number in range(iterations):
        _primal(image, ahead, weights, out)
        _dual(out, ahead, field, steps, np.float32(number / (number + 3)))
    _primal(image, field, weights, out)
    return out[..., :-1]
