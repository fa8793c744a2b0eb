# The plan, the paths, and what all rules share.

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from lowpet.errors import InputError
from lowpet.methods import all_methods
from lowpet.study.config import NAME
from lowpet.study.fingerprint import code_fingerprint, module_file
from lowpet.study.launch import PLAN_VARIABLE, frozen_plan, plan_for_run
from lowpet.study.plan import FRAMES, FULL, NO_MR, REALIGNED, REFERENCE
from lowpet.study.resources import Needs

try:
    if workflow.is_main_process:
        # The executor is not known yet, but only a cluster's has a limit on jobs as well as on cores.
        limits = workflow.resource_settings
        local_cores = None if limits.nodes else limits.cores or 1
        PLAN = plan_for_run(config, workflow.config_settings.configfiles, local_cores)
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

FRAMED = FRAMES, REALIGNED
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


def images_wanted():
    """Wildcards of every image that the study is run for."""
    for subject in [*PLAN.phantoms("test"), *PLAN.scans]:
        for level in PLAN.whole_levels(subject) + PLAN.sampled_levels(subject):
            for number in PLAN.realisations(subject, level):
                for label in PLAN.labels(subject):
                    yield SimpleNamespace(subject=subject, level=level, realisation=number, label=label)


def final_targets():
    """The results, and every file on the way to them.

    Snakemake does not remake a missing intermediate file. If a job that was to replace one is killed, it would
    otherwise count the stale files made from the old one as done.
    """
    targets, models = {OUT + "/settings.json"} | ({OUT + "/metrics.csv"} if PLAN.scored else set()), set()
    for w in images_wanted():
        targets.add(path := image(w.subject, w.level, w.realisation, w.label))
        if w.label in PLAN.denoisers and PLAN.learns(w.label):
            models.add(PLAN.model(w.subject, w.level, w.label))
        elif w.label in PLAN.reconstructions and PLAN.reconstructions[w.label].keep and w.level not in FRAMED:
            targets.add(path.replace(".nii.gz", ".iterates.nii.gz"))
    for subject in PLAN.denoised:
        for level in set(PLAN.whole_levels(subject) + PLAN.sampled_levels(subject)) - {FRAMES}:
            inputs = figure_inputs(SimpleNamespace(subject=subject, level=level))
            targets |= {
                FIGURE.format(subject=subject, level=level),
                *(inputs[key] for key in inputs.keys() - {"images"}),
            }
        if subject in PLAN.scored:
            targets |= {reference_image(subject, kind) for kind in PLAN.references(subject)}
    for model in models:
        targets |= {MODEL.format(**model._asdict()), *example_files(model)}
    reconstructed = re.compile(re.escape(OUT) + rf"/images/([^/]+)/(?!{one_of(FRAMED)})([^/]+)/(\d+)/")
    for found in filter(None, map(reconstructed.match, list(targets))):
        targets.add(COUNTS.format(subject=found[1], level=found[2], realisation=found[3]))
    return sorted(targets)
