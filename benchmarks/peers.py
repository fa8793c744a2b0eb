"""libparallelproj, whose libparallelproj_c.so LOWPET_PARALLELPROJ names, and SimpleITK."""

import ctypes
import os

import numpy as np
lazy import SimpleITK as sitk


def line_ends_mm(projector, views):
    """(2, lines, 3) end points of a projector's bins in these views, in the order of its sinograms."""
    scanner = projector.scanner
    xy = scanner.ring_xy_mm(projector.window.crystals[:, views])[:, :, :, None]
    rings = (scanner.plane_slice + np.array([[-1], [1]]) * scanner.plane_ring_difference) / 2
    ends = np.empty((*xy.shape[:3], scanner.planes, 3), np.float32)
    ends[..., :2], ends[..., 2] = xy, scanner.ring_z_mm(rings)[:, None, None]
    return ends.reshape(2, -1, 3)


def _joseph(name, ends, grid, image, values, tof=None):
    """`tof` is the bins' width and the timing's standard deviation, in mm, and each line's bin from the middle one."""
    function = getattr(ctypes.CDLL(os.environ["LOWPET_PARALLELPROJ"]), name + "_tof_lm" * bool(tof))
    floats = np.ctypeslib.ndpointer(np.float32, flags="C")
    function.argtypes = [*[floats] * 6, ctypes.c_int64, np.ctypeslib.ndpointer(np.int32)]
    origin, voxel = grid.affine[:3, 3].astype(np.float32), np.array(grid.voxel_mm, np.float32)
    arguments = [ends[0], ends[1], image, origin, voxel, values, len(values), np.array(grid.shape, np.int32)]
    if tof:
        shorts, flag = np.ctypeslib.ndpointer(np.int16), ctypes.c_ubyte
        function.argtypes = [*function.argtypes, ctypes.c_float, floats, floats, ctypes.c_float, shorts, flag, flag]
        arguments += [tof[0], np.array([tof[1]], np.float32), np.zeros(1, np.float32), 3.0, tof[2], 0, 0]
    function(*arguments)


def parallelproj_forward(ends, grid, image, tof=None):
    values = np.zeros(ends.shape[1], np.float32)
    _joseph("joseph3d_fwd", ends, grid, image, values, tof)
    return values


def parallelproj_adjoint(ends, grid, values, tof=None):
    image = np.zeros(grid.shape, np.float32)
    _joseph("joseph3d_back", ends, grid, image, np.ascontiguousarray(values).ravel(), tof)
    return image


def mattes(moving, fixed):
    """SimpleITK's multi-resolution Mattes registration; returns moving world to fixed world."""
    images = [sitk.GetImageFromArray(volume.data.T) for volume in (fixed, moving)]
    for image, volume in zip(images, (fixed, moving), strict=True):
        image.SetSpacing(volume.voxel_mm.tolist())
        image.SetOrigin(volume.affine[:3, 3].tolist())
        image.SetDirection((volume.affine[:3, :3] / volume.voxel_mm).ravel().tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.1, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 200, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([4, 3, 2])
    moments = sitk.CenteredTransformInitializerFilter.MOMENTS
    method.SetInitialTransform(
        transform := sitk.CenteredTransformInitializer(*images, sitk.Euler3DTransform(), moments)
    )
    method.Execute(*images)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.reshape(transform.GetMatrix(), (3, 3)), transform.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(matrix)
