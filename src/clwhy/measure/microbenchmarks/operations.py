"""Number types and arithmetic steps, each as OpenCL C and as NumPy, to check one by the other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class NumberType:
    name: str
    scalar: str
    dtype: type[np.generic]
    tolerance: float = 0  # integers are exact

    @property
    def is_float(self) -> bool:
        return self.tolerance > 0

    @property
    def bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def unit(self) -> str:
        return "GFLOPS" if self.is_float else "GOPS"


FP16 = NumberType("fp16", "half", np.float16, 1e-3)
FP32 = NumberType("fp32", "float", np.float32, 5e-4)
FP64 = NumberType("fp64", "double", np.float64, 1e-10)
# Unsigned, because signed overflow is undefined.
INT8 = NumberType("int8", "uchar", np.uint8)
INT16 = NumberType("int16", "ushort", np.uint16)
INT32 = NumberType("int32", "uint", np.uint32)
INT64 = NumberType("int64", "ulong", np.uint64)
NUMBERS = (FP16, FP32, FP64, INT8, INT16, INT32, INT64)


@dataclass(frozen=True)
class ArithmeticOp:
    label: str
    step: str  # a statement that updates x from x, a and b
    reference: Callable[[Array, Array, Array], Array]
    count: float  # operations in one step of one lane
    tolerance: float = 0  # where it is less exact than its type
    long: bool = False  # many instructions, so few steps make a round
    packed: bool = False  # the step takes all lanes in one 32-bit register
    options: str = ""  # for the compiler


def _multiply_add(x: Array, a: Array, b: Array) -> Array:
    result: Array = x * a + b
    return result


def _dot_bytes(x: Array, a: Array, _: Array) -> Array:
    products = sum((x >> shift & 255) * (a >> shift & 255) for shift in (0, 8, 16, 24))
    result: Array = x + products
    return result


def _dot(x: Array, a: Array, _: Array) -> Array:
    return np.concatenate([(x * a / 4).sum(axis=-1, keepdims=True), x[..., :3]], axis=-1)


# Compilers differ in which spelling becomes one instruction, so a peak tries several.
MULTIPLY_ADD = ArithmeticOp("x * a + b", "x = x * a + b", _multiply_add, 2)
MULTIPLY_ADD_SAME = ArithmeticOp("x * a + a", "x = x * a + a", lambda x, a, b: x * a + a, 2)
SQUARE_ADD = ArithmeticOp("x * x + b", "x = x * x + b", lambda x, a, b: x * x + b, 2)
MAD = ArithmeticOp("mad()", "x = mad(x, a, b)", _multiply_add, 2)
FMA = ArithmeticOp("fma()", "x = fma(x, a, b)", _multiply_add, 2)
PTX_HALF2 = ArithmeticOp(
    "PTX fma.rn.f16x2",
    'asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(a), "r"(b))',
    _multiply_add,
    2,
    packed=True,
)
MAD24 = ArithmeticOp(
    "mad24()", "x = mad24(x & 0xFFFFFFu, a, b)", lambda x, a, b: (x & 0xFFFFFF) * a + b, 2
)

PTX_DOT8 = ArithmeticOp(
    "PTX dp4a", 'asm("dp4a.u32.u32 %0, %0, %1, %0;" : "+r"(x) : "r"(a))', _dot_bytes, 8
)
KHR_DOT8 = ArithmeticOp(
    "dot()", "x += dot(as_uchar4(x), as_uchar4(a))", _dot_bytes, 8, options="-cl-std=CL3.0"
)
ARM_DOT8 = ArithmeticOp("arm_dot()", "x += arm_dot(as_uchar4(x), as_uchar4(a))", _dot_bytes, 8)
PLAIN_DOT8 = ArithmeticOp(
    "shifts and multiplies",
    "x += (x & 255) * (a & 255) + (x >> 8 & 255) * (a >> 8 & 255)"
    " + (x >> 16 & 255) * (a >> 16 & 255) + (x >> 24) * (a >> 24)",
    _dot_bytes,
    8,
    long=True,
)

ADD = ArithmeticOp("x + b", "x = x + b", lambda x, a, b: x + b, 1)
MULTIPLY = ArithmeticOp("x * a", "x = x * a", lambda x, a, b: x * a, 1)
DOT = ArithmeticOp("dot()", "x = (T)(dot(x, a * 0.25f), x.s012)", _dot, 7 / 4)


def multiply_add(number: NumberType) -> ArithmeticOp:
    """NVIDIA's compiler spends extra instructions on widening a narrow second factor."""
    return SQUARE_ADD if number in (INT8, INT16) else MULTIPLY_ADD


def _builtin(call: str, reference: Callable[[Array, Array, Array], Array]) -> ArithmeticOp:
    # The accuracy of native_ functions is left to the vendor.
    tolerance = 0.02 if call.startswith("native_") else 1e-3
    return ArithmeticOp(call, f"x = {call}", reference, 1, tolerance, long=True)


# The additions keep x in the function's domain, and away from the shortcuts for 0 and 1.
BUILTINS = {
    "divide": _builtin("a / (x + b)", lambda x, a, b: a / (x + b)),
    "sqrt": _builtin("sqrt(x + b)", lambda x, a, b: np.sqrt(x + b)),
    "rsqrt": _builtin("rsqrt(x + b)", lambda x, a, b: 1 / np.sqrt(x + b)),
    "exp": _builtin("exp(-x)", lambda x, a, b: np.exp(-x)),
    "log": _builtin("log(x + 2)", lambda x, a, b: np.log(x + 2)),
    "sin": _builtin("sin(x + b)", lambda x, a, b: np.sin(x + b)),
    "pow": _builtin("pow(x + b, a)", lambda x, a, b: (x + b) ** a),
    "native_divide": _builtin("native_divide(a, x + b)", lambda x, a, b: a / (x + b)),
    "native_sqrt": _builtin("native_sqrt(x + b)", lambda x, a, b: np.sqrt(x + b)),
    "native_exp": _builtin("native_exp(-x)", lambda x, a, b: np.exp(-x)),
    "native_log": _builtin("native_log(x + 2)", lambda x, a, b: np.log(x + 2)),
    "native_sin": _builtin("native_sin(x + b)", lambda x, a, b: np.sin(x + b)),
}
INTEGER_DIVIDE = ArithmeticOp(
    "a / x", "x = a / (x | 1)", lambda x, a, b: a // (x | 1), 1, long=True
)
