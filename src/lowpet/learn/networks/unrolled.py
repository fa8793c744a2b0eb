"""Unrolled EM: a network pulls each update towards an image of its choice. All share the fusion step and the driver."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.acquisition.model import AcquisitionModel
from lowpet.learn.blocks import channels_last, convolution, fitted
from lowpet.learn.networks.unets import pooled_unet
from lowpet.recon.em import em_update
from lowpet.recon.map_em import de_pierro_update


class View(Protocol):
    """The parts of an image that the network sees, as a batch. The rest gets plain EM."""

    def cut(self, image: Tensor) -> Tensor: ...
    def paste(self, image: Tensor, parts: Tensor) -> Tensor: ...


class Unrolled(nn.Module):
    """Each step is an EM update e = EM(x) on the next subset, fused with the network's image z (De Pierro 1995):

        x <- 2 e / (1 - d z + sqrt((1 - d z)^2 + 4 d e)),    d = strength * learned factor * weight

    This maximises EM's surrogate less a quadratic penalty on x - z. Inside, images are (batch, 1, *space), in 2D or 3D.
    """

    through_em = False  # whether gradients pass through the EM update

    def __init__(self, steps: int, strength: float, learned: int) -> None:
        """The strength is `strength` times one of this many learned factors, or of none."""
        super().__init__()
        self.steps, self.strength = steps, strength
        self.log_strengths = nn.ParameterList(torch.zeros(()) for _ in range(learned))

    def prior_image(self, step: int, image: Tensor, mr: Tensor, state: dict[str, Tensor]) -> Tensor:
        """The network's image z, from the present image and the MR."""
        raise NotImplementedError

    def result(self, image: Tensor, state: dict[str, Tensor]) -> Tensor:
        return image

    def fused(self, step: int, em: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        """`weight` is the typical sensitivity over each voxel's, and falls to 0 in the scanner's end slices."""
        factor = self.log_strengths[step % len(self.log_strengths)].exp() if self.log_strengths else 1.0
        result: Tensor = de_pierro_update(em, prior.to(em.dtype), self.strength * factor * weight)
        return result

    def forward(
        self, parts: list[AcquisitionModel], counts: Tensor, image: Tensor, guides: Tensor, view: View, steps: range
    ) -> tuple[Tensor, Tensor]:
        """From the model's subsets, a first image and the cut (MR, weight): the last iterate, and the cut result."""
        state: dict[str, Tensor] = {}
        (mr, weight), seen = guides.split(1, 1), view.cut(image).to(guides.device)
        for step in steps:
            part = parts[step % len(parts)]
            em = em_update(part, part.select(counts), image if self.through_em else image.detach())
            seen = self.fused(step, view.cut(em).to(guides.device), self.prior_image(step, seen, mr, state), weight)
            image = view.paste(em, (seen if self.through_em else seen.detach()).to(em.device))
        return image, self.result(seen, state)


class Stepwise(Unrolled):
    """With a network of its own for each step, which can be trained one after another (Corda-D'Incan et al. 2021).

    Steps beyond the last that has been trained use that one's network and strength.
    """

    begun: Tensor

    def __init__(self, build: Callable[[], nn.Module], steps: int, strength: float, learned: bool) -> None:
        super().__init__(steps, strength, steps * learned)
        self.networks = nn.ModuleList(build() for _ in range(steps))
        self.register_buffer("begun", torch.zeros((), dtype=torch.int64))

    def prior_image(self, step: int, image: Tensor, mr: Tensor, state: dict[str, Tensor]) -> Tensor:
        result: Tensor = self.networks[min(step, int(self.begun))](image, mr, 0)
        return result

    def fused(self, step: int, em: Tensor, prior: Tensor, weight: Tensor) -> Tensor:
        return super().fused(min(step, int(self.begun)), em, prior, weight)

    def learner(self, step: int) -> nn.Module:
        """A step's own weights. The first time, they start as those of the step before."""
        for later in range(int(self.begun) + 1, step + 1):
            self.networks[later].load_state_dict(self.networks[later - 1].state_dict())
            for strength in self.log_strengths[later : later + 1]:
                strength.detach().copy_(self.log_strengths[later - 1].detach())
            self.begun.fill_(later)
        return nn.ModuleList([self.networks[step], self.log_strengths[step : step + 1]])


class Shared(Unrolled):
    """With one network and one strength for all steps (Mehranian and Reader 2020)."""

    def __init__(self, network: nn.Module, steps: int, strength: float) -> None:
        super().__init__(steps, strength, 1)
        self.network = network

    def prior_image(self, step: int, image: Tensor, mr: Tensor, state: dict[str, Tensor]) -> Tensor:
        result: Tensor = self.network(image, mr, step)
        return result


class _StepNorm(nn.Module):
    """Batch normalisation with running statistics for each step, since their images differ greatly."""

    statistics: Tensor

    def __init__(self, channels: int, steps: int, scale: float = 1.0) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.full((channels,), scale)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("statistics", torch.tensor([0.0, 1.0])[:, None].repeat(steps, 1, channels))

    def forward(self, maps: Tensor, step: int) -> Tensor:
        mean, variance = (row.to(self.weight.dtype, copy=True) for row in self.statistics[step])
        out = functional.batch_norm(maps, mean, variance, self.weight, self.bias, self.training)
        self.statistics[step] = torch.stack([mean, variance])
        return out


class Residual(nn.Module):
    """FBSEM-Net's regulariser (Mehranian and Reader 2020): z = ReLU(x + CNN(x, MR)), each (batch, 1, *space)."""

    def __init__(self, dimensions: int, depth: int, width: int, steps: int) -> None:
        super().__init__()
        widths = [2, *[width] * (depth - 1), 1]
        self.layers = nn.ModuleList(convolution(dimensions, a, b, 3) for a, b in pairwise(widths))
        self.norms = nn.ModuleList([*(_StepNorm(width, steps) for _ in range(depth - 1)), _StepNorm(1, steps, 0.05)])

    def forward(self, image: Tensor, mr: Tensor, step: int) -> Tensor:
        maps = channels_last(torch.cat([image, mr], 1))
        for number, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            maps = norm(layer(maps.relu_() if number else maps), step)
        return (image + maps).relu()


class Windowed(nn.Module):
    """TransEM's regulariser (Hu and Liu 2022): z = x + conv(h + Swin(h)), h = norm(conv(x)), on (batch, 1, x, y).

    Swin is one transformer block whose tokens are single pixels. In each window of 4x4, a head of 8 channels attends
    by softmax(Q K^T / sqrt(8) + B) V, where B is learned for each offset between two pixels.
    """

    places: Tensor

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.heads = max(width // 8, 1)
        self.enter, self.norm, self.leave = (
            convolution(2, 1, width, 3),
            _StepNorm(width, steps),
            convolution(2, width, 1, 3),
        )
        self.keys = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Sequential(nn.Linear(width, width), nn.Dropout(0.1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width), nn.Dropout(0.1)
        )
        self.bias = nn.Parameter(0.02 * torch.randn(self.heads, 49))
        place = (7 * torch.arange(4)[:, None] + torch.arange(4)).flatten()
        self.register_buffer("places", place[:, None] - place + 24, persistent=False)
        self.leave.weight.data.mul_(0.05)

    def forward(self, image: Tensor, mr: Tensor, step: int) -> Tensor:
        size = image.shape[2:]
        maps = self.norm(self.enter(channels_last(fitted(image, [n + -n % 4 for n in size]))), step)
        count, width, rows, columns = maps.shape
        grid = count, rows // 4, 4, columns // 4, 4, width
        tokens = maps.permute(0, 2, 3, 1).reshape(grid).transpose(2, 3).reshape(-1, 16, width)
        query, key, value = self.keys(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, self.bias[None, :, self.places])
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        tokens = (tokens + self.mlp(tokens)).reshape(count, rows // 4, columns // 4, 4, 4, width)
        mixed = tokens.transpose(2, 3).reshape(count, rows, columns, width).permute(0, 3, 1, 2)
        return image + fitted(self.leave(maps + mixed), size)


class Shrinkage(nn.Module):
    """BCD-Net's regulariser (Lim et al. 2020): z = sum_k d_k * soft(e_k * x, t_k), on (batch, 1, x, y, z).

    soft(v, t) = sign(v) max(|v| - t, 0). The filters e and d start as a tight frame, which nearly passes the image.
    """

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.log_thresholds = nn.Parameter(torch.full((filters, 1, 1, 1), math.log(0.01)))
        self.encode, self.decode = convolution(3, 1, filters, 3, bias=False), convolution(3, filters, 1, 3, bias=False)
        frame = nn.init.orthogonal_(torch.empty(filters, 27)).view(filters, 3, 3, 3) / math.sqrt(min(filters, 27))
        self.encode.weight.data[:, 0], self.decode.weight.data[0] = frame, frame.flip(1, 2, 3)

    def forward(self, image: Tensor, mr: Tensor, step: int) -> Tensor:
        maps = self.encode(channels_last(image))
        limit = self.log_thresholds.exp().to(maps.dtype)
        result: Tensor = self.decode(maps - maps.clamp(-limit, limit))
        return result


def shrinkage_optimiser(weights: Any) -> torch.optim.Optimizer:
    """Its thresholds learn ten times as fast as its first filters, and its last a tenth as fast."""
    groups = [{"params": [each], "scale": scale} for each, scale in zip(weights, (10, 1, 0.1), strict=True)]
    return torch.optim.Adam(groups)


class Admm(Unrolled):
    """MAPEM-Net (Gong et al. 2019b). Each module is a round of ADMM, from z = x and u = 0:

        twice x <- fuse(EM(x), z - u);    z <- U-net(x + u);    u <- u + x - z

    The result is the last z, (batch, 1, x, y, z).
    """

    through_em = True

    def __init__(self, modules: int, width: int, strength: float) -> None:
        super().__init__(2 * modules, strength, 1)
        self.networks = nn.ModuleList(pooled_unet(1, width, False, 3, start_at_zero=True) for _ in range(modules))

    def _denoised(self, module: int, image: Tensor, state: dict[str, Tensor]) -> Tensor:
        state["z"] = self.networks[module](channels_last(image + state["u"])).to(image.dtype)
        state["u"] = state["u"] + image - state["z"]
        return state["z"]

    def prior_image(self, step: int, image: Tensor, mr: Tensor, state: dict[str, Tensor]) -> Tensor:
        if step == 0:
            state |= {"z": image, "u": torch.zeros_like(image)}
        elif step % 2 == 0:
            self._denoised(step // 2 - 1, image, state)
        return state["z"] - state["u"]

    def result(self, image: Tensor, state: dict[str, Tensor]) -> Tensor:
        return self._denoised(self.steps // 2 - 1, image, state)
