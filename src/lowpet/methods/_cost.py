"""What a method tells a scheduler. The constants in each method are fitted to the time and memory in jobs' logs."""

from dataclasses import dataclass

NETWORK_MB = 1500  # the largest network, with its maps of one tile


@dataclass(frozen=True)
class Size:
    """Of one scan."""

    image_mb: float
    data_mb: float  # one array with a value for each sinogram bin or event
    projection_s: float  # one forward and back projection, on one core
    sensitivity_s: float = 0.0  # beyond one back projection
    threads: int = 1


@dataclass(frozen=True)
class Cost:
    memory_mb: float
    core_s: float

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.memory_mb + other.memory_mb, self.core_s + other.core_s)

    def repeated(self, times: float) -> Cost:
        """One after another."""
        return Cost(self.memory_mb, times * self.core_s)


def em_cost(size: Size, iterations: int, subsets: int) -> Cost:
    """Of the acquisition model, and of OSEM on it."""
    return Cost(
        5 * size.data_mb + (subsets + size.threads + 8) * size.image_mb,
        (iterations + 4) * size.projection_s + size.sensitivity_s + iterations * subsets * size.image_mb / 1000,
    )
