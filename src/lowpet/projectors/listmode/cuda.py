"""Launches cuda.cu."""

from pathlib import Path

from torch import Tensor

from lowpet.projectors.sinogram.cpu import SMALLEST_EXPECTED
from lowpet.runtime.cuda import Cuda
from lowpet.scanner.events import KERNEL

_SOURCE = Path(__file__).with_suffix(".cu")
_THREADS = 128


def launch_events(cuda: Cuda, mode: int, arrays: list[Tensor], column: int, *images_and_data: Tensor | int) -> None:
    if count := len(arrays[0]):
        arguments = mode, count, *arrays, KERNEL, column, SMALLEST_EXPECTED, *images_and_data
        cuda.launch(_SOURCE, "sweep_events", (-(-count // _THREADS),), _THREADS, *arguments)
