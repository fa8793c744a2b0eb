"""Commands that convert files, and that simulate a scan."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click

from lowpet.cli import options
from lowpet.cli.options import FILE, guard, settings_in
from lowpet.formats.petsird import VERSIONS, is_petsird
from lowpet.runtime.errors import InputError, about
lazy from lowpet.api.scans import read_listmode
lazy from lowpet.corrections.units import activity_factor, quantified
lazy from lowpet.formats.image_names import NIFTI, ending
lazy from lowpet.formats.images import image_files, read_image
lazy from lowpet.formats.mumap import read_mu_map
lazy from lowpet.formats.petsird.writer import write_petsird
lazy from lowpet.formats.siemens.conversion import described, stretches
lazy from lowpet.formats.siemens.files import raw_files, read_norm
lazy from lowpet.formats.siemens.petlink import Petlink
lazy from lowpet.scanner.orientation import scanner_to_ras
lazy from lowpet.scanner.rings import MMR, plain_cylinder
lazy from lowpet.simulate import FULL_COUNTS
lazy from lowpet.simulate.events import EventSimulator
lazy from lowpet.simulate.phantom import on_scanner_grid
lazy from lowpet.study.check import read_config
lazy from lowpet.study.config import parse_config, sized
lazy from lowpet.study.quantities import Level

_version = click.option(
    "--petsird-version", "version", type=click.Choice(VERSIONS), default=VERSIONS[-1], help="STIR reads 0.9."
)


@click.command()
@click.argument("source", type=FILE)
@click.option("--suv", is_flag=True, help="For an image: write body-weight SUV in place of Bq/mL.")
@click.option("--weight-kg", type=options.POSITIVE, help="For an image: the patient's weight, in place of the file's.")
@click.option("--norm", type=FILE, help="The norm file or its header. It becomes the file's efficiencies.")
@options.start
@options.stop
@options.orientation
@_version
@click.option("-o", "--output", type=FILE, required=True, help="A .nii.gz or .nii image, or else a PETSIRD file.")
def convert(source: Path, suv: bool, weight_kg: float | None, version: str, output: Path, **listmode: Any) -> None:
    """Write any PET image as NIfTI in Bq/mL or SUV, or a Biograph mMR scan as PETSIRD. No name or date is kept."""
    if ending(output) in NIFTI:
        if unused := [key for key, value in listmode.items() if value is not None]:
            raise InputError(f"--{unused[0]} is for listmode, and {output} names an image; 'lowpet recon' makes those")
        _convert_image(source, suv, weight_kg, output)
    elif suv or weight_kg:
        raise InputError(f"--suv and --weight-kg are for images; {output} must then end in .nii.gz or .nii")
    else:
        _convert_listmode(source, version, output, **listmode)


def _convert_image(source: Path, suv: bool, weight_kg: float | None, output: Path) -> None:
    guard(output, source)
    image = read_image(source, series=True, constant=True)
    if weight_kg:  # a concentration's SUV factor is of the former weight
        stale = "SUVFactor" if activity_factor(image.facts) else None
        facts = {key: value for key, value in image.facts.items() if key != stale}
        image = replace(image, facts=facts | {"BodyWeight": weight_kg})
    with about(source):
        image = quantified(image, suv)
    image.save(output)


def _convert_listmode(
    listmode: Path,
    version: str,
    output: Path,
    norm: Path | None,
    start: float | None,
    stop: float | None,
    orientation: str | None,
) -> None:
    if is_petsird(listmode):
        raise InputError(f"{listmode}: is PETSIRD already")
    guard(output, listmode, norm, *(file for path in (listmode, norm) if path for file in raw_files(path)), image=False)
    scan = cast(Petlink, read_listmode(listmode, orientation=orientation))
    scan = scan.with_norm(read_norm(norm)) if norm else scan
    with about(listmode):
        write_petsird(described(scan), stretches(scan, scan.frame(start, stop)), output, version=version)


@click.command()
@click.argument("activity", type=FILE)
@click.option("--mu", type=FILE, help="A mu-map or CT. Without one there is no attenuation or scatter.")
@click.option("--counts", default="30M", show_default=True, help="The prompts to expect.")
@click.option("--configfile", type=FILE, help="Take the scanner from this study's phantoms.scanner.")
@click.option(
    "--scanner", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of phantoms.scanner, as timing_ps=400."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@_version
@click.option("-o", "--output", type=FILE, required=True, help="The PETSIRD file to write.")
def simulate(
    activity: Path,
    mu: Path | None,
    counts: str,
    configfile: Path | None,
    settings: tuple[str, ...],
    seed: int,
    version: str,
    output: Path,
) -> None:
    """Simulate a scan of an F-18 image in Bq/mL, on the mMR or a plain cylinder, and write it as PETSIRD."""
    guard(output, configfile, *(file for path in (activity, mu) if path for file in image_files(path)), image=False)
    problems: list[str] = []
    typed = {"phantoms": {"scanner": settings_in(settings)}} if settings else {}
    config = parse_config(sized(read_config(configfile) if configfile else {}, typed, problems), problems).phantoms
    if problems:
        raise InputError("; ".join(problems))
    scanner = plain_cylinder(**config.scanner.model_dump()) if config.scanner else MMR
    images = read_image(activity, constant=True), read_mu_map(mu, scanner_to_ras("HFS")) if mu else None
    prompts = Level.parse(counts).counts(FULL_COUNTS)
    with about(activity):
        simulator = EventSimulator(
            *on_scanner_grid(*images, scanner), prompts, scanner, config.reduce, natural_scatter=True
        )
        write_petsird(*simulator.recording(seed), output, version=version)
