"""The padded images that projection kernels work on.

An image is stored as columns along z with zeros after each, one empty column all round, and is flat. Back-projection
may write into that padding.
"""

from typing import Protocol, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numba import get_num_threads, njit, prange
from torch import Tensor

from lowpet.projectors.sinogram.cpu import Span
from lowpet.runtime.cuda import Cuda
from lowpet.runtime.simd import aligned_array

_MOST_WORK_BYTES = 1 << 30  # each thread back-projects into an image of its own


class Table(Protocol):
    """Lines through a grid, with the kernels that walk them."""

    @property
    def column(self) -> int: ...
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def arrays(self) -> list[np.ndarray]: ...
    def views(self, chosen: slice) -> Self: ...
    def sweep(self, mode: int, image: np.ndarray, backs: np.ndarray, *data: Span) -> None: ...
    def launch(self, cuda: Cuda, mode: int, arrays: list[Tensor], *images_and_data: Tensor | int) -> None: ...


@njit(cache=True, parallel=True)
def _pad(image: np.ndarray, support: np.ndarray, padded: np.ndarray) -> None:
    """Copy the supported columns of an (x, y, z) image into the kernels' layout, whose other values stay zero."""
    for x in prange(image.shape[0]):
        for y in range(image.shape[1]):
            if support[x, y]:
                source, target = image[x, y], padded[x + 1, y + 1]
                for z in range(len(source)):
                    target[z] = source[z]


@njit(cache=True, parallel=True)
def _gather(backs: np.ndarray, support: np.ndarray, image: np.ndarray) -> None:
    """Sum the threads' padded images into an (x, y, z) one, with zero outside the support."""
    for x in prange(image.shape[0]):
        for y in range(image.shape[1]):
            target = image[x, y]
            target[:] = 0
            for thread in range(len(backs) if support[x, y] else 0):
                source = backs[thread, x + 1, y + 1]
                for z in range(len(target)):
                    target[z] += source[z]


def _span(data: Tensor) -> Span:
    size = (len(data) - 1) * data.stride(0) + data[0].numel() if len(data) else 0
    return data.as_strided((size,), (1,)).numpy(), data.stride(0)


class CpuWorkspace:
    def __init__(self, support: np.ndarray, column: int) -> None:
        self._support, self._shape = support, (support.shape[0] + 2, support.shape[1] + 2, column)
        self._image = aligned_array(self._shape)
        self._backs = np.empty((0, self._image.size), np.float32)

    def run(self, mode: int, table: Table, image: Tensor | None, back: Tensor | None, *data: Tensor) -> None:
        """One sweep, reading `image` and writing `back` where the mode has them."""
        threads = min(get_num_threads(), max(table.shape[0], 1))
        if image is not None:
            _pad(image.numpy(), self._support, self._image)
        if back is None:
            backs = np.empty((threads, 0), np.float32)
        else:
            threads = min(threads, max(_MOST_WORK_BYTES // self._image.nbytes, 1))
            if len(self._backs) < threads:
                self._backs = aligned_array((threads, self._image.size))
            backs = self._backs[:threads]
        table.sweep(mode, self._image.ravel(), backs, *map(_span, (data * 3)[:3]))
        if back is not None:
            _gather(backs.reshape(threads, *self._shape), self._support, back.numpy())


class CudaWorkspace:
    """The same for tensors on a card. A table is copied there once."""

    def __init__(self, support: np.ndarray, column: int, cuda: Cuda, tensors: str) -> None:
        self._cuda, self._support = cuda, torch.tensor(support[..., None], dtype=torch.float32, device=tensors)
        self._image, self._back = torch.zeros((2, support.shape[0] + 2, support.shape[1] + 2, column), device=tensors)
        self._tables: WeakKeyDictionary[Table, list[Tensor]] = WeakKeyDictionary()

    def run(self, mode: int, table: Table, image: Tensor | None, back: Tensor | None, *data: Tensor) -> None:
        if table not in self._tables:
            self._tables[table] = [torch.from_numpy(part).to(self._image.device) for part in table.arrays]
        if image is not None:
            self._image[1:-1, 1:-1, : image.shape[2]] = image * self._support
        if back is not None:
            self._back.zero_()
        spans = [part for each in (data * 3)[:3] for part in (each, each.stride(0))]
        table.launch(self._cuda, mode, self._tables[table], self._image, self._back, *spans)
        if back is not None:
            torch.mul(self._back[1:-1, 1:-1, : back.shape[2]], self._support, out=back)
