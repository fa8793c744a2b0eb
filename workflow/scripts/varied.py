"""Simulate and reconstruct one batch of a head's varied scans."""

from pathlib import Path

import numpy as np

from lowpet.formats.images import write_image
from lowpet.methods.keepnet.phantoms import Head
from lowpet.methods.keepnet.scans import varied_scans
from lowpet.study.anatomy import head_for
from lowpet.study.job import job, job_device

with job(snakemake) as settings:
    rng = np.random.default_rng(settings.seed)
    head = Head.of(*head_for(settings.anatomy, settings.head, snakemake.input, rng))
    for index, scan in zip(
        range(len(snakemake.output.pet)), varied_scans(head, rng, job_device(snakemake)), strict=False
    ):
        for name, volume in scan.items():
            write_image(volume, Path(snakemake.output[name][index]))
