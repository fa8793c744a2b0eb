import shutil
import subprocess
import sys

import gpu
import pytest
import torch
from emulator import SOURCES
from helpers import SMALL, SMALL_GRID

from lowpet import InputError
from lowpet.projectors import devices
from lowpet.projectors.devices import check_against_cpu, choose_device
from lowpet.runtime.cuda import compile_cuda
from lowpet.runtime.device import CPU, Device
from lowpet.study.gpus import gpu_partitions, has_local_gpu, take_card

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


@pytest.fixture
def card(monkeypatch):
    """Torch believes in a GPU, and can use it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_torch_on", lambda index: Device(f"cuda:{index}", None, "cuda (card)"))


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_a_gpu_without_pycuda_still_takes_the_networks(card, monkeypatch, caplog):
    monkeypatch.setattr(devices, "Cuda", failing(ImportError("No module named 'pycuda'")))
    device = choose("auto", 1)
    assert (device.networks, device.card, device.tensors, device.label) == ("cuda:1", "cuda (card)", "cpu", "cpu")
    assert "[gpu]" in caplog.text


@pytest.mark.parametrize(
    ("part", "error", "networks"),
    [
        ("Cuda", RuntimeError("Failed to dlopen libnvrtc"), "cuda:0"),
        ("Cuda", type("LogicError", (Exception,), {})("cuInit failed"), "cuda:0"),
        ("check_against_cpu", RuntimeError("invalid value for --gpu-architecture"), "cuda:0"),
        ("check_against_cpu", InputError("differs from the CPU's"), "cpu"),
        ("_torch_on", RuntimeError("no kernel image is available"), "cpu"),
    ],
)
def test_auto_leaves_to_the_cpu_what_the_gpu_cannot_do(card, monkeypatch, caplog, part, error, networks):
    monkeypatch.setattr(devices, "Cuda", lambda index: object())
    monkeypatch.setattr(devices, part, failing(error))
    device = choose("auto")
    assert (device.networks, device.cuda) == (networks, None) and str(error) in caplog.text
    with pytest.raises(InputError, match=f"'cuda' was asked for.*{error}"):
        choose("cuda")


def test_jobs_side_by_side_take_different_cards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elsewhere = [sys.executable, "-c", "from lowpet.study.gpus import take_card; print(take_card(3))"]
    assert take_card(3) == 0
    assert [subprocess.check_output(elsewhere) for _ in range(2)] == [b"1\n"] * 2  # each frees its card as it ends
    assert [take_card(3) for _ in range(3)] == [1, 2, 0]


def test_a_driver_beside_a_torch_without_cuda_is_no_gpu(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    for cards in (0, 2):
        monkeypatch.setattr(torch.cuda, "device_count", lambda cards=cards: cards)
        assert has_local_gpu() == (cards > 0)


@pytest.mark.parametrize(
    ("listing", "default", "expected"),
    [
        ("cpu* up (null)\nsmall up gpu:a:2(S:0)\nold down gpu:1\nbig up gpu:8\nbig up gpu:4", None, "small,big"),
        ("all* up (null)\nall* up gpu:2\nbig up gpu:8", None, ""),
        ("all* up gpu:2\ncpu up (null)", "cpu", "all"),
        ("cpu* up (null)\nbig up gpu:8", "big", ""),
        ("gpu-less* up (null)", None, None),
    ],
)
def test_gpu_jobs_go_to_a_partition_that_has_gpus(monkeypatch, listing, default, expected):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, listing))
    assert gpu_partitions(default) == expected


def test_the_gpu_benchmark_compares_like_with_like(make_emulated):
    device = make_emulated()
    results = gpu.mlem(device, SMALL, SMALL_GRID) | gpu.nlm(device, (9, 8, 10))
    assert [value < 1e-4 for key, value in results.items() if key.endswith("difference")] == [True] * 3
