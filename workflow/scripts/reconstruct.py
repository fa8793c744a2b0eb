"""Reconstruct one set of counts."""

from pathlib import Path

from lowpet.formats.images import write_image
from lowpet.io.acquisitions import read_acquisition
from lowpet.methods import make_method
from lowpet.methods._reconstruction import Reconstruction
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    method = make_method(Reconstruction, settings.method)
    image, iterates = method.run(read_acquisition(Path(snakemake.input[0])), job_device(snakemake), settings.keep)
    write_image(iterates or image, Path(snakemake.output.image))
