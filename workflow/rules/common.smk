"""The plan, the paths, and what all rules share."""

import json
import sys
from pathlib import Path

from lowpet.errors import InputError
from lowpet.methods import all_methods
from lowpet.study.config import NAME
from lowpet.study.fingerprint import code_fingerprint, module_file
from lowpet.study.launch import PLAN_VARIABLE, frozen_plan, plan_for_run
from lowpet.study.plan import FRAMES, FULL, NO_MR, REALIGNED, REFERENCE
from lowpet.study.resources import Needs

try:
    if workflow.is_main_process:
        on_cluster = workflow.non_local_exec
        PLAN = plan_for_run(config, workflow.config_settings.configfiles, on_cluster)
    else:
        PLAN = frozen_plan()
except InputError as error:
    sys.exit(f"Error: {error}")
config["device"] = PLAN.config.device
NEEDS = Needs(PLAN)


envvars:
    PLAN_VARIABLE,


SCRIPTS = Path(workflow.basedir) / "workflow/scripts"
OUT = PLAN.config.results.rstrip("/")
SUBJECT = OUT + "/subjects/{subject}/"
COUNTS = OUT + "/counts/{subject}/{level}/{realisation}.counts"
IMAGE = OUT + "/images/{subject}/{level}/{realisation}/{label}"
MODEL = OUT + "/models/{level}/{label}{variant}.safetensors"
SCORES = OUT + "/scores/{subject}/{level}.csv"
FIGURE = OUT + "/figures/{subject}/{level}.png"
LOG = OUT + "/logs/"

PHANTOM, SCAN = r"phantom-[a-z]+-\d+", f"(?!phantom-){NAME}"


def one_of(names):
    return "|".join(names) or "(?!)"


wildcard_constraints:
    subject=NAME,
    level=r"[^/]+",
    realisation=r"\d+",
    label=NAME,
    variant=r"(\.no-mr)?",


def with_sidecar(stem):
    return {"image": stem + ".nii.gz", "sidecar": stem + ".json"}


def image(subject, level, realisation, label):
    return IMAGE.format(subject=subject, level=level, realisation=realisation, label=label) + ".nii.gz"


def of_subject(subject, name):
    return SUBJECT.format(subject=subject) + name + ".nii.gz"


def reference_image(subject, kind):
    if kind == "truth":
        return of_subject(subject, "truth")
    return image(subject, FULL if kind == "whole-scan" else REFERENCE, 1, "plain")


def settings(script, **values):
    """All that decides a job's result, its code included, as one text.

    Snakemake compares parameters as a set of values without their names, so it would miss two that swap.
    """
    sources = [SCRIPTS / f"{script}.py"]
    if "method" in values:
        sources.append(module_file(all_methods()[values["method"]["method"]].__module__))
    return json.dumps(values | {"code": code_fingerprint(*sources)}, sort_keys=True)


def final_targets():
    yield OUT + "/settings.json"
    if PLAN.scored:
        yield OUT + "/metrics.csv"
    for subject in [*PLAN.phantoms("test"), *PLAN.scans]:
        for level in PLAN.whole_levels(subject) + PLAN.sampled_levels(subject):
            if subject in PLAN.denoised and level != FRAMES:
                yield FIGURE.format(subject=subject, level=level)
            for number in PLAN.realisations(subject, level):
                for label in PLAN.labels(subject):
                    path = image(subject, level, number, label)
                    yield path
                    if level not in (FRAMES, REALIGNED) and label in PLAN.reconstructions:
                        if PLAN.reconstructions[label].keep:
                            yield path.replace(".nii.gz", ".iterates.nii.gz")
