"""Running and training the networks that have a projector inside them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lowpet.image.masks import bounding_box, bulk_level
from lowpet.learn.blocks import fitted
from lowpet.learn.inference import module_device
from lowpet.learn.networks.primal_dual import PrimalDual
from lowpet.learn.networks.unrolled import Stepwise, View
from lowpet.learn.parts import nrmse
from lowpet.learn.step import data_hash
from lowpet.learn.views import Boxes, Slices
from lowpet.recon.em import em_update, last, osem, uniform_start
from lowpet.recon.problem import Problem
from lowpet.runtime.tensors import as_tensor, keep_freed_memory

_SLICES_AT_ONCE = 15
_EDGE = 3  # voxels of a box that are not scored, since they see its padding
_ENDS = 0.15, 0.4  # a slice's sensitivity over the best slice's: where the network's say is none, and where it is full
_PLAIN_ITERATIONS, _PLAIN_SUBSETS = 8, 6  # for the end slices of a network that has no EM inside it


def share_by_sensitivity(relative: Tensor) -> Tensor:
    """A network's share of a slice's image, from the slice's sensitivity over the best slice's."""
    return ((relative - _ENDS[0]) / (_ENDS[1] - _ENDS[0])).clamp(0, 1)


@dataclass(frozen=True)
class Unrolling:
    flat: bool  # whether the problem is rebinned
    subsets: int
    start_iterations: int  # of OSEM; with none the start is uniform


@dataclass(frozen=True, eq=False)
class UnrolledProblem:
    """A problem made ready for an unrolled network."""

    problem: Problem
    layout: Unrolling
    whole: UnrolledProblem | None = None  # of which this is some slices, or some of the counts

    @cached_property
    def parts(self) -> list[Any]:
        return self.problem.model.subsets(self.layout.subsets)

    @cached_property
    def levels(self) -> tuple[float, float, float]:
        """Of the whole scan: the typical sensitivity, the typical MR value, and the best slice's total sensitivity."""
        if self.whole:
            return self.whole.levels
        problem = self.problem
        sensitivity = float(problem.model.sensitivity.cpu().numpy()[problem.core].mean())
        bright = 1.0 if problem.mr is None else bulk_level(problem.mr[problem.core]) or 1.0
        return sensitivity, bright, float(self._slice_sensitivities.max())

    @property
    def _slice_sensitivities(self) -> Tensor:
        return (self.problem.model.sensitivity * self.problem.model.support).sum((0, 1))

    @cached_property
    def network_share(self) -> Tensor:
        """For each slice: 1 in the body of the scanner, falling to 0 towards its ends, which are left to plain EM.

        The ends are far noisier than anything that a network trains on, and it turns their noise into hot spots. In 3D
        it also meets its zero padding there, which training never scores. So few counts could overrule neither.
        """
        share = share_by_sensitivity(self._slice_sensitivities / self.levels[2])
        if self.layout.flat:
            return share
        numbers = torch.arange(len(share), device=share.device)
        return share.minimum((numbers.minimum(numbers.flip(0)) - 1).clamp(min=0) / _EDGE)

    @cached_property
    def guides(self) -> Tensor:
        """(2, x, y, z): the MR, and the prior's weight, `network_share` * typical sensitivity / sensitivity."""
        problem, (typical, bright, _) = self.problem, self.levels
        sensitivity = problem.model.sensitivity * problem.model.support
        mr = 0 * sensitivity if problem.mr is None else as_tensor(problem.mr / bright).clamp(0, 4).to(sensitivity)
        weight = (sensitivity > 0) * (typical / sensitivity.clamp(min=typical / 50))
        return torch.stack([mr, self.network_share * weight])

    def start(self, counts: Tensor) -> Tensor:
        model, layout = self.problem.model, self.layout
        if layout.start_iterations:
            return last(osem(model, counts, layout.start_iterations, layout.subsets, fewest=0))
        return (model.sensitivity > 0) * model.support if layout.flat else uniform_start(model, self.parts, counts)

    @cached_property
    def first(self) -> Tensor:
        return self.start(self.problem.counts)

    @property
    def everything(self) -> View:
        return Slices() if self.layout.flat else Boxes([bounding_box(self.problem.body)])

    def slices(self, chosen: np.ndarray) -> UnrolledProblem:
        return UnrolledProblem(self.problem.slices(chosen), self.layout, self)

    def cut_guides(self, view: View, network: nn.Module) -> Tensor:
        return torch.cat([view.cut(each) for each in self.guides], 1).to(module_device(network))

    def through(
        self, network: nn.Module, view: View, image: Tensor | None = None, steps: range | None = None
    ) -> Tensor:
        """The whole image, with the network's result in the view."""
        model, counts, share = self.problem.model, self.problem.counts, self.network_share
        if isinstance(network, PrimalDual):
            result = view.paste(counts, network(model, counts).to(counts.device))
            if network.training or share.min() == 1:
                return result
            return last(osem(model, counts, _PLAIN_ITERATIONS, _PLAIN_SUBSETS, fewest=0)).lerp(result, share)
        image, steps = self.first if image is None else image, steps or range(getattr(network, "steps", 0))
        image, result = network(self.parts, counts, image, self.cut_guides(view, network), view, steps)
        return image.lerp(view.paste(image, result.to(image.device)), share)


