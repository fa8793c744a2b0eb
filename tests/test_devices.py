import sys

import gpu
import pytest
import torch
from emulator import SOURCES
from helpers import SMALL, SMALL_GRID

from lowpet import InputError
from lowpet.projectors.devices import check_against_cpu, choose_device
from lowpet.runtime.cuda import compile_cuda
from lowpet.runtime.device import CPU

choose = choose_device.__wrapped__  # without its cache


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_each_cuda_file_compiles_on_its_own(make_emulated, source, capability):
    assert compile_cuda(source, capability).startswith(b"\x7fELF")


def test_a_compile_error_is_reported(make_emulated, tmp_path):
    (tmp_path / "broken.cu").write_text("__global__ void f() { undeclared(); }")
    with pytest.raises(RuntimeError, match="undeclared"):
        compile_cuda(tmp_path / "broken.cu", (9, 0))


def test_a_sound_device_passes_its_first_check(device):
    assert check_against_cpu(device) < 1e-5


@pytest.mark.parametrize(
    "fault",
    [
        ("step.weight * total", "0.99f * step.weight * total"),
        ("return;\n    __syncthreads();", "return;"),
        ("blended[k][z] = blended[k][GAP + COLUMN + z] = 0.0f", ""),
    ],
    ids=["wrong weight", "missing barrier", "unset shared memory"],
)
def test_a_faulty_device_is_stopped(make_emulated, fault):
    with pytest.raises(InputError, match="differs from the CPU"):
        check_against_cpu(make_emulated(edit=lambda text: text.replace(*fault)))


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose("auto") is CPU
    with pytest.raises(InputError, match="'cuda' was asked for"):
        choose("cuda")


def test_a_gpu_without_pycuda_still_takes_the_networks(monkeypatch, caplog):
    for name, value in {"is_available": True, "current_device": 0, "get_device_name": "card"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    device = choose("auto")
    assert (device.networks, device.card, device.tensors, device.label) == ("cuda:0", "cuda (card)", "cpu", "cpu")
    assert "[gpu]" in caplog.text


def test_the_gpu_benchmark_compares_like_with_like(make_emulated):
    device = make_emulated()
    results = gpu.mlem(device, SMALL, SMALL_GRID) | gpu.nlm(device, (9, 8, 10))
    assert [value < 1e-4 for key, value in results.items() if key.endswith("difference")] == [True] * 3
