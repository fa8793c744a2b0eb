"""The methods paragraph and its references, from the settings that ran."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lowpet.methods import all_methods
from lowpet.simulate import BLUR_MM

_ANATOMY = {
    "mni152": ("random warps of the MNI152 2009a template", "Fonov et al. 2011"),
    "synthseg": ("the SynthSeg whole-head label maps", "Billot et al. 2023"),
    "brainweb": ("the BrainWeb models", "Aubert-Broche et al. 2006"),
}
_REFERENCES = {
    "truth": "the phantom",
    "full-count": "the plain reconstruction of 300 M counts",
    "held-out": "the plain reconstruction of events that no sample draws on",
    "whole-scan": "the plain reconstruction of the whole scan",
}


def level_name(level: str) -> str:
    named = {"full": "the whole scan", "noise-free": "no noise", "realigned": "the realigned frames"}
    return named.get(level) or (f"{level[:-3]} % of the counts" if level.endswith("pct") else f"{level} counts")


def reference_name(kind: str) -> str:
    return _REFERENCES[kind]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _sentences(config: dict[str, Any], design: dict[str, int]) -> Iterator[str]:
    phantoms, measured = config["phantoms"], config["measured"]
    if design["phantoms"]:
        source, cited = _ANATOMY[phantoms["anatomy"]]
        tracer = {"fdg": "FDG", "amyloid": "amyloid"}[phantoms["tracer"]]
        scanner = "Biograph mMR"
        if cylinder := phantoms["scanner"]:
            timing = f"{cylinder['timing_ps']:g} ps" if cylinder["timing_ps"] else "no"
            scanner = (
                f"cylinder of radius {cylinder['radius_mm']:g} mm, with {cylinder['rings']} rings of "
                f"{cylinder['crystals']} crystals and {timing} time of flight,"
            )
        yield (
            f"Heads with {tracer} uptake were made from {source} ({cited}). Each had {phantoms['hot_lesions']} hot and "
            f"{phantoms['cold_lesions']} cold lesions of 5 to 15 mm, which its T1 image does not show. Their scans on "
            f"a {scanner} were simulated with {BLUR_MM} mm blur, attenuation, randoms, scatter and Poisson noise, in "
            f"{_counted(phantoms['realisations'], 'realisation')} at each count level."
        )
    if design["phantoms"] and (steps := phantoms["noise_free_iterations"]):
        yield f"Without noise, 'plain' is the blurred phantom and 'psf' is {steps} Richardson-Lucy steps from it."
    if design["scans"]:
        yield f"{_counted(design['scans'], 'measured scan')} had the corrections that the section on scans lists."
    if design["sampled"]:
        yield f"Each lower count level had {_counted(measured['realisations'], 'sample')}, by {measured['draw']}."
    if design.get("images"):
        yield f"{_counted(design['images'], 'image')} came reconstructed; each is shown as 'plain'."
    for label, spec in config["reconstructions"].items() if design["phantoms"] or design["scans"] else ():
        how = ""
        if "iterations" in spec:
            how = f" with {spec['iterations']} iterations" + f" of {spec.get('subsets')} subsets" * ("subsets" in spec)
            how += f" and a PSF of {spec.get('psf_mm', 0):g} mm"
            how += f", smoothed by {spec['fwhm_mm']:g} mm" if spec.get("fwhm_mm") else ""
        cited = all_methods()[spec["method"]].reference
        yield f"The reconstruction '{label}' is {spec['method'].upper()}{how} ({cited})."
    by_source: dict[str, dict[str, None]] = {}
    for spec in config["methods"].values():
        by_source.setdefault(all_methods()[spec["method"]].reference, {})[spec["method"]] = None
    if by_source:
        groups = [f"{_listed(list(names))} ({cited})" for cited, names in by_source.items()]
        yield f"Images were processed with {'; '.join(groups)}."
    if design["train"]:
        yield (
            f"Filters were tuned and networks trained on up to {_counted(design['train'], 'subject')}. "
            f"Networks kept the weights that did best on {_counted(design['validation'], 'other')}."
        )
    if design["test"]:
        yield (
            f"Scores are of {_counted(design['test'], 'test subject')}, over each region grown by two voxels "
            "(da Costa-Luis 2021). Intervals are Student's, at 95 %, over subjects."
        )


def paragraph(config: dict[str, Any], design: dict[str, int]) -> tuple[str, dict[str, str]]:
    """The text, and the works that it cites. `design` counts the study's subjects of each kind."""
    sources = yaml.safe_load(Path(__file__).with_name("sources.yaml").read_bytes())
    text = " ".join(_sentences(config, design))
    return text, {key: sources[key] for key in sorted(sources, key=str.lower) if key in text}
