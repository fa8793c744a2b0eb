"""Make one simulated head."""

from pathlib import Path

import numpy as np

from lowpet.errors import about
from lowpet.io.heads import read_head
from lowpet.io.images import write_image
from lowpet.simulate.anatomy import centred, synthseg_tissues, warped_mni152
from lowpet.simulate.phantom import make_phantom
from lowpet.study.job import job

with job(snakemake) as settings:
    rng = np.random.default_rng(settings.seed)
    if settings.anatomy == "mni152":
        tissues = warped_mni152(rng)
    else:
        labels = read_head(settings.anatomy, settings.head, Path(snakemake.input[0]))
        with about(snakemake.input[0]):
            tissues = synthseg_tissues(labels) if settings.anatomy == "synthseg" else centred(labels)
    phantom = make_phantom(tissues, rng, settings.hot_lesions, settings.cold_lesions, settings.tracer)
    for name, volume in {"truth": phantom.pet, "mr": phantom.t1, "mu": phantom.mu, "regions": phantom.regions}.items():
        write_image(volume, Path(snakemake.output[name]))
