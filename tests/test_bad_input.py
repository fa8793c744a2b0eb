"""Damaged, oversized and hostile files give a result or a message, and cost neither time nor memory."""

import json
import resource
import struct
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import LISTMODE_KEYS, NORM_KEYS, PROMPT, TIME, header_bytes, refused, save, write_norm, write_scan
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from numba import njit
from safetensors.numpy import save_file
from test_readers import WORDS, dicom, wrap

from lowpet import MMR, InputError
from lowpet.acquisition import draw
from lowpet.api.scans import read_listmode
from lowpet.corrections.calibration import counts_per_activity
from lowpet.corrections.suv import suv_per_bq_per_ml
from lowpet.formats.mumap import read_mu_map
from lowpet.formats.siemens import histogram
from lowpet.formats.siemens.files import read_norm
from lowpet.formats.siemens.petlink import Petlink
from lowpet.scanner.rays import Window

MANY = settings(
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
MU_KEYS = {"!INTERFILE": "", "name of data file": "mu.v", "number format": "float", "number of bytes per pixel": 4}
MU_KEYS |= {"data offset in bytes": 0, "image scaling factor [1]": 1, "first pixel offset (mm) [1]": -4}
MU_KEYS |= {f"{key} [{n}]": 4 for n in (1, 2, 3) for key in ("matrix size", "scaling factor (mm/pixel)")}
EXTREMES = [
    "1e308",
    "1e-320",
    "1e30",
    "1e-9",
    "-1",
    "0.5",
    "nan",
    "0001:01:01",
    "9999:12:31",
    "00:00:00",
    "..",
    "9" * 5000,
]
VALUES = st.sampled_from(EXTREMES) | st.text(max_size=8) | st.integers().map(str) | st.floats().map(str)


def changes_to(keys):
    return st.dictionaries(st.sampled_from(list(keys)), VALUES, min_size=1, max_size=2).map(keys.__or__)


def usable_or_refused(path):
    """As the commands take it: they turn these two errors into a message."""
    try:
        scan = read_listmode(path, weight_kg=70)
        scan.tally(frame := scan.frame())
        factors = counts_per_activity(scan.tracer, frame, 2e7), suv_per_bq_per_ml(scan.tracer) or 1
        assert np.isfinite(scan.to_ras).all() and all(0 < factor < np.inf for factor in factors)
    except InputError, OSError:
        pass


@MANY
@given(changes_to(LISTMODE_KEYS | {"data offset in bytes": 0, "singles scale factor": 8}))
@example(LISTMODE_KEYS | {"(" * 900_000: 1})
@example(LISTMODE_KEYS | {"%tracer injection date (yyyy:mm:dd)": "0001:01:01"})
@example(LISTMODE_KEYS | {"%tracer injection date (yyyy:mm:dd)": "9999:12:31"})
@example(LISTMODE_KEYS | {"isotope gamma halflife (sec)": "1e-9"})
def test_any_listmode_header(tmp_path, keys):
    write_scan(tmp_path, WORDS).write_bytes(header_bytes(keys))
    usable_or_refused(tmp_path / "scan.l.hdr")


@MANY
@given(changes_to(MU_KEYS), changes_to(NORM_KEYS | {"data offset in bytes": 0}))
def test_any_mu_map_or_norm_header(tmp_path, mu_keys, norm_keys):
    np.full(64, 0.096, "<f4").tofile(tmp_path / "mu.v")
    for keys, read in ((mu_keys, lambda path: read_mu_map(path, np.eye(4))), (norm_keys, read_norm)):
        (path := write_norm(tmp_path)).write_bytes(header_bytes(keys))
        try:
            found = read(path)
        except InputError, OSError:
            continue
        assert all(np.isfinite(part).all() for part in vars(found).values() if isinstance(part, np.ndarray))


@MANY
@given(
    st.sampled_from(["dcm", "single", "ptd", "unmarked ptd"]),
    st.lists(st.tuples(st.integers(-30, 900), st.binary(min_size=1, max_size=4)), max_size=4),
    st.none() | st.integers(0, 9000),
)
def test_any_damage_to_a_wrapper(tmp_path_factory, caplog, form, edits, cut):
    path = wrap(tmp_path_factory.mktemp("wrapped"), form, LISTMODE_KEYS, WORDS[:300].tobytes())
    content = bytearray(path.read_bytes())
    for place, new in edits:
        start = place + content.find(b"DICM") if place >= 0 else len(content) + place
        content[start : start + len(new)] = new
    path.write_bytes(content[:cut])
    usable_or_refused(path)
    assert not [record for record in caplog.records if record.name == "pydicom"]  # they quote the file


@pytest.fixture(scope="module")
def checked_kernels():
    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((histogram, "_decode"), (histogram, "_add"), (histogram, "_moments"), (draw, "_drawn")):
            patch.setattr(module, name, njit(boundscheck=True)(getattr(module, name).py_func))
        yield


EDGES = [
    0,
    PROMPT,
    *(kind + 4084 * 252 * 344 - n for kind in (0, PROMPT) for n in (0, 1)),
    TIME,
    TIME + 1000,
    2**32 - 1,
]


@MANY
@given(
    st.lists(st.sampled_from(EDGES) | st.integers(0, 7).flatmap(lambda n: st.integers(n << 29, (n + 1 << 29) - 1))),
    st.sampled_from([None, draw.Draw(0.5, 1), draw.Draw(10, 1, replace=True)]),
    st.sampled_from([1, 3000]),
)
def test_any_words_stay_inside_the_kernels_arrays(checked_kernels, words, sample, repeats):
    words = np.repeat(np.array([TIME, *words], np.uint32), repeats)
    scan = Petlink(MMR, words)
    try:
        found = scan.tally(scan.frame(), Window(MMR, np.full(252, 342), 2), sample)
    except InputError:
        return
    assert found.counts.sum() <= found.prompts == found.coarse_sinogram.sum()
    assert sample or 0 <= np.sum(words < TIME) - found.prompts - found.delayeds <= 1e-4 * len(words)


def model_file(path, **changes):
    description = {"format": 1, "method": {"method": "gaussian", "fwhm_mm": 5}, "uses_mr": False, "subjects": []}
    description |= {"counts": None, "voxel_mm": None, "training": {}} | changes
    save_file({}, path, {"lowpet": json.dumps(description)})
    return path


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def nifti_claiming(path, shape):
    header = nib.Nifti1Image(np.zeros((1, 1, 1), np.uint8), np.eye(4)).header
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    return sparse(path, header.binaryblock, 352 + int(np.prod(shape)))


RUNNER = """
import json, sys
from click.testing import CliRunner
from lowpet.cli import main
for line in json.loads(sys.argv[1]):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    print(result.exit_code, *result.stderr.split())
"""


def test_what_is_past_a_limit_is_refused_within_two_gigabytes(tmp_path):
    voxels = np.random.default_rng(0).random((20, 20, 20))
    for name, voxel_mm in {"pet": 2, "metres": 0.002, "wide": 2000, "large": 150, "noted": 2}.items():
        save(tmp_path / f"{name}.nii", voxels, np.diag([*[voxel_mm] * 3, 1]))
    write_scan(tmp_path, WORDS)
    sparse(tmp_path / "big.hdr", b"!INTERFILE:=\n", 1 << 33)
    sparse(tmp_path / "noted.json", b"{", 1 << 33)
    sparse(tmp_path / "big.safetensors", struct.pack("<Q", 2) + b"{}", (1 << 33) + 1)
    nifti_claiming(tmp_path / "big.nii", (2048, 2048, 2048))
    nifti_claiming(tmp_path / "long.nii", (2, 2, 2, 30_000))
    model_file(tmp_path / "fine.safetensors", voxel_mm=[1e-3] * 3)
    model_file(tmp_path / "claims.safetensors", method={"method": "automap", "pixels": 1024})
    (tmp_path / "series").mkdir()
    dicom(Rows=65535, Columns=65535).save_as(tmp_path / "series/1", enforce_file_format=True)
    cases = {
        "info big.hdr": "at most 1,048,576 bytes",
        "denoise big.nii -o o.nii": "the limit is 1,073,741,824 voxels",
        "denoise series -o o.nii": "the limit is 1,073,741,824",
        "denoise long.nii -o o.nii": "the limit is 10000 frames",
        "denoise noted.nii -o o.nii": "a sidecar may have at most",
        "denoise metres.nii -o o.nii": "check its units",
        "denoise wide.nii -o o.nii": "check its units",
        "denoise large.nii -o o.nii": "crop it",
        "denoise pet.nii --model big.safetensors -o o.nii": "the limit for a model is 8 GiB",
        "denoise pet.nii --model fine.safetensors -o o.nii": "crop it",
        "recon scan.l.hdr --frames 999999999x0.001 -o o.nii": "the limit of 500 frames",
        "recon scan.l.hdr --voxel-mm 6 --model claims.safetensors -o o.nii": "weights do not fit",
    }
    result = subprocess.run(
        [sys.executable, "-c", RUNNER, json.dumps(list(cases))],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )
    assert result.returncode == 0, result.stdout + result.stderr
    for line, message in zip(result.stdout.splitlines(), cases.values(), strict=True):
        assert line.startswith("1 ") and message in line
    assert not (tmp_path / "o.nii").exists()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_a_model_runs_no_code(tmp_path):
    import torch

    pet = save(tmp_path / "pet.nii", np.random.default_rng(0).random((9, 9, 9)), np.eye(4))
    torch.save(Trap(tmp_path / "ran"), pickled := tmp_path / "pickled.safetensors")
    for path, message in {
        pickled: "not a whole lowpet model",
        model_file(tmp_path / "a.safetensors", method={"method": "os.system"}): "is not a method",
        model_file(tmp_path / "b.safetensors", voxel_mm=["x"], counts="many"): "not a whole lowpet model",
    }.items():
        assert message in refused("denoise", pet, "--model", path, "-o", tmp_path / "o.nii")
    assert not (tmp_path / "ran").exists()


def test_no_command_overwrites_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan(tmp_path, WORDS)
    write_norm(tmp_path)
    for name in ("pet.nii", "mr.nii"):
        save(name, np.random.default_rng(0).random((9, 9, 9)), np.eye(4))
    Path("link.nii").symlink_to("mr.nii")
    Path("mu.hv").write_bytes(header_bytes(MU_KEYS | {"name of data file": "mr.nii"}))
    model_file(tmp_path / "model.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for line in (
        "denoise pet.nii -o pet.nii.gz",
        "denoise pet.nii --mr mr.nii -o link.nii",
        "denoise pet.nii --uncertainty ./pet.nii -o new.nii",
        "denoise pet.nii --model model.json -o model.nii",
        "register mr.nii --to pet.nii -o mr.nii",
        "recon scan.l.hdr --mu pet.nii -o pet.nii",
        "recon scan.l.hdr --mu mu.hv -o mr.nii",
        "convert scan.l.hdr --norm norm.n.hdr -o scan.l",
        "convert scan.l --norm norm.n.hdr -o norm.n",
        "simulate pet.nii -o pet.json",
    ):
        assert "would overwrite" in refused(*line.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
