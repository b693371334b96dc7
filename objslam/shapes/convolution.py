"""A 3x3x3 convolution over channels-last grids, at the speed of a matrix product but without unfolding its input."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from objslam.geometry.arrays import Array, kernel

CELLS, LANES = 6, 16  # the cells and output channels that are summed together: twelve 256-bit registers


@intrinsic
def _tile(_: Any, *given: Any) -> Any:
    """`out[r] = sum(x[starts[r] + tap + k] * weights[t, k] for t, tap in enumerate(taps) for k in ...)`.

    It is written in LLVM's vectors, since no loop that numba compiles keeps the sums in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values, vector = cgutils.unpack_tuple(builder, packed[0]), ir.VectorType(ir.FloatType(), LANES)
        x, starts, taps, weights, out = (
            context.make_array(kind)(context, builder, value) for kind, value in zip(given, values, strict=True)
        )
        first, lanes = ir.IntType(32)(0), ir.VectorType(ir.IntType(32), LANES)(None)
        rows = [builder.gep(x.data, [builder.load(builder.gep(starts.data, [first.type(r)]))]) for r in range(CELLS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        tap_count, run, _ = cgutils.unpack_tuple(builder, weights.shape)
        columns, results = (builder.bitcast(each.data, vector.as_pointer()) for each in (weights, out))
        with cgutils.for_range(builder, tap_count) as t, cgutils.for_range(builder, run) as k:
            weight = builder.load(builder.gep(columns, [builder.add(builder.mul(t.index, run), k.index)]), align=4)
            place = builder.add(builder.load(builder.gep(taps.data, [t.index])), k.index)
            for row, total in zip(rows, sums, strict=True):
                value = builder.insert_element(vector(None), builder.load(builder.gep(row, [place])), first)
                product = builder.fmul(builder.shuffle_vector(value, value, lanes), weight, flags=["fast"])
                builder.store(builder.fadd(builder.load(total), product, flags=["fast"]), total)
        for r, total in enumerate(sums):
            builder.store(builder.load(total), builder.gep(results, [first.type(r)]), align=4)

    return types.void(types.StarArgTuple.from_types(given)), generate


@kernel
def convolve_into(x: Array, starts: Array, taps: Array, weights: Array, bias: Array, out: Array) -> None:
    sums = np.empty((CELLS, LANES), np.float32)
    for group in range(len(weights)):
        for first in range(0, len(starts), CELLS):
            _tile(x, starts[first:], taps, weights[group], sums)
            for r in range(min(CELLS, len(out) - first)):
                for lane in range(LANES):
                    out[first + r, group, lane] = max(sums[r, lane] + bias[group, lane], 0)


def packed(weights: Array) -> Array:
    """Weights (outputs, 27 * inputs) in the order in which `convolved` reads them."""
    return np.ascontiguousarray(weights.reshape(len(weights) // LANES, LANES, 9, -1).transpose(0, 2, 3, 1), np.float32)


def convolved(x: Array, weights: Array, bias: Array) -> Array:
    """Of a float32 grid (x, y, z, channels) padded with zeros, with what comes out negative set to zero."""
    size, padded = x.shape[:3], np.zeros(np.add(x.shape, (2, 2, 2, 0)), np.float32)
    padded[1:-1, 1:-1, 1:-1] = x
    places = np.arange(0, padded.size, x.shape[3]).reshape(padded.shape[:3])
    out = np.empty((x.size // x.shape[3], len(weights), LANES), np.float32)
    starts = np.append(places[:-2, :-2, :-2], np.zeros(-len(out) % CELLS, int))
    convolve_into(padded.ravel(), starts, places[:3, :3, 0].ravel(), weights, bias.reshape(-1, LANES), out)
    return out.reshape(*size, -1)
