"""Denoise one image or series, or give its uncertainty."""

from typing import Any

from lowpet.api.denoising import denoise, denoise_with_uncertainty
from lowpet.formats.images import read_image
from lowpet.study.job import job, job_device, job_method

with job(snakemake):
    pet, *others = (read_image(path, series=True, constant=True) for path in snakemake.input.pets)
    given: dict[str, Any] = {"mr": snakemake.input.get("mr"), "psf_pet": next(iter(others), None), "register": False}
    given |= {"device": job_device(snakemake), **job_method(snakemake)}
    image = denoise_with_uncertainty(pet, **given)[1] if snakemake.rule == "uncertainty" else denoise(pet, **given)
    image.save(snakemake.output.image)
