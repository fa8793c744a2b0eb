import importlib.util
import os
import shutil
import sys
from pathlib import Path

# Two test processes share the cores, so threads that wait must sleep.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# They, and the jobs that they start, spend less time on fresh memory with huge pages.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")

import numpy as np
import pytest
import torch
from emulator import emulated_driver
from hypothesis import settings

from lowpet.projectors.devices import choose_device
from lowpet.runtime import cuda
from lowpet.runtime.cuda import Cuda
from lowpet.runtime.device import CPU, Device
from lowpet.simulate.anatomy import warped_mni152
from lowpet.simulate.phantom import make_phantom

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def need(found, what):
    """Skip without it, unless LOWPET_NO_SKIPS is set, as it is in CI."""
    if not found:
        (pytest.fail if os.environ.get("LOWPET_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    return Path(need(os.environ.get("LOWPET_TEST_DATA"), "LOWPET_TEST_DATA")).resolve()


@pytest.fixture(scope="session")
def photon_mc(data, tmp_path_factory):
    """The independent simulator that comes with the reference data. A copy, since numba writes beside it."""
    spec = importlib.util.spec_from_file_location(
        "photon_mc", shutil.copy(data.parent / "tools/photon_mc.py", tmp_path_factory.mktemp("tools"))
    )
    sys.modules["photon_mc"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def make_emulated(tmp_path_factory):
    need(shutil.which("g++") and importlib.util.find_spec("cuda"), "g++ and cuda-bindings")

    def make(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(vars(cuda), "driver", emulated_driver(tmp_path_factory.mktemp("kernels"), **options))
            return Device("cpu", Cuda(0), "emulated")

    return make


@pytest.fixture(scope="session", params=["cpu", "emulated", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    """Every device present. The emulated one runs the CUDA source through the real launch code."""
    if request.param == "emulated":
        return request.getfixturevalue("make_emulated")()
    chosen = choose_device(request.param)
    assert chosen is CPU or chosen.cuda, "there is a GPU, but the 'gpu' extra is not installed"
    return chosen


@pytest.fixture(scope="session")
def head():
    rng = np.random.default_rng(11)
    return make_phantom(warped_mni152(rng), rng)
