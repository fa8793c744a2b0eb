"""Commands for reconstructed images."""

from pathlib import Path
from typing import Any

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, guard, settings_in
from lowpet.runtime.errors import InputError, about
lazy from lowpet.api import denoising
lazy from lowpet.evaluate.figures import overlay
lazy from lowpet.formats.dicom import write_derived_series
lazy from lowpet.formats.images import beside, read_image, write_image
lazy from lowpet.image import registration
lazy from lowpet.io.outputs import write_figure
lazy from lowpet.projectors.devices import choose_device


@click.command()
@click.argument("mr", type=FILE)
@click.option("--to", "pet", type=FILE, required=True, help="The PET image.")
@options.output
def register(mr: Path, pet: Path, output: Path) -> None:
    """Align an MR image with a PET image, and write it on the PET's grid with an overlay picture."""
    guard(output, mr, pet)
    moving, fixed = read_image(mr), read_image(pet, series=True).mean_frame()
    with about(f"{mr} to {pet}"):
        aligned = registration.registered(moving, fixed)
    write_figure(overlay(aligned, fixed), beside(output, ".png"))
    write_image(aligned, output)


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
@click.option("--uncertainty", type=FILE, help="Also write the half-width of each voxel's 90 % interval, as an image.")
@click.option("--dicom", type=FILE, help="If PET is a DICOM series: also write a derived one, in this new folder.")
@options.device
@options.output
def denoise(
    pet: Path,
    mr: Path | None,
    align: bool,
    name: str | None,
    model_file: Path | None,
    psf_pet: Path | None,
    settings: tuple[str, ...],
    uncertainty: Path | None,
    dicom: Path | None,
    device: Any,
    output: Path,
) -> None:
    """Denoise a PET image or series. The result is on its grid and in its units."""
    guard(output, pet, mr, psf_pet, model_file)
    if uncertainty:
        guard(uncertainty, pet, mr, psf_pet, model_file)
        if beside(uncertainty, "").resolve() == beside(output, "").resolve():
            raise InputError(
                f"--uncertainty {uncertainty}: would overwrite the output or its sidecar; choose another name"
            )
    if dicom:
        if pet.name.lower().endswith((".nii", ".nii.gz")):
            raise InputError(f"--dicom: {pet} is not a DICOM series, so there are no headers to write one with")
        source = (pet if pet.is_dir() else pet.parent).resolve()
        if dicom.exists() or (pet.is_dir() and dicom.resolve().is_relative_to(source)):
            raise InputError(f"--dicom {dicom}: exists, or lies in the input's folder; name a new folder elsewhere")
        if any(path.resolve().is_relative_to(dicom.resolve()) for path in (output, uncertainty) if path):
            raise InputError(f"--dicom {dicom}: is for the series alone; put the NIfTI output elsewhere")
        guard(dicom, image=False)
    if align and mr is None:
        raise InputError("--register needs --mr")
    spec = settings_in(settings)
    # A setting that only one of the filters has names that filter.
    implied = "gaussian" if "fwhm_mm" in spec else "nlm" if spec.keys() & {"omega", "width"} else "keepnet"
    model = options.chosen_model(name or (None if model_file else implied), model_file, spec)
    pets = [read_image(path, series=True) for path in (pet, psf_pet) if path]
    guide, facts = read_image(mr) if mr else None, {}
    with about(pet):
        if guide and align:
            transform = registration.register(guide, pets[0].mean_frame()).moving_to_fixed
            guide, facts = guide.moved(transform), {"MovingToFixedRAS": transform.tolist()}
        given = pets, guide, model, choose_device(device if model.method.uses_gpu or device == "cuda" else "cpu")
        images = denoising.denoise_with_uncertainty(*given) if uncertainty else [denoising.denoise(*given)]
    for image, path in zip(images, filter(None, (output, uncertainty)), strict=True):
        write_image(image.with_facts(**facts), path)
    if dicom:
        write_derived_series(images[0], pet, dicom, model.method.name)
