"""Denoise one image or series, or give its uncertainty."""

from pathlib import Path

from lowpet.api.denoising import denoise, denoise_with_uncertainty
from lowpet.formats.images import read_image, write_image
from lowpet.study.cases import counts_in, model_for
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    files = snakemake.input
    pets = [read_image(Path(path), series=True, constant=True) for path in files.pets]
    mr = read_image(Path(files.mr)) if files.get("mr") else None
    given = pets, mr, model_for(settings.method, files.get("model")), job_device(snakemake)
    counts = counts_in(files.get("counts"))
    image = denoise_with_uncertainty(*given)[1] if snakemake.rule == "uncertainty" else denoise(*given, None, counts)
    write_image(image, Path(snakemake.output.image))
