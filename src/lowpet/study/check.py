"""Checking a study's config, table and input files, and reporting every problem at once."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lowpet.formats import bids
from lowpet.formats.heads import HEADS, is_address
from lowpet.methods import load_plugin
from lowpet.methods._base import MOST_PARAMETERS
from lowpet.methods._reconstruction import Reconstruction
from lowpet.runtime.errors import InputError, about
from lowpet.study.config import NAME, Config, parse_config, sized
from lowpet.study.entries import NOISE_FREE, STANDARD, VARIED, method_entries
from lowpet.study.fingerprint import file_fingerprint, shipped_fingerprint
from lowpet.study.inspection import inspected, noting
from lowpet.study.plan import Plan
from lowpet.study.quantities import Level
from lowpet.study.scans import Scan, read_scans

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


def _design_problems(plan: Plan, listed: list[Scan]) -> Iterator[str]:
    """What is wrong with the study as a whole. `listed` includes the scans whose files have problems."""
    measured, splits = plan.config.measured, {scan.split for scan in listed}
    learners = [label for label in plan.compared if plan.learns(label)]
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
    for names, short in ((plan.scans, bids.stem), (plan.entries, bids.label)):
        taken: dict[str, str] = {}
        for name in names if plan.derivative or plan.config.raw_bids is not None else ():
            if (earlier := taken.setdefault(str(short(name)).lower(), name)) != name:
                yield f"config: derivative: {earlier} and {name} are one name in BIDS, which drops - and _; rename one"
    learned_from: dict[str, Scan] = {}
    for scan in (scan for scan in listed if scan.split):
        if (other := learned_from.setdefault(str(Path(str(scan.listmode)).resolve()), scan)).split != scan.split:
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
    config = plan.config
    datasets = [Path(plan.derivative_folder)] * plan.derivative + [Path(plan.raw_folder)] * (
        config.raw_bids is not None
    )
    watched = [config.heads, *(entry.model for entry in plan.compared.values())]  # inputs of rules
    given = [path for scan in plan.scans.values() for path in (scan.listmode, scan.image, scan.norm, scan.mr, *scan.mu)]
    given += [config.bids, config.scans, *watched]
    for path in filter(None, [config.results, config.shared, *watched]):
        if found := re.search(r"[{}]|<\w+>", path):
            yield f"config: Snakemake takes {found[0]!r} in {path} for a placeholder; rename that, or use a link to it"
    made = {Path(plan.shared, "subjects", name, f"{file}.nii.gz").resolve() for name in plan.scans for file in _MADE}
    images = [Path(folder, "images").resolve() for folder in (plan.results, plan.shared)]
    folders = {each.resolve() for each in datasets} | {each / name for each in images for name in plan.scans}
    for path in filter(None, given):
        place = Path(path).expanduser().resolve()
        if place in made or not folders.isdisjoint([place, *place.parents]):
            yield f"config: results: a run would overwrite the input {path}; choose another folder"
    ours = r"README\.md|dataset_description\.json|sub-.*_(pet|T1w)\.(nii\.gz|json)"
    added = (file for each in datasets for file in each.rglob("*") if file.is_file() and bids.is_replaceable(each))
    if file := next((file for file in added if not re.fullmatch(ours, file.name) and file.name[0] != "."), None):
        yield f"config: results: a run would delete {file}, which lowpet did not make; work on a copy of that dataset"
    for folder in (each for each in datasets if not bids.is_replaceable(each)):
        yield f"config: results: a run would replace {folder}, which lowpet did not make; move one of the two"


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
    subjects = [name for name in [*plan.phantoms("test"), *plan.scans] if not plan.is_image(name)]
    subjects += plan.training_subjects("train", False) if any(map(plan.learns, plan.compared)) else []
    inputs = {*STANDARD, *(name for method in plan.methods.values() for name in method.reconstructions)}
    for label, method in plan.methods.items():
        if not isinstance(method, Reconstruction):
            continue
        lacking = [subject for subject in subjects if method.data_needed not in plan.offers(subject)]
        if label in plan.compared:
            if not method.is_activity:
                yield f"config: methods.{label}: {method.name} shows no activity; list it under 'reconstructions'"
        elif label in inputs and not method.is_activity:
            yield f"config: reconstructions.{label}: {method.name} shows no activity, so nothing can start from it"
        elif label in inputs and method.mr != "unused":
            yield f"config: reconstructions.{label}: others start from it, so it cannot use an MR; rename it"
        elif lacking and (label in inputs or lacking == subjects):
            needed = method.data_needed
            yield f"config: reconstructions.{label}: {method.name} needs {needed}, which {lacking[0]} does not have"


def _entry_problems(plan: Plan) -> Iterator[str]:
    yield from _reconstruction_problems(plan)
    phantoms = plan.config.phantoms
    known = [*phantoms.counts, *[NOISE_FREE] * bool(phantoms.noise_free_iterations)]
    trainable = [*plan.training_levels, *known[len(phantoms.counts) :], VARIED]
    for label, entry in plan.compared.items():
        where = f"config: methods.{entry.sweep or label}"
        if entry.uncertainty and not getattr(plan.methods[label], "has_uncertainty", False):
            yield f"{where}: uncertainty: {entry.spec['method']} gives none; keepnet does"
        method, training_subjects = (
            plan.methods[label],
            plan.training_subjects("train", False) if plan.learns(label) else [],
        )
        if isinstance(method, Reconstruction) and (size := method.parameter_count() or 0) > MOST_PARAMETERS:
            yield f"{where}: has {size:,} parameters, and the limit is {MOST_PARAMETERS:,}; make it smaller"
        if method.learns_from_counts and entry.trained_at in (NOISE_FREE, VARIED):
            yield f"{where}: trained_at: {method.name} learns from counts, and the level {entry.trained_at} has none"
        if getattr(method, "rebinned", False) and (
            listed := [name for name in training_subjects if "sinograms" not in plan.offers(name)]
        ):
            yield f"{where}: works in 2D, which needs the mMR's sinograms; {listed[0]} is a list of events"
        if entry.target == "split" and training_subjects:
            if (method.learns_from_counts and not method.splits_counts) or entry.trained_at in (NOISE_FREE, VARIED):
                yield f"{where}: target: with these settings {method.name} cannot learn from split counts"
            if plan.learns_from_scans and plan.config.measured.draw == "bootstrap":
                yield f"{where}: target: the halves of a bootstrap share events; set measured.draw to thinning"
        if phantoms.test and entry.levels is not None and not set(entry.levels) & set(known):
            yield f"{where}: levels: the phantoms have none of {entry.levels}; choose from {', '.join(known)}"
        if entry.trained_at not in (None, *trainable):
            yield f"{where}: trained_at: there is no level {entry.trained_at}; choose from {', '.join(trainable)}"
        if (entry.subjects or 0) > (count := len(plan.training_subjects("train", False, entry.trained_at))):
            yield f"{where}: subjects: is {entry.subjects}, but the study has {count} to train on"


def _listed(config: Config, problems: list[str]) -> list[Scan]:
    """The table's rows with their T1 images or, if it has none, every PET image of the BIDS dataset."""
    listed: list[Scan] = []
    if config.scans or SCANS_FILE.exists():
        with noting(problems, ""):
            listed = read_scans(Path(config.scans or SCANS_FILE), problems)
    if config.bids is None:
        return listed
    dataset = Path(config.bids).expanduser()
    for number, scan in enumerate(listed):
        with noting(problems, f"subject {scan.subject}"):
            if scan.mr is None and (t1 := bids.find_t1(dataset, scan.subject)):
                listed[number] = scan.model_copy(update={"mr": str(t1)})
    with noting(problems, ""):
        for each in () if listed or problems else bids.list_pet_images(dataset):
            if not re.fullmatch(NAME, each.name):
                raise InputError(f"{each.image}: its name has over 64 characters; give it a shorter one in the table")
            listed.append(Scan(subject=each.name, image=str(each.image), mr=each.t1 and str(each.t1)))
    return listed


