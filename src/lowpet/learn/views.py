"""How a network that sits inside a reconstruction sees the image."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


class Slices:
    """Every slice of the image, whole."""

    def cut(self, image: Tensor) -> Tensor:
        return image.permute(2, 0, 1)[:, None]

    def paste(self, image: Tensor, parts: Tensor) -> Tensor:
        return parts[:, 0].permute(1, 2, 0).contiguous()


@dataclass(frozen=True)
class Boxes:
    """Boxes of one size."""

    boxes: list[tuple[slice, ...]]

    @classmethod
    def round(cls, centres: np.ndarray, edge: int, shape: tuple[int, ...]) -> Boxes:
        sizes = np.minimum(edge, shape)
        lows = np.clip(centres - sizes // 2, 0, shape - sizes)
        return cls([tuple(map(slice, low, low + sizes, strict=True)) for low in lows])

    def cut(self, image: Tensor) -> Tensor:
        return torch.stack([image[box] for box in self.boxes])[:, None]

    def paste(self, image: Tensor, parts: Tensor) -> Tensor:
        image = image.clone()
        for box, part in zip(self.boxes, parts, strict=True):
            image[box] = part[0]
        return image
