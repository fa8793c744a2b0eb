"""Checking a study's config, table and input files, and reporting every problem at once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lowpet.formats import bids
from lowpet.formats.heads import HEADS, is_address
from lowpet.methods import methods_of
from lowpet.methods._denoiser import MOST_PARAMETERS
from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.errors import InputError, about
from lowpet.study.config import parse_config, sized
from lowpet.study.entries import NOISE_FREE, STANDARD, VARIED, method_entries
from lowpet.study.fingerprint import file_fingerprint, shipped_fingerprint
from lowpet.study.plan import MeasuredSubject, Plan
from lowpet.study.quantities import Level
from lowpet.study.scans import Scan, read_scans
lazy from lowpet.api.scans import read_listmode
lazy from lowpet.formats.images import image_files, read_image
lazy from lowpet.formats.mumap import read_mu_map
lazy from lowpet.formats.petsird import is_petsird
lazy from lowpet.formats.siemens.files import read_norm
lazy from lowpet.formats.siemens.wrappers import open_raw

CONFIG_FILE, SCANS_FILE = Path("config/config.yaml"), Path("config/scans.tsv")
_HEAD_BORE_MM = 160
_MADE = "mr", "regions"  # for each measured scan


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let a repeated key silently replace the first."""
        keys = [str(key.value) for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if keys[index] in keys[:index]:
                raise InputError(f"line {key.start_mark.line + 1}: the key '{key.value}' is there twice; merge the two")
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; run this in a study folder, or make one with 'lowpet init DIR'")
    with about(path):
        try:
            values = yaml.load(path.read_bytes(), _Loader)
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML (indent with spaces, not tabs): {' '.join(str(error).split())}") from None
        if not isinstance(values, dict | None):
            raise InputError("must hold lines of 'key: value'")
    return values or {}


@contextmanager
def _noting(problems: list[str], subject: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        problems.append(f"{subject}: {error}" if subject else str(error))


def _inspect(scan: Scan, problems: list[str]) -> MeasuredSubject | None:
    before, name, to_ras = len(problems), f"subject {scan.subject}", np.eye(4)
    with _noting(problems, name):
        listmode = read_listmode(Path(scan.listmode), orientation=scan.orientation)
        with about(scan.listmode):
            to_ras = listmode.to_ras
            if scan.norm and is_petsird(Path(scan.listmode)):
                listmode.with_norm(read_norm(Path(scan.norm)))
            frames = [listmode.frame(*window) for window in [(scan.start_s, scan.stop_s), *scan.frames]]
            prompts = [listmode.estimate_prompts(frame) for frame in frames]
            if scan.split and prompts[0] == 0:
                raise InputError("has no prompts in its time window, so nothing can be sampled")
    if scan.norm:
        with _noting(problems, name):
            read_norm(Path(scan.norm))
    for path in scan.mu:
        with _noting(problems, name):
            read_mu_map(Path(path), to_ras)
    if scan.mr:
        with _noting(problems, name):
            read_image(Path(scan.mr))
    if len(problems) > before:
        return None
    raws = [open_raw(Path(path)) for path in (scan.listmode, scan.norm) if path and not is_petsird(Path(path))]
    files = [file for raw in raws for file in (raw.header.path, raw.data)] or [Path(scan.listmode)]
    return MeasuredSubject(
        **scan.model_dump(),
        prompts=prompts[0],
        frame_prompts=prompts[1:],
        pairs=getattr(listmode.detection, "pair_count", 0),
        rings=listmode.scanner.rings,
        timed=listmode.timing_ps is not None,
        files_fingerprint=file_fingerprint(files + [file for path in scan.mu for file in image_files(Path(path))]),
        mr_fingerprint=file_fingerprint(image_files(Path(scan.mr)) if scan.mr else []),
    )


def _design_problems(plan: Plan, listed: list[Scan]) -> Iterator[str]:
    """What is wrong with the study as a whole. `listed` includes the scans whose files have problems."""
    measured, splits = plan.config.measured, {scan.split for scan in listed}
    learners = [label for label in plan.denoisers if plan.learns(label)]
    if not listed and not plan.phantoms("test"):
        yield "there is nothing to do: list a scan in the table, or set phantoms.test"
    if "validation" in splits and "train" not in splits:
        yield "scans: there is a 'validation' scan but none to 'train' on; give one that split"
    if "train" in splits and "validation" not in splits and any(plan.methods[label].validates for label in learners):
        yield "scans: training is stopped on a scan with the split 'validation', and there is none; give one that split"
    if splits - {None} and not measured.levels:
        yield "config: measured.levels: is empty, but scans with a split are sampled; give a level such as 10%"
    if "train" in splits and not any(scan.mr for scan in listed if scan.split == "train"):
        for label in learners:
            if plan.methods[label].mr == "required" and any(map(plan.has_mr, plan.denoised)):
                yield f"config: methods.{label}: needs a training scan with MR; add one, or set its strength"
    for names, short in ((plan.scans, bids.subject_folder), ([*plan.reconstructions, *plan.denoisers], bids.label)):
        taken: dict[str, str] = {}
        for name in names if plan.derivative else ():
            if (earlier := taken.setdefault(str(short(name)).lower(), name)) != name:
                yield f"config: derivative: {earlier} and {name} are one name in BIDS, which drops - and _; rename one"
    learned_from: dict[str, Scan] = {}
    for scan in (scan for scan in listed if scan.split):
        if (other := learned_from.setdefault(str(Path(scan.listmode).resolve()), scan)).split != scan.split:
            yield f"scans: {other.subject} and {scan.subject} are one scan in two splits; keep it in one"
    pool = 1 - measured.held_out_share if measured.reference == "held-out" else 1.0
    for name, scan in plan.scans.items():
        for level in plan.sampled_levels(name):
            if Level.parse(level).fraction(scan.prompts) > pool * (1 + 1e-9):
                yield (
                    f"config: measured.levels: {level} is more than the {pool * scan.prompts:,.0f} prompts that "
                    f"{name} has for sampling; choose a lower level"
                )
        if scan.frames and (measured.realign_to or 0) > len(scan.frames):
            yield f"config: measured.realign_to: is {measured.realign_to}, but {name} has {len(scan.frames)} frames"


def _path_problems(plan: Plan) -> Iterator[str]:
    """The files that a run replaces must be its own, and their names must stay text."""
    derivative, config = Path(plan.results, "bids"), plan.config
    watched = [config.heads, *(entry.model for entry in plan.denoisers.values())]  # inputs of rules
    given = [path for scan in plan.scans.values() for path in (scan.listmode, scan.norm, scan.mr, *scan.mu)]
    given += [config.bids, config.scans, *watched]
    for path in filter(None, [config.results, config.shared, *watched]):
        if found := re.search(r"[{}]|<\w+>", path):
            yield f"config: Snakemake takes {found[0]!r} in {path} for a placeholder; rename that, or use a link to it"
    made = {Path(plan.shared, "subjects", name, f"{file}.nii.gz").resolve() for name in plan.scans for file in _MADE}
    for path in filter(None, given):
        place = Path(path).expanduser().resolve()
        if place in made or (plan.derivative and place.is_relative_to(derivative.resolve())):
            yield f"config: results: a run would overwrite the input {path}; choose another folder"
    if plan.derivative and not bids.is_replaceable(derivative):
        yield f"config: results: a run would replace {derivative}, which lowpet did not make; move one of the two"


def _anatomy_problems(plan: Plan) -> Iterator[str]:
    phantoms, source = plan.config.phantoms, plan.config.heads
    if phantoms.scanner and phantoms.scanner.radius_mm < _HEAD_BORE_MM:
        yield f"config: phantoms.scanner.radius_mm: is too small for a head; it needs at least {_HEAD_BORE_MM}"
    if phantoms.anatomy == "mni152":
        if source:
            yield "config: heads: phantoms.anatomy 'mni152' needs none; choose 'synthseg' or 'brainweb', or remove it"
        return
    too_many = [split for split, heads in HEADS.items() if getattr(phantoms, split) > len(heads)]
    for split in too_many:
        yield f"config: phantoms.{split}: is {getattr(phantoms, split)}, but the set has {len(HEADS[split])} such heads"
    if source and not is_address(source) and not too_many:
        files = [plan.head_file(name) for split in HEADS for name in plan.phantoms(split)]
        if missing := [path.name for path in files if not path.is_file()]:
            yield f"config: heads: {source} lacks {', '.join(missing)}; add them, or remove the key to download the set"


def _reconstruction_problems(plan: Plan) -> Iterator[str]:
    """One that only some scans allow is made of those, unless others are made from it."""
    subjects = [*plan.phantoms("test"), *plan.scans]
    subjects += plan.teachers("train", False) if any(map(plan.learns, plan.denoisers)) else []
    inputs = {*STANDARD, *(name for method in plan.methods.values() for name in method.reconstructions)}
    for label, entry in plan.reconstructions.items():
        kind = methods_of(Reconstruction)[entry.spec["method"]]
        lacking = [subject for subject in subjects if kind.needs not in plan.offers(subject)]
        if label in inputs and not kind.is_activity:
            yield f"config: reconstructions.{label}: {kind.name} shows no activity, so nothing can start from it"
        elif lacking and (label in inputs or lacking == subjects):
            yield f"config: reconstructions.{label}: {kind.name} needs {kind.needs}, which {lacking[0]} does not have"


def _entry_problems(plan: Plan) -> Iterator[str]:
    yield from _reconstruction_problems(plan)
    phantoms = plan.config.phantoms
    known = [*phantoms.counts, *[NOISE_FREE] * bool(phantoms.noise_free_iterations)]
    trainable = [*plan.training_levels, *known[len(phantoms.counts) :], VARIED]
    for label, entry in plan.denoisers.items():
        where = f"config: methods.{entry.sweep or label}"
        if entry.uncertainty and not plan.methods[label].has_uncertainty:
            yield f"{where}: uncertainty: {entry.spec['method']} gives none; keepnet does"
        method, teachers = plan.methods[label], plan.teachers("train", False) if plan.learns(label) else []
        if method.uses_counts == "always" and (size := method.parameter_count() or 0) > MOST_PARAMETERS:
            yield f"{where}: has {size:,} parameters, and the limit is {MOST_PARAMETERS:,}; make it smaller"
        if method.uses_counts != "never" and entry.trained_at in (NOISE_FREE, VARIED):
            yield f"{where}: trained_at: {method.name} learns from counts, and the level {entry.trained_at} has none"
        if method.rebinned and (listed := [name for name in teachers if "sinograms" not in plan.offers(name)]):
            yield f"{where}: works in 2D, which needs the mMR's sinograms; {listed[0]} is a list of events"
        if entry.target == "split" and teachers:
            if (method.uses_counts != "never" and not method.splits_counts) or entry.trained_at in (NOISE_FREE, VARIED):
                yield f"{where}: target: with these settings {method.name} cannot learn from split counts"
            if plan.learns_from_scans and plan.config.measured.draw == "bootstrap":
                yield f"{where}: target: the halves of a bootstrap share events; set measured.draw to thinning"
        if phantoms.test and entry.levels is not None and not set(entry.levels) & set(known):
            yield f"{where}: levels: the phantoms have none of {entry.levels}; choose from {', '.join(known)}"
        if entry.trained_at not in (None, *trainable):
            yield f"{where}: trained_at: there is no level {entry.trained_at}; choose from {', '.join(trainable)}"
        if (entry.subjects or 0) > (count := len(plan.teachers("train", False, entry.trained_at))):
            yield f"{where}: subjects: is {entry.subjects}, but the study has {count} to train on"


def check_study(values: dict[str, Any], typed: dict[str, Any] | None = None) -> Plan:
    """The plan for these config values, or one InputError that lists every problem. Paths start at the study folder."""
    problems: list[str] = []
    config = parse_config(sized(values, typed or {}, problems), problems)
    reconstructions, denoisers = method_entries(config, problems)
    listed: list[Scan] = []
    table_problems: list[str] = []
    if config.scans or SCANS_FILE.exists():
        with _noting(table_problems, ""):
            listed = read_scans(Path(config.scans or SCANS_FILE), table_problems)
    for number, scan in enumerate(listed if config.bids else []):
        with _noting(table_problems, f"subject {scan.subject}"):
            if scan.mr is None and (t1 := bids.find_t1(Path(str(config.bids)).expanduser(), scan.subject)):
                listed[number] = scan.model_copy(update={"mr": str(t1)})
    settled = not problems and not table_problems
    problems += table_problems
    plan = Plan(
        config=config,
        reconstructions=reconstructions,
        denoisers=denoisers,
        scans={scan.subject: found for scan in listed if (found := _inspect(scan, problems))},
        model_fingerprints={
            label: file_fingerprint([Path(entry.model)]) if entry.model else shipped_fingerprint(entry.spec["method"])
            for label, entry in denoisers.items()
        },
    )
    if settled:  # otherwise these could be mere consequences
        problems += [*_design_problems(plan, listed), *_anatomy_problems(plan), *_entry_problems(plan)]
        problems += _path_problems(plan)
    if problems:
        raise InputError("\n  ".join([f"the study has {len(problems)} problem{'s' * (len(problems) > 1)}:", *problems]))
    return plan
