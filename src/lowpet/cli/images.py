"""Commands for reconstructed images."""

from pathlib import Path
from typing import Any

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, guard, guard_series, settings_in
from lowpet.runtime.errors import InputError, about
lazy from lowpet.api import denoising
lazy from lowpet.api._arguments import chosen_model
lazy from lowpet.evaluate.figures import overlay
lazy from lowpet.formats.dicom import write_derived_series
lazy from lowpet.formats.images import beside, read_image
lazy from lowpet.formats.siemens.wrappers import is_dicom
lazy from lowpet.io.outputs import write_figure
lazy from lowpet.methods._denoiser import Denoiser


@click.command()
@click.argument("mr", type=FILE)
@click.option("--to", "pet", type=FILE, required=True, help="The PET image.")
@options.output
def register(mr: Path, pet: Path, output: Path) -> None:
    """Align an MR image with a PET image, and write it on the PET's grid with an overlay picture."""
    guard(output, mr, pet)
    moving, fixed = read_image(mr), read_image(pet, series=True).mean_frame()
    with about(f"{mr} to {pet}"):
        aligned = denoising.register(moving, to=fixed)
    write_figure(overlay(aligned, fixed), beside(output, ".png"))
    aligned.save(output)


@click.command()
@click.argument("pet", type=FILE)
@options.mr
@options.register
@click.option("--method", "name", help="See 'lowpet methods'.  [default: the model's, or else keepnet]")
@options.model
@click.option(
    "--psf-pet", type=FILE, help="The scan's reconstruction with resolution modelling, for methods that take both."
)
@options.settings
@options.plugin
@click.option("--uncertainty", type=FILE, help="Also write the half-width of each voxel's 90 % interval, as an image.")
@click.option("--dicom", type=FILE, help="If PET is a DICOM series: also write a derived one, in this new folder.")
@options.device
@options.output
def denoise(
    pet: Path,
    mr: Path | None,
    name: str | None,
    model_file: Path | None,
    psf_pet: Path | None,
    settings: tuple[str, ...],
    uncertainty: Path | None,
    dicom: Path | None,
    output: Path,
    **given: Any,
) -> None:
    """Denoise a PET image or series. The result is on its grid and in its units."""
    outputs = [path for path in (output, uncertainty) if path]
    for path in outputs:
        guard(path, pet, mr, psf_pet, model_file)
    if uncertainty and beside(uncertainty, "").resolve() == beside(output, "").resolve():
        raise InputError(f"--uncertainty {uncertainty}: would overwrite the output or its sidecar; choose another name")
    if dicom:
        if pet.is_file() and not is_dicom(pet):
            raise InputError(f"--dicom: {pet} is not a DICOM series, so there are no headers to write one with")
        guard_series(dicom, pet, outputs)
    given["model"] = model = chosen_model(Denoiser, name, model_file, settings_in(settings))
    image, given["psf_pet"] = (path and read_image(path, series=True) for path in (pet, psf_pet))
    given["mr"] = mr and read_image(mr)
    with about(pet):
        results = (
            denoising.denoise_with_uncertainty(image, **given) if uncertainty else [denoising.denoise(image, **given)]
        )
    for result, path in zip(results, outputs, strict=True):
        result.save(path)
    if dicom:
        write_derived_series(results[0], pet, dicom, model.method.name)
