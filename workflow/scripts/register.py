"""Put a scan's MR on its PET grid, and draw the overlay."""

from pathlib import Path

from lowpet.api.denoising import register
from lowpet.evaluate.figures import overlay
from lowpet.formats.images import read_image
from lowpet.image.resample import resample_like
from lowpet.io.outputs import write_figure
from lowpet.study.job import job

with job(snakemake) as settings:
    pet = read_image(snakemake.input.pet, series=True).mean_frame()
    mr = register(settings.mr, to=pet) if settings.align else resample_like(read_image(settings.mr), pet)
    write_figure(overlay(mr, pet), Path(snakemake.output.overlay))
    mr.save(snakemake.output.image)
