"""Simulate one noisy scan of a phantom."""

from pathlib import Path

from lowpet.formats.images import read_image
from lowpet.io.acquisitions import write_acquisition
from lowpet.scanner.rings import plain_cylinder
from lowpet.simulate.events import EventSimulator
from lowpet.simulate.poisson import expected_scan, realisation
from lowpet.study.job import job

with job(snakemake) as settings:
    truth, mu = read_image(Path(snakemake.input.truth)), read_image(Path(snakemake.input.mu))
    if settings.scanner:
        simulator = EventSimulator(truth, mu, settings.counts, plain_cylinder(**settings.scanner), settings.reduce)
        write_acquisition(simulator.realisation(settings.seed), Path(snakemake.output[0]))
    else:
        expected = expected_scan(truth, mu, settings.counts, settings.reduce)
        write_acquisition(realisation(expected, settings.seed), Path(snakemake.output[0]))
