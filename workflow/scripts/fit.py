"""Tune a filter or train a network."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.evaluate.metrics import scored_brain
from lowpet.formats.images import read_image
from lowpet.image.image import Image
from lowpet.io.models import write_model
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser, Example, Inputs
from lowpet.study.cases import counts_in
from lowpet.study.entries import NOISE_FREE, VARIED
from lowpet.study.job import job, job_device


@cache
def read(path: str) -> Image:
    return read_image(Path(path))


@cache
def labels(path: str) -> np.ndarray:
    return read_image(Path(path)).data.astype(np.uint8)


@cache
def brain(path: str) -> np.ndarray:
    return scored_brain(labels(path))


def example(files: dict[str, Any]) -> Example:
    mr, regions = read(files["mr"]) if files["mr"] else None, files["regions"]
    inputs = Inputs(tuple(map(read, files["pets"])), mr, counts=counts_in(files.get("counts")))
    return Example(
        files["subject"], inputs, read(files["target"]).data, brain(regions), labels(regions), files["split"]
    )


with job(snakemake) as settings:
    method, path = make_method(Denoiser, settings.method), Path(snakemake.output[0])
    train, validation = list(map(example, settings.train)), list(map(example, settings.validation))
    checkpoint = path.with_suffix(".checkpoint")  # not an output, or Snakemake would delete it when a job is cut off
    model = method.fit(train, validation, settings.seed, job_device(snakemake), checkpoint)
    counts = float(np.mean([each.inputs.pets[0].facts.get("Prompts", 0) for each in train]))
    write_model(replace(model, counts=None if snakemake.wildcards.level in (NOISE_FREE, VARIED) else counts), path)
    checkpoint.unlink(missing_ok=True)
