"""Explicit SIMD for numba kernels: `Lanes` is WIDTH float32 values that live in registers.

Numba vectorises only loops over memory. The projector's inner loops keep their sums in registers instead, which
needs a vector type. LLVM maps it to whatever the processor has. `load` and `store` check no bounds and take a
contiguous one-dimensional float32 array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16  # two registers
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_SQUARE = ir.VectorType(ir.FloatType(), 4)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{WIDTH}")


Lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


@intrinsic
def load(typer: Any, array: Any, start: Any) -> Any:
    """array[start : start + WIDTH]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=4)

    return Lanes(array, types.intp), emit


@intrinsic
def load_bytes(typer: Any, array: Any, start: Any) -> Any:
    """The same from a uint8 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(
            _pointer(context, builder, signature, args), ir.VectorType(ir.IntType(8), WIDTH).as_pointer()
        )
        return builder.sitofp(builder.zext(builder.load(pointer, align=1), ir.VectorType(_INDEX, WIDTH)), _VECTOR)

    return Lanes(array, types.intp), emit


@intrinsic
def store(typer: Any, array: Any, start: Any, lanes: Any) -> Any:
    """array[start : start + WIDTH] = lanes"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, Lanes), emit


@intrinsic
def prefetch(typer: Any, array: Any, start: Any) -> Any:
    """Start bringing array[start : start + WIDTH] into the second-level cache. Any `start` is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_pointer(context, builder, signature, args), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 4 * WIDTH, 64):
            builder.call(function, [builder.gep(pointer, [_INDEX(line)]), _INDEX(0), _INDEX(2), _INDEX(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(ir.Constant(_VECTOR, None), args[0], _INDEX(0))
        return _shuffle(builder, one, one, [0] * WIDTH)

    return Lanes(types.float32), emit


@intrinsic
def advance(typer: Any, lanes: Any, following: Any) -> Any:
    """Lanes 1 and up of `lanes`, then lane 0 of `following`: the same window, one element further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], list(range(1, WIDTH + 1)))

    return Lanes(Lanes, Lanes), emit


def _over_squares(context: Any, builder: Any, signature: Any, args: Any, step: Callable[..., None]) -> None:
    """Calls `step` in a loop with pointers to a square's two pairs of voxels, their four values and its weights."""
    image, places, weights = (context.make_array(signature.args[n])(context, builder, args[n]).data for n in (0, 1, 3))
    pair, weights = ir.VectorType(ir.FloatType(), 2).as_pointer(), builder.bitcast(weights, _SQUARE.as_pointer())
    beyond = builder.gep(image, [args[2]])
    with cgutils.for_range(builder, args[4]) as loop:
        place = builder.zext(builder.load(builder.gep(places, [loop.index])), loop.index.type)
        pairs = [builder.bitcast(builder.gep(start, [place]), pair) for start in (image, beyond)]
        values = _shuffle(builder, builder.load(pairs[0], align=4), builder.load(pairs[1], align=4), [0, 1, 2, 3])
        step(pairs, values, builder.load(builder.gep(weights, [loop.index]), align=4))


@intrinsic
def read_squares(typer: Any, image: Any, places: Any, across: Any, weights: Any, count: Any) -> Any:
    """The sum over k of weights[4k : 4k + 4] times image[places[k] + (0, 1, across, across + 1)]. Places are uint32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = cgutils.alloca_once_value(builder, ir.Constant(_SQUARE, None))

        def step(pairs: Any, values: Any, weights: Any) -> None:
            builder.store(builder.fadd(builder.load(sums), builder.fmul(values, weights)), sums)

        _over_squares(context, builder, signature, args, step)
        a, b, c, d = (builder.extract_element(builder.load(sums), _INDEX(n)) for n in range(4))
        return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    return types.float32(image, places, types.intp, weights, types.intp), emit


@intrinsic
def add_squares(typer: Any, image: Any, places: Any, across: Any, weights: Any, count: Any, value: Any) -> Any:
    """The transpose of `read_squares`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(ir.Constant(_SQUARE, None), args[5], _INDEX(0))
        spread = _shuffle(builder, one, one, [0] * 4)

        def step(pairs: Any, values: Any, weights: Any) -> None:
            total = builder.fadd(values, builder.fmul(spread, weights, flags=("contract",)), flags=("contract",))
            for pair, picks in zip(pairs, ([0, 1], [2, 3]), strict=True):
                builder.store(_shuffle(builder, total, total, picks), pair, align=4)

        _over_squares(context, builder, signature, args, step)
        return context.get_dummy_value()

    return types.void(image, places, types.intp, weights, types.intp, types.float32), emit


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(python_operator)
    def result_type(context: Any) -> Any:
        return lambda left, right: Lanes if left == Lanes and right == Lanes else None

    @lower_builtin(python_operator, _LanesType, _LanesType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))  # lets a * b + c fuse


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")


@njit(cache=True)
def aligned_zeros(size: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    buffer = np.zeros(size + 16, np.float32)
    skip = (64 - np.int64(buffer.ctypes.data) % 64) % 64 // 4
    return buffer[skip : skip + size]


def aligned_array(shape: tuple[int, ...]) -> np.ndarray:
    """`aligned_zeros` from NumPy's allocator, which asks for huge pages: large arrays are then quicker to touch."""
    return aligned_zeros.py_func(int(np.prod(shape))).reshape(shape)
