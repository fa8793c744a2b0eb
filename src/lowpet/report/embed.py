"""Pictures as text inside the page."""

import base64
import io

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import fromarray


def _address(content: io.BytesIO) -> str:
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()


def of_figure(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="webp", pil_kwargs={"quality": 90, "method": 2})
    return _address(content)


def of_slices(data: np.ndarray, low: float, high: float) -> str:
    """The axial slices of an (R, A, S) image, one below the other and nose up, in greys from `low` to `high`."""
    stack = data[:, ::-1].T.reshape(-1, len(data))
    greys = np.clip(np.round(255 * (stack - low) / (high - low)), 0, 255).astype(np.uint8)
    fromarray(greys).save(content := io.BytesIO(), format="webp", quality=85, method=2)
    return _address(content)
