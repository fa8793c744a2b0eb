"""Launches cuda.cu."""

from pathlib import Path

from torch import Tensor

from lowpet.projectors.sinogram.cpu import SMALLEST_EXPECTED
from lowpet.runtime.cuda import Cuda
from lowpet.runtime.errors import InputError
from lowpet.scanner.rings import MMR, Scanner

_SOURCE = Path(__file__).with_suffix(".cu")
_COLUMN = 128


def cuda_column(scanner: Scanner) -> int:
    if scanner.slices > MMR.slices or len(scanner.segments) > len(MMR.segments) or scanner.span > MMR.span:
        raise InputError("the GPU projector takes no more rings, segments or span than the mMR has; use the CPU")
    return _COLUMN


def launch_rays(cuda: Cuda, mode: int, arrays: list[Tensor], scanner: Scanner, *images_and_data: Tensor | int) -> None:
    """`arrays` are the walks, the lines and the segments."""
    views, width = arrays[0].shape[:2]
    axial = len(scanner.segments) // 2, scanner.planes, 2.0 * scanner.span
    cuda.launch(_SOURCE, "sweep", (width, views), _COLUMN, mode, *arrays, *axial, SMALLEST_EXPECTED, *images_and_data)
