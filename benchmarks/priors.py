"""An iteration of MAP-EM and of kernel EM beside one of OSEM, on a simulated head of 30 M counts."""

import numpy as np
from timing import row, seconds

from lowpet.image.masks import standardised
from lowpet.recon.em import osem
from lowpet.recon.kernel_em import KernelMatrix, kernel_em
from lowpet.recon.map_em import map_em
from lowpet.recon.neighbours import Neighbours
from lowpet.recon.priors import QuadraticPrior
from lowpet.recon.problem import Problem
from lowpet.runtime.device import CPU
from lowpet.simulate.anatomy import warped_mni152
from lowpet.simulate.phantom import make_phantom
from lowpet.simulate.poisson import expected_scan, realisation

rng = np.random.default_rng(0)
head = make_phantom(warped_mni152(rng), rng)
scan = realisation(expected_scan(head.pet, head.mu, 30e6), 0)
problem = Problem.of(scan, head.t1, 2.5, CPU)
given, guide = (problem.model, problem.counts), standardised(problem.mr, problem.core)


def bowsher():
    return QuadraticPrior(Neighbours.most_similar(guide, problem.body, 8)).symmetric()


def kernel():
    return KernelMatrix(Neighbours.most_similar(guide, problem.body, 30, 2, 1, 1.0, itself=True))


for name, prior, run in (
    ("Bowsher", bowsher(), lambda prior, subsets: map_em(*given, prior, 2.5, 100, subsets)),
    ("Kernel EM", kernel(), lambda prior, subsets: kernel_em(*given, prior, 100, subsets)),
):
    for subsets in (7, 14):
        plain, ours = (seconds(each.__next__) for each in (osem(*given, 100, subsets), run(prior, subsets)))
        row(f"{name} iteration, {subsets} subsets", "30 M counts", ours, "Our OSEM", plain, f"{ours / plain:.2f} times")
