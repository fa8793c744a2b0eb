"""DICOM series as scanners and archives store them."""

import numpy as np
import pytest
from test_readers import write_series

from lowpet import InputError
from lowpet.formats.images import read_image


def test_a_series_gets_its_geometry_and_each_slices_rescale(tmp_path):
    values = np.random.default_rng(1).integers(0, 500, (5, 6, 4)) * 4.0
    volume = read_image(write_series(tmp_path / "whole", values, [1, 2, 0.5, 4]))
    i, j, k = np.indices(values.shape)
    np.testing.assert_allclose(
        volume.world_mm(np.stack([i, j, 3 - k], -1)), np.stack([-10 - 2 * k, 20 - 3 * i, 30 - 4 * j], -1)
    )
    np.testing.assert_array_equal(volume.data[..., ::-1], values)
    with pytest.raises(InputError, match="some are missing"):
        read_image(write_series(tmp_path / "gap", values, [1] * 4, skip=1))
    with pytest.raises(InputError, match="holds 2 DICOM image series"):
        read_image(tmp_path)
