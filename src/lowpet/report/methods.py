"""The methods paragraph and its references, from the settings that ran."""

from collections.abc import Iterator
from typing import Any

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
_SOURCES = {
    "Aubert-Broche et al. 2006": "Twenty new digital brain phantoms for creation of validation image data bases. IEEE Trans. Med. Imaging 25",
    "Beck and Teboulle 2009": "Fast gradient-based algorithms for constrained total variation image denoising and deblurring problems. IEEE Trans. Image Process. 18",
    "Billot et al. 2023": "SynthSeg: segmentation of brain MRI scans of any contrast and resolution without retraining. Med. Image Anal. 86",
    "Buades et al. 2005": "A non-local algorithm for image denoising. IEEE CVPR",
    "Chen et al. 2019": "Ultra-low-dose 18F-florbetaben amyloid PET imaging using deep learning with multi-contrast MRI inputs. Radiology 290",
    "da Costa-Luis 2021": "Post-reconstruction image denoising and artefact removal for low count positron emission tomography. PhD thesis, King's College London",
    "da Costa-Luis and Reader 2021": "Micro-networks for robust MR-guided low count PET imaging. IEEE Trans. Radiat. Plasma Med. Sci. 5",
    "Defrise et al. 1997": "Exact and approximate rebinning algorithms for 3-D PET data. IEEE Trans. Med. Imaging 16",
    "Fonov et al. 2011": "Unbiased average age-appropriate atlases for pediatric studies. NeuroImage 54",
    "Hudson and Larkin 1994": "Accelerated image reconstruction using ordered subsets of projection data. IEEE Trans. Med. Imaging 13",
    "Kaplan and Zhu 2018": "Full-dose PET image estimation from low-dose PET image using deep learning: a pilot study. J. Digit. Imaging",
    "Lucy 1974": "An iterative technique for the rectification of observed distributions. Astron. J. 79",
    "Richardson 1972": "Bayesian-based iterative method of image restoration. J. Opt. Soc. Am. 62",
    "Rudin et al. 1992": "Nonlinear total variation based noise removal algorithms. Physica D 60",
    "Schwab et al. 2019": "Deep null space learning for inverse problems: convergence analysis and rates. Inverse Problems 35",
    "Shepp and Vardi 1982": "Maximum likelihood reconstruction for emission tomography. IEEE Trans. Med. Imaging 1",
    "Wang et al. 2019": "3D auto-context-based locality adaptive multi-modality GANs for PET synthesis. IEEE Trans. Med. Imaging 38",
    "Xu et al. 2020": "Ultra-low-dose 18F-FDG brain PET/MR denoising using deep learning and multi-contrast information. SPIE Medical Imaging",
}


def level_name(level: str) -> str:
    named = {"full": "the whole scan", "noise-free": "no noise", "realigned": "the realigned frames"}
    return named.get(level) or (f"{level[:-3]} % of the counts" if level.endswith("pct") else f"{level} counts")


def reference_name(kind: str) -> str:
    return _REFERENCES[kind]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _sentences(config: dict[str, Any], design: dict[str, int]) -> Iterator[str]:
    phantoms, measured = config["phantoms"], config["measured"]
    if design["phantoms"]:
        source, cited = _ANATOMY[phantoms["anatomy"]]
        tracer = {"fdg": "FDG", "amyloid": "amyloid"}[phantoms["tracer"]]
        yield (
            f"Heads with {tracer} uptake were made from {source} ({cited}). Each had {phantoms['hot_lesions']} hot and "
            f"{phantoms['cold_lesions']} cold lesions of 5 to 15 mm, which its T1 image does not show. Their Biograph "
            f"mMR scans were simulated with {BLUR_MM} mm blur, attenuation, randoms, scatter and Poisson noise, in "
            f"{phantoms['realisations']} realisation(s) at each count level."
        )
    if design["scans"]:
        yield f"{design['scans']} measured scan(s) had the corrections that the section on scans lists."
    if design["sampled"]:
        yield f"Lower counts were drawn from their events by {measured['draw']}, {measured['realisations']} time(s) at each level."
    for label, spec in config["reconstructions"].items():
        how = f"{spec['iterations']} iterations" + (f" of {spec['subsets']} subsets" if "subsets" in spec else "")
        how = f" with {how} and a PSF of {spec['psf_mm']:g} mm" if spec["method"] != "fbp" else ""
        yield f"The reconstruction '{label}' is {spec['method'].upper()}{how} ({all_methods()[spec['method']].reference})."
    by_source: dict[str, dict[str, None]] = {}
    for spec in config["methods"].values():
        by_source.setdefault(all_methods()[spec["method"]].reference, {})[spec["method"]] = None
    if by_source:
        yield f"Images were processed with {_listed([f'{_listed(list(names))} ({cited})' for cited, names in by_source.items()])}."
    if design["train"]:
        yield (
            f"Filters were tuned and networks trained on up to {design['train']} subject(s). Networks kept the weights "
            f"that did best on {design['validation']} other(s)."
        )
    if design["test"]:
        yield (
            f"Scores are of {design['test']} test subject(s), over each region grown by two voxels (da Costa-Luis 2021). "
            "Intervals are Student's, at 95 %, over subjects."
        )


def paragraph(config: dict[str, Any], design: dict[str, int]) -> tuple[str, dict[str, str]]:
    """The text, and the works that it cites. `design` counts the study's subjects of each kind."""
    text = " ".join(_sentences(config, design))
    return text, {key: source for key, source in _SOURCES.items() if key in text}
