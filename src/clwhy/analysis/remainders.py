"""Plans the remainder of a 64-bit value by a known modulus in a few, mostly 32-bit, operations."""

from fractions import Fraction
from typing import NamedTuple

_WORD = 2**32
_MOST_FOLDS = 2


class RemainderPlan(NamedTuple):
    """Folds keep the remainder and shrink the value. Then the quotient, or most of it, goes."""

    folds: int
    bits: int  # a fold adds the low bits to the rest times `weight`
    weight: int
    shift: int | None = None  # Barrett's quotient is mul_hi(value >> shift, inverse)
    inverse: int = 0
    trims_high: bool = False  # of a last fold in 32 bits, whose high part may pass the modulus
    excess: int = 2  # what is left is less than that many times the modulus


def planned(modulus: int, most: int) -> RemainderPlan | None:
    """For values from 0 to `most`. None: the compiler's own way is as good."""
    if modulus.bit_count() == 1 or modulus < 3 or most < _WORD:
        return None
    return _by_halves(modulus, most) or _by_inverse(modulus, most)


def _by_halves(modulus: int, most: int) -> RemainderPlan | None:
    """2^k leaves 1 when divided by 2^k - 1, so the bits above k can simply be added."""
    bits = modulus.bit_length()
    for folds in range(_MOST_FOLDS) if modulus == 2**bits - 1 and bits not in (32, 64) else ():
        if most >> bits < 2 * modulus:
            return RemainderPlan(folds, bits, 1, trims_high=most >> bits >= modulus)
        most = modulus + (most >> bits)
    return None


def _by_inverse(modulus: int, most: int) -> RemainderPlan | None:
    weight = _WORD % modulus
    for folds in range(_MOST_FOLDS + 1) if modulus < _WORD // 2 else ():
        shift = max(most.bit_length() - 32, 0)
        inverse, lost = divmod(_WORD << shift, modulus)
        # The quotient falls short by the dropped bits, the inverse's rounding, and its own.
        short = Fraction(2**shift - 1, modulus) + Fraction((most >> shift) * lost, modulus * _WORD)
        excess = 2 + int(short)
        if inverse < _WORD and (1 + short) * modulus + 1 <= _WORD and excess <= 4:
            return RemainderPlan(folds, 32, weight, shift, inverse, excess=excess)
        most = (most >> 32) * weight + _WORD - 1
    return None
