"""What several commands share."""

import os
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import click

from lowpet.runtime.errors import InputError
lazy from lowpet.formats.image_names import ending
lazy from lowpet.formats.images import image_files, output_files
lazy from lowpet.formats.interfile import Header
lazy from lowpet.methods import load_plugin

FILE = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, 1e6, min_open=True)
start = click.option("--start", type=float, help="Start of the time window, in seconds.")
stop = click.option("--stop", type=float, help="End of the time window, in seconds.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output = click.option("-o", "--output", type=FILE, required=True, help="The image to write, .nii.gz or .nii.")
device = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
mr = click.option("--mr", type=FILE, help="A T1 image on any grid, placed by its affine.")
register = click.option(
    "--register/--no-register",
    default=None,
    help="Align the MR with the PET from any start, or never.  [default: align it if it is a few mm off]",
)
plugin = click.option(
    "--plugin",
    type=FILE,
    multiple=True,
    expose_value=False,
    callback=lambda context, option, paths: list(map(load_plugin, paths)),
    help="A Python file that defines methods of your own.",
)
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
    written = output_files(output) if image else [output]
    for path in filter(None, inputs):
        files = image_files(path) if path.is_file() and (ending(path) or Header.read(path)) else [path]
        for file, new in product(files, written):
            if file.resolve() == new.resolve() or (new.exists() and file.exists() and new.samefile(file)):
                raise InputError(f"{output}: would overwrite the input {path} or its sidecar; choose another name")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if output.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot be written there; choose another place")


def settings_in(texts: Iterable[str]) -> dict[str, int | str]:
    """From KEY=VALUE. Settings read other numbers from text themselves, but a choice among whole numbers needs one."""
    pairs = ([part.strip() for part in text.partition("=")[::2]] for text in texts)
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}


def guard_series(folder: Path, source: Path | None, outputs: list[Path]) -> None:
    """Refuse a folder for a new DICOM series that is not new, or not its own."""
    if folder.exists() or (source and source.is_dir() and folder.resolve().is_relative_to(source.resolve())):
        raise InputError(f"--dicom {folder}: exists, or lies in the input's folder; name a new folder elsewhere")
    if any(path.resolve().is_relative_to(folder.resolve()) for path in outputs):
        raise InputError(f"--dicom {folder}: is for the series alone; put the NIfTI output elsewhere")
    guard(folder, image=False)
