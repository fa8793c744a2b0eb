"""Rigid movements as six numbers: three shifts, and three rotations as arcs, all in mm."""

import numpy as np
from scipy.spatial.transform import Rotation

LEVER_MM = 80.0  # the radius of the arcs: about a head's


def transform(pose: np.ndarray, centre_mm: np.ndarray) -> np.ndarray:
    """4x4: the rotation about a centre, and then the shift."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(pose[3:6] / LEVER_MM).as_matrix()
    matrix[:3, 3] = pose[:3] + centre_mm - matrix[:3, :3] @ centre_mm
    return matrix


def moved(points_mm: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(points_mm @ matrix[:3, :3].T + matrix[:3, 3])


def distance_mm(points_mm: np.ndarray, matrix: np.ndarray) -> float:
    """How far a transform moves these points, on average."""
    return float(np.linalg.norm(moved(points_mm, matrix) - points_mm, axis=1).mean())


def mirror(axis: int, centre_mm: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[axis, axis], matrix[axis, 3] = -1, 2 * centre_mm[axis]
    return matrix
