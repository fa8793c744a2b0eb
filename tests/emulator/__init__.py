"""A stand-in for `pycuda.driver` that runs the package's .cu files on the CPU."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import lowpet

SOURCES = [*Path(lowpet.__file__).parent.rglob("*.cu"), *(Path(__file__).parents[2] / "benchmarks").glob("*.cu")]
_KINDS = {np.uintp: "p", np.float32: "f", np.int32: "i"}


def _kernel(name, folder, edit):
    (text,) = [text for source in SOURCES if f"__global__ void {name}(" in (text := source.read_text())]
    entry = f"""extern "C" int run(const char* kinds, void** values, const unsigned* sizes) {{
        return launch({name}, kinds, values, sizes, {int("__syncthreads" in text)}); }}"""
    library, prelude = folder / f"{name}.so", Path(__file__).with_name("prelude.h")
    command = ["g++", "-std=c++20", "-O2", "-shared", "-fPIC", "-include", prelude, "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=edit(text) + entry, text=True, check=True)
    run = ctypes.CDLL(str(library)).run

    def launch(*values, block, grid):
        assert all(type(size) is int for size in (*block, *grid))
        assert block[0] <= 1024 and block[1:] == (1, 1) and min(grid) > 0 and grid[1] < 65536 and grid[2] == 1
        held = [np.array(value) for value in values]
        pointers = (ctypes.c_void_p * len(held))(*(value.ctypes.data for value in held))
        kinds = "".join(_KINDS[type(value)] for value in values).encode()
        status = run(kinds, pointers, (ctypes.c_uint * 3)(*grid[:2], block[0]))
        assert status == 0, ["", f"{name} does not take {kinds}", "threads disagree about a barrier"][status]

    return launch


def emulated_driver(folder, edit=lambda text: text):
    """`edit` can put a fault into the source."""

    def module_from_buffer(code):
        assert code.startswith(b"\x7fELF")

        def get_function(name):
            assert f".text.{name}".encode() in code
            return _kernel(name, folder, edit)

        return SimpleNamespace(get_function=get_function)

    context = SimpleNamespace(push=lambda: None, pop=lambda: None)
    card = SimpleNamespace(retain_primary_context=lambda: context, compute_capability=lambda: (9, 0))
    return SimpleNamespace(init=lambda: None, Device=lambda index: card, module_from_buffer=module_from_buffer)
