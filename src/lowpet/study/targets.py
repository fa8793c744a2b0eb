"""What a run makes."""

import re

from lowpet.study.entries import NOISE_FREE
from lowpet.study.files import Files
from lowpet.study.making import Making
from lowpet.study.plan import FRAMES, REALIGNED, Plan
from lowpet.study.showing import Showing


def final_targets(plan: Plan, showing: Showing) -> list[str]:
    """The results, and every file on the way to them.

    Snakemake does not remake a missing intermediate file. If a job that was to replace one is killed, it would
    otherwise count the stale files made from the old one as done.
    """
    files, making = Files(plan), Making(plan)
    targets = {plan.results + "/settings.json", plan.results + "/report.html", *files.named_in(showing.report)}
    targets |= {part for parts in showing.tables.values() for part in parts}
    targets |= {plan.derivative_folder} if showing.derivative else set()
    targets |= {plan.raw_folder} if showing.raw_dataset else set()
    for subject, level, number, label in plan.saved_images():
        suffixes = {
            ".nii.gz": True,
            ".iterates.nii.gz": plan.entries[label].keep and label in plan.iterated(subject, level),
            ".uncertainty.nii.gz": plan.entries[label].uncertainty,
        }
        targets |= {files.image(subject, level, number, label, end) for end, wanted in suffixes.items() if wanted}
    for subject in plan.denoised:
        for level in set(plan.whole_levels(subject) + plan.sampled_levels(subject)) - {FRAMES}:
            targets |= set(files.named_in(showing.figure(subject, level)))
            if plan.keeps_images(subject):
                targets.add(files.figure.format(subject=subject, level=level))
        if subject in plan.scored:
            targets |= {files.reference(subject, kind) for kind in plan.references(subject)}
    for model in showing.models:
        targets |= {files.model_of(model), *files.named_in(making.examples(*model))}
    reconstructed = re.compile(re.escape(plan.shared) + r"/images/([^/]+)/([^/]+)/(\d+)/")
    for found in filter(None, map(reconstructed.match, list(targets))):
        if found[2] not in (FRAMES, REALIGNED, NOISE_FREE) and not plan.is_image(found[1]):
            targets.add(files.counts_of(*found.groups()))
    return sorted(targets)
