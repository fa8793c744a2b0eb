"""Learned Primal-Dual, on slices."""

import torch
from torch import Tensor, nn

from lowpet.acquisition.model import AcquisitionModel
from lowpet.learn.blocks import convolution, glorot
from lowpet.learn.inference import as_input

_STATES = 5


def _block(inputs: int, width: int) -> nn.Module:
    layers = convolution(2, inputs, width, 3), convolution(2, width, width, 3), convolution(2, width, _STATES, 3)
    return glorot(nn.Sequential(layers[0], nn.PReLU(width, 0.0), layers[1], nn.PReLU(width, 0.0), layers[2]))


class PrimalDual(nn.Module):
    """Five sinograms h and five images f start at zero, and each round has two networks (Adler and Oktem 2018):

        h <- h + dual(h, A f[1], counts - background);    f <- f + primal(f, A^T h[0])

    A is the model's linear part, and the result is f[0].
    """

    def __init__(self, rounds: int, width: int) -> None:
        super().__init__()
        self.duals = nn.ModuleList(_block(_STATES + 2, width) for _ in range(rounds))
        self.primals = nn.ModuleList(_block(_STATES + 1, width) for _ in range(rounds))

    def forward(self, model: AcquisitionModel, counts: Tensor) -> Tensor:
        """Counts (view, bin, slice) to (slice, 1, x, y). The power method scales each slice's A to norm 1."""
        image, norm = model.support, counts.new_ones(())
        for _ in range(2):
            image = model.adjoint(model.forward(image / image.norm(dim=(0, 1))))
            norm = image.norm(dim=(0, 1)).sqrt() + 1e-12

        def batch(stack: Tensor) -> Tensor:
            return as_input((stack / norm).permute(2, 0, 1)[:, None], self)

        def stack(maps: Tensor) -> Tensor:
            return maps.permute(1, 2, 0).to(counts.device)

        data = batch(counts - model.background)
        dual, primal = (like.new_zeros(len(data), _STATES, *like.shape[2:]) for like in (data, batch(image)))
        for for_dual, for_primal in zip(self.duals, self.primals, strict=True):
            projected = batch(model.forward(stack(primal[:, 1])))
            dual = dual + for_dual(as_input(torch.cat([dual, projected, data], 1), self))
            back = batch(model.adjoint(stack(dual[:, 0])))
            primal = primal + for_primal(as_input(torch.cat([primal, back], 1), self))
        return primal[:, :1]
