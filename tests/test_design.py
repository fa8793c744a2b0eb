"""The package's shape."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lowpet

PACKAGE = Path(lowpet.__file__).parent
# Each may import from those before it.
LAYERS = ["runtime", "image", "scanner", "projectors", "corrections", "acquisition", "formats", "recon", "simulate"]
LAYERS += ["learn", "methods", "io", "api", "evaluate", "report", "study", "cli"]
EXCEPTIONS = {
    ("methods/keepnet/__init__.py", "lowpet.io.models"),  # it comes with its weights
    ("image/image.py", "lowpet.formats.images"),  # for Image.save
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way_and_never_to_snakemake(layer):
    later = {f"lowpet.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]} | {"snakemake"}
    files = list(PACKAGE.glob(f"{layer}/**/*.py"))
    found = {(path.relative_to(PACKAGE).as_posix(), name) for path in files for name in imports(path)}
    assert files
    assert {pair for pair in found if any(f"{pair[1]}.".startswith(f"{name}.") for name in later)} <= EXCEPTIONS


@pytest.mark.parametrize(
    ("module", "slow"),
    [
        ("cli", {"numpy", "pydantic"}),
        ("study.launch", {"torch", "numba"}),
        ("api.scans", {"torch"}),
        ("api.denoising", {"torch"}),
    ],
)
def test_what_must_start_quickly_leaves_the_slow_libraries_out(module, slow):
    command = [sys.executable, "-c", f"import sys, lowpet.{module}; print(*sys.modules)"]
    assert not slow & set(subprocess.check_output(command, text=True).split())


def test_planning_a_study_loads_neither_torch_nor_numba():
    program = "import sys; from lowpet.study.check import check_study; check_study({'phantoms': {'test': 1}})"
    loaded = subprocess.check_output([sys.executable, "-c", f"{program}; print(*sys.modules)"], text=True).split()
    assert "lowpet.methods.keepnet" in loaded and not {"torch", "numba"} & set(loaded)


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((Path(__file__).parents[1] / "CITATION.cff").read_text())["version"] == lowpet.__version__


def test_every_module_is_in_a_layer():
    assert {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")} == {*LAYERS, "__init__.py"}
