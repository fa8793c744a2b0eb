"""Apply one denoiser to every test subject at one count level, and score it. No image is saved."""

from functools import cache
from pathlib import Path

import pandas as pd

from lowpet.denoising import denoise
from lowpet.evaluate.metrics import Scorer
from lowpet.evaluate.table import method_rows
from lowpet.io.images import read_image
from lowpet.io.models import read_model
from lowpet.io.outputs import write_table
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser, Model
from lowpet.study.job import job, job_device

with job(snakemake) as settings:

    @cache
    def model(path: str | None) -> Model:
        return read_model(Path(path)) if path else make_method(Denoiser, settings.method).untrained()

    setting = " ".join(f"{key}={value}" for key, value in settings.swept.items())
    swept, rows = {"sweep": settings.sweep, "setting": setting} if settings.sweep else {}, []
    for case in settings.cases:
        regions, first = read_image(Path(case["regions"])).data, case["realisations"][0]
        scorers = {kind: Scorer(read_image(Path(path)), regions) for kind, path in case["references"].items()}
        mr, wanted = read_image(Path(first["mr"])) if "mr" in first else None, next(iter(scorers.values())).wanted
        scans = [[read_image(Path(path), constant=True) for path in each["pets"]] for each in case["realisations"]]
        images = [denoise(pets, mr, model(first.get("model")), job_device(snakemake), wanted) for pets in scans]
        names = case["names"] | {"method": snakemake.wildcards.label}
        rows.append(method_rows(names, images, [pets[0] for pets in scans], scorers, **swept))
    write_table(pd.concat(rows), Path(snakemake.output[0]))
