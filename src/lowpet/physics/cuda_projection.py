"""Launches cuda_projection.cu."""

from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from lowpet.cuda import Cuda
from lowpet.errors import InputError
from lowpet.physics.cpu_projection import SMALLEST_EXPECTED
from lowpet.physics.rays import RayTable
from lowpet.physics.scanner import MMR, Scanner

_SOURCE = Path(__file__).with_suffix(".cu")
_COLUMN = 128


class CudaProjection:
    """The counterpart of CpuProjection, for tensors on a card."""

    def __init__(self, scanner: Scanner, support: np.ndarray, cuda: Cuda, tensors: str) -> None:
        if scanner.slices > MMR.slices or len(scanner.segments) > len(MMR.segments) or scanner.span > MMR.span:
            raise InputError("the GPU projector takes no more rings, segments or span than the mMR has; use the CPU")
        self._scanner, self._cuda = scanner, cuda
        self._support = torch.tensor(support[..., None], dtype=torch.float32, device=tensors)
        self._segments = torch.tensor(scanner.segments, dtype=torch.int32, device=tensors).contiguous()
        self._image, self._back = torch.zeros((2, support.shape[0] + 2, support.shape[1] + 2, _COLUMN), device=tensors)
        self._tables: WeakKeyDictionary[RayTable, list[Tensor]] = WeakKeyDictionary()

    def run(self, mode: int, table: RayTable, image: Tensor | None, back: Tensor | None, *sinograms: Tensor) -> None:
        scanner, inner = self._scanner, (slice(1, -1), slice(1, -1), slice(self._scanner.slices))
        if table not in self._tables:
            self._tables[table] = [torch.from_numpy(part).to(self._image.device) for part in (table.walks, table.lines)]
        if image is not None:
            self._image[inner] = image * self._support
        if back is not None:
            self._back.zero_()
        views, width = table.walks.shape[:2]
        axial = self._segments, len(scanner.segments) // 2, scanner.planes, 2.0 * scanner.span
        spans = [part for sinogram in (sinograms * 3)[:3] for part in (sinogram, sinogram.stride(0))]
        arguments = mode, *self._tables[table], *axial, SMALLEST_EXPECTED, self._image, self._back, *spans
        self._cuda.launch(_SOURCE, "sweep", (width, views), _COLUMN, *arguments)
        if back is not None:
            torch.mul(self._back[inner], self._support, out=back)
