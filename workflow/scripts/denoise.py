"""Denoise one image or series."""

from pathlib import Path

from lowpet.denoising import denoise
from lowpet.io.images import read_image, write_image
from lowpet.io.models import read_model
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    files = snakemake.input
    model = read_model(Path(files.model)) if files.get("model") else make_method(Denoiser, settings.method).untrained()
    pets = [read_image(Path(path), series=True, constant=True) for path in files.pets]
    mr = read_image(Path(files.mr)) if files.get("mr") else None
    write_image(denoise(pets, mr, model, job_device(snakemake)), Path(snakemake.output.image))
