"""What several commands share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from lowpet.runtime.errors import InputError
lazy from lowpet.formats.images import beside
lazy from lowpet.formats.interfile import Header
lazy from lowpet.io.models import read_model
lazy from lowpet.methods import make_method
lazy from lowpet.methods._denoiser import Denoiser, Model

FILE = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, 1e6, min_open=True)
start = click.option("--start", type=float, help="Start of the time window, in seconds.")
stop = click.option("--stop", type=float, help="End of the time window, in seconds.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output = click.option("-o", "--output", type=FILE, required=True, help="The image to write, .nii.gz or .nii.")
device = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
mr = click.option("--mr", type=FILE, help="A T1 image on any grid, placed by its affine.")
register = click.option("--register", "align", is_flag=True, help="Align the MR with the PET first.")
model = click.option("--model", "model_file", type=FILE, help="A .safetensors file from a study's models folder.")
settings = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the method, such as fwhm_mm=6."
)
orientation = click.option(
    "--orientation",
    help="In place of the file's: HFS, FFP and so on, or where its x, y and z point in the patient, as LPS or LPI.",
)


def guard(output: Path, *inputs: Path | None, image: bool = True) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or its sidecar."""
    sidecar = beside(output, ".json").resolve() if image else output.resolve()
    files = list(filter(None, inputs))
    files += [header.data_file() for path in files if path.is_file() and (header := Header.read(path))]
    for path in files:
        own = beside(path, ".json") if path.name.lower().endswith((".nii", ".nii.gz")) else path
        if own.resolve() == sidecar or (output.exists() and path.exists() and output.samefile(path)):
            raise InputError(f"{output}: would overwrite the input {path} or its sidecar; choose another name")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if output.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot be written there; choose another place")


def settings_in(texts: Iterable[str]) -> dict[str, int | str]:
    """From KEY=VALUE. Settings read other numbers from text themselves, but a choice among whole numbers needs one."""
    pairs = ([part.strip() for part in text.partition("=")[::2]] for text in texts)
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}


def chosen_model(name: str | None, model_file: Path | None, spec: dict[str, Any]) -> Model:
    """A stored model, or a method that needs none."""
    if model_file is None:
        return make_method(Denoiser, {"method": name} | spec).untrained()
    stored = read_model(model_file)
    if spec or (name or stored.method.name).lower() != stored.method.name:
        raise InputError(f"{model_file}: is a {stored.method.name} with settings of its own; drop --method and --set")
    return stored
