import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet import Image
from lowpet.simulate.warp import warped


@given(seed=st.integers(0, 1000), knots=st.integers(2, 9))
def test_a_warp_takes_the_labels_that_scipy_finds(seed, knots):
    rng, shape = np.random.default_rng(seed), (9, 12, 10)
    affine = from_matvec(np.diag([-1.5, 1, 2])[:, rng.permutation(3)], [6, -4, -8])
    labels, warp_mm = Image(rng.integers(1, 9, (8, 9, 10), np.uint8), affine), rng.normal(size=(3, *[knots] * 3))
    to_source = from_matvec(1.1 * Rotation.random(None, rng).as_matrix(), rng.normal(size=3))
    found = warped(labels, shape, to_source, warp_mm)
    source_mm = apply_affine(to_source, found.world_mm(np.moveaxis(np.indices(shape), 0, -1)))
    source_mm += np.stack([ndimage.zoom(each, np.divide(shape, knots), order=1) for each in warp_mm], -1)
    indices = np.moveaxis(apply_affine(np.linalg.inv(affine), source_mm), -1, 0)
    expected = ndimage.map_coordinates(labels.data, indices, order=0, mode="grid-constant")
    assert expected.any() and (found.data != expected).sum() <= 1  # a tie may round either way
