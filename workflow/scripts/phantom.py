"""Make one simulated head."""

from pathlib import Path

import numpy as np

from lowpet.formats.images import write_image
from lowpet.scanner.rings import MMR, plain_cylinder
from lowpet.simulate.phantom import make_phantom
from lowpet.study.anatomy import head_for
from lowpet.study.job import job

with job(snakemake) as settings:
    rng = np.random.default_rng(settings.seed)
    tissues = head_for(settings.anatomy, settings.head, snakemake.input, rng)[0]
    scanner = plain_cylinder(**settings.scanner) if settings.scanner else MMR
    phantom = make_phantom(tissues, rng, settings.hot_lesions, settings.cold_lesions, settings.tracer, scanner)
    for name, volume in {"truth": phantom.pet, "mr": phantom.t1, "mu": phantom.mu, "regions": phantom.regions}.items():
        write_image(volume, Path(snakemake.output[name]))