def check_study(values: dict[str, Any], typed: dict[str, Any] | None = None) -> Plan:
    """The plan for these config values, or one InputError that lists every problem. Paths start at the study folder."""
    problems: list[str] = []
    config = parse_config(sized(values, typed or {}, problems), problems)
    for path in config.plugins:
        with noting(problems, "config: plugins"):
            load_plugin(path)
    with noting(problems, "config: raw_bids"):
        bids.checked_fields(config.raw_bids or {})
    table_problems: list[str] = []
    listed = _listed(config, table_problems)
    reconstructions, compared = method_entries(config, any(scan.listmode for scan in listed), problems)
    settled = not problems and not table_problems
    problems += table_problems
    plan = Plan(
        config=config,
        reconstructions=reconstructions,
        compared=compared,
        scans={scan.subject: found for scan in listed if (found := inspected(scan, problems))},
        model_fingerprints={
            label: file_fingerprint([Path(entry.model)]) if entry.model else shipped_fingerprint(entry.spec["method"])
            for label, entry in (reconstructions | compared).items()
        },
    )
    if settled:  # otherwise these could be mere consequences
        problems += [*_design_problems(plan, listed), *_anatomy_problems(plan), *_entry_problems(plan)]
        problems += _path_problems(plan)
    if problems:
        raise InputError("\n  ".join([f"the study has {len(problems)} problem{'s' * (len(problems) > 1)}:", *problems]))
    return plan
