"""Compiling .cu files with NVRTC, and launching their kernels through PyCUDA on torch's tensors."""

import atexit
from pathlib import Path
from typing import Any

import numpy as np
lazy from cuda.bindings import nvrtc
lazy from pycuda import driver
lazy from torch import Tensor


def compile_cuda(source: Path, capability: tuple[int, int]) -> bytes:
    """Machine code for cards of this compute capability. It needs neither a GPU nor nvcc."""
    _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    options = [b"--gpu-architecture=sm_%d%d" % capability]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        message = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, message)
        raise RuntimeError(f"{source.name} did not compile: {message.decode()}")
    code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, code)
    nvrtc.nvrtcDestroyProgram(program)
    return bytes(code)


class Cuda:
    """One card, in the context and on the default stream that torch uses, so that both see the same memory."""

    def __init__(self, index: int) -> None:
        nvrtc.nvrtcVersion()  # a missing library should show now, not at the first launch
        driver.init()
        card = driver.Device(index)
        context = card.retain_primary_context()
        context.push()
        atexit.register(context.pop)
        self._driver, self._capability = driver, card.compute_capability()
        self._kernels: dict[tuple[Path, str], Any] = {}

    def launch(
        self, source: Path, name: str, blocks: tuple[int, ...], threads: int, *arguments: Tensor | float
    ) -> None:
        """A tensor is passed as a pointer, an int as `int` and a float as `float`."""
        if (source, name) not in self._kernels:
            module = self._driver.module_from_buffer(compile_cuda(source, self._capability))
            self._kernels[source, name] = module.get_function(name)
        values = [
            np.uintp(value.data_ptr())
            if isinstance(value, Tensor)
            else np.float32(value)
            if isinstance(value, float)
            else np.int32(value)
            for value in arguments
        ]
        self._kernels[source, name](*values, block=(threads, 1, 1), grid=tuple(map(int, (*blocks, 1, 1)[:3])))