@torch.no_grad()
def reconstruct(network: nn.Module, run: UnrolledProblem, wanted: np.ndarray | None = None) -> Tensor:
    """With `wanted`, a mask, the rest may be left at zero or without the network."""
    keep_freed_memory()
    network.eval()
    if not run.layout.flat:
        return run.through(network, run.everything if wanted is None else Boxes([bounding_box(wanted, _EDGE)]))
    out, mask = run.problem.counts.new_zeros(run.problem.body.shape), run.problem.body if wanted is None else wanted
    numbers = np.flatnonzero(mask.any(axis=(0, 1)))
    for chosen in np.array_split(numbers, -(-len(numbers) // _SLICES_AT_ONCE)):
        odd = np.resize(chosen, len(chosen) | 1)
        out[..., chosen] = run.slices(odd).through(network, Slices())[..., : len(chosen)]
    return out


@dataclass(frozen=True, eq=False)
class TrainingScan:
    run: UnrolledProblem
    target: Tensor | None  # without one, half of the counts are the target of the other half
    brain: np.ndarray

    @cached_property
    def centres(self) -> np.ndarray:
        return np.argwhere(self.brain)[::11]

    @cached_property
    def checked(self) -> np.ndarray:
        """The part of the brain that is validated on: in 2D every fifth slice, and in 3D its middle."""
        mask = self.brain.copy()
        if self.run.layout.flat:
            return mask & (np.arange(mask.shape[2]) % 5 == 0)
        middle = np.zeros_like(mask)
        middle[Boxes.round(self.centres.mean(axis=0, keepdims=True).astype(int), 56, mask.shape).boxes[0]] = True
        return np.asarray(mask & middle)


class _TrainingScans:
    def __init__(
        self, train: list[TrainingScan], validation: list[TrainingScan], patch: int, batch: int, seed: int
    ) -> None:
        self._train, self._validation, self._patch, self._batch, self._seed = train, validation, patch, batch, seed

    def identity(self) -> str:
        scans = [(each.run.problem.counts, each.target, each.run.guides) for each in self._train + self._validation]
        return data_hash(self._seed, (tensor for scan in scans for tensor in scan))

    def _inner(self, maps: Tensor) -> Tensor:
        return fitted(maps, [max(n - 2 * _EDGE, 1) for n in maps.shape[2:]]) if maps.dim() == 5 else maps


class EndToEnd(_TrainingScans):
    """A step takes one scan: some of its slices, or in 3D all of it, with the network at work in a few boxes.

    `outputs` gives the loss itself, which needs the scan. It is mean((x - target)^2) (Mehranian and Reader 2020) or,
    without a target, the negative log-likelihood of half of the counts under the x that the other half gives.
    """

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        return torch.tensor(step), torch.zeros(())

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng(seed := [self._seed, int(inputs)])
        scan = self._train[rng.integers(len(self._train))]
        run, wanted = scan.run, scan.target
        centres = scan.centres[rng.integers(len(scan.centres), size=self._batch | run.layout.flat)]
        view: View = Slices() if run.layout.flat else Boxes.round(centres, self._patch, scan.brain.shape)
        if run.layout.flat:
            run, wanted = run.slices(centres[:, 2].copy()), None if wanted is None else wanted[..., centres[:, 2]]
        if wanted is None:
            seen, unseen = run.problem.split(0.5, seed)
            return unseen.negative_log_likelihood(
                UnrolledProblem(seen, run.layout, run).through(network, view).clamp(min=0)
            ).float(), target
        return self._inner(view.cut(run.through(network, view) - wanted)).square().mean(), target

    def validation_loss(self, network: nn.Module) -> float:
        losses = []
        for scan in self._validation:
            run, mask = scan.run, scan.checked
            if scan.target is not None:
                losses.append(nrmse(reconstruct(network, run, mask)[mask], scan.target[mask]))
                continue
            if run.layout.flat:
                numbers = np.flatnonzero(mask.any(axis=(0, 1)))
                run = run.slices(numbers := np.resize(numbers, len(numbers) | 1))
                mask = mask[..., numbers]
            seen, unseen = run.problem.split(0.5, self._seed)
            losses.append(
                unseen.negative_log_likelihood(
                    reconstruct(network, UnrolledProblem(seen, run.layout, run), mask).clamp(min=0)
                )
            )
        return float(torch.stack(losses).mean())


class Sequential(_TrainingScans):
    """Each step of a Stepwise network in turn, on the stored outputs of those before it (Corda-D'Incan et al. 2021).

    With `fused` the step's update learns to be that of the same step on noise-free counts. Without, its network alone
    learns to give the target (Lim et al. 2020). A batch is (batch, 4, *space): image, MR, weight and EM update.
    """

    def __init__(self, *arguments: Any, fused: bool) -> None:
        super().__init__(*arguments)
        self._fused, self._step, self._reached = fused, 0, 0
        scans = self._train + self._validation
        self._images = {scan: scan.run.first for scan in scans}
        self._clean: dict[TrainingScan, Tensor] = {}  # the iterate of noise-free counts that the next step starts from
        self._stacks: dict[TrainingScan, Tensor] = {}

    @torch.no_grad()
    def enter(self, step: int, network: Stepwise) -> nn.Module:
        network.eval()
        for scan, image in self._images.items():
            run = scan.run
            assert scan.target is not None
            if step > self._reached:
                self._images[scan] = image = run.through(network, run.everything, image, range(self._reached, step))
            part, wanted = run.parts[step % len(run.parts)], scan.target
            if self._fused:
                if scan not in self._clean:
                    self._clean[scan] = run.start(run.problem.model.expected(scan.target))
                wanted = self._clean[scan]
                for number in range(self._reached + (scan in self._stacks), step + 1):
                    each = run.parts[number % len(run.parts)]
                    self._clean[scan] = wanted = em_update(each, each.expected(scan.target), wanted)
            em = em_update(part, part.select(run.problem.counts), image)
            self._stacks[scan] = torch.stack([image, *run.guides, em, wanted])
        self._step = self._reached = step
        return network.learner(step)

    def _cut(self, scan: TrainingScan, view: View) -> Tensor:
        return torch.cat([view.cut(each) for each in self._stacks[scan]], 1)

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        rng, samples = np.random.default_rng([self._seed, step]), []
        for number in rng.integers(len(self._train), size=self._batch):
            scan = self._train[number]
            centre, shape = scan.centres[rng.integers(len(scan.centres), size=1)], scan.brain.shape
            if scan.run.layout.flat:
                centre = centre[0]
                box = Boxes.round(centre[None, :2], 2 * self._patch, shape[:2]).boxes[0]
                samples.append(fitted(self._stacks[scan][None, :, *box, centre[2]], [2 * self._patch] * 2))
            else:
                samples.append(fitted(self._cut(scan, Boxes.round(centre, self._patch, shape)), [self._patch] * 3))
        return torch.cat(samples)[:, :-1], torch.cat(samples)[:, -1:]

    def _output(self, network: Any, inputs: Tensor) -> Tensor:
        image, mr, weight, em = inputs.split(1, 1)
        prior = network.prior_image(self._step, image, mr, {}).float()
        result: Tensor = network.fused(self._step, em, prior, weight) if self._fused else prior
        return result

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        return self._inner(self._output(network, inputs)), self._inner(target)

    @torch.no_grad()
    def validation_loss(self, network: nn.Module) -> float:
        losses = []
        for scan in self._validation:
            view = Slices() if scan.run.layout.flat else Boxes([bounding_box(scan.checked, _EDGE)])
            stack, mask = self._cut(scan, view), view.cut(torch.from_numpy(scan.checked))
            stack, mask = stack[used := mask.flatten(1).any(1)].to(module_device(network)), mask[used]
            losses.append(nrmse(self._output(network.eval(), stack[:, :-1])[mask], stack[:, -1:][mask]))
        return float(torch.stack(losses).mean())
