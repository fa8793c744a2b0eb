"""Tune a strength or train a network."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.evaluate.metrics import scored_brain
from lowpet.formats.images import read_image
from lowpet.image.image import Image
from lowpet.io.models import write_model
from lowpet.methods import make_method
from lowpet.methods._base import Example, Inputs, Method
from lowpet.runtime.warnings import recording
from lowpet.study.entries import NOISE_FREE, VARIED
from lowpet.study.job import job, job_device
lazy from lowpet.io.acquisitions import read_acquisition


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
    inputs, target = Inputs(tuple(map(read, files["pets"])), mr), read(files["target"]).data
    counts = partial(read_acquisition, Path(files["counts"])) if "counts" in files else None
    return Example(files["subject"], inputs, target, brain(regions), labels(regions), files["split"], counts)


with job(snakemake) as settings:
    method, path = make_method(Method, settings.method), Path(snakemake.output[0])
    train, validation = list(map(example, settings.train)), list(map(example, settings.validation))
    checkpoint = path.with_suffix(".checkpoint")  # not an output, or Snakemake would delete it when a job is cut off
    with recording() as warnings:
        model = method.fit(train, validation, settings.seed, job_device(snakemake), checkpoint)
    model.training["warnings"] = list(dict.fromkeys(warnings))
    counts = float(np.mean([each.prompts for each in train]))
    write_model(replace(model, counts=None if snakemake.wildcards.level in (NOISE_FREE, VARIED) else counts), path)
    checkpoint.unlink(missing_ok=True)
