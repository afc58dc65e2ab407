"""Proving that a traced function is ½(y − eta)², by expanding it in exact arithmetic.

No probe at sample points could prove it: Huber's loss agrees with the square on as wide a range as one likes.
"""

import functools
from collections import defaultdict
from fractions import Fraction
from typing import Any

import numpy as np
from jax.extend.core import Literal

from regjax.arguments import is_traced

Polynomial = dict[tuple[int, int], Fraction]
"""The coefficient of each yⁱ·etaʲ that is not zero."""

_HALF_SQUARE = {(2, 0): Fraction(1, 2), (1, 1): Fraction(-1), (0, 2): Fraction(1, 2)}
_ONE, _MINUS = {(0, 0): Fraction(1)}, {(0, 0): Fraction(-1)}


def is_half_square(closed: Any) -> bool:
    """Whether a closed jaxpr of (y, eta) is made of sums, products and constants that come to ½(y − eta)²."""
    jaxpr = closed.jaxpr
    known: dict[Any, Polynomial | None] = dict(zip(jaxpr.constvars, map(_constant, closed.consts), strict=True))
    known |= {jaxpr.invars[0]: {(1, 0): Fraction(1)}, jaxpr.invars[1]: {(0, 1): Fraction(1)}}

    def read(atom: Any) -> Polynomial | None:
        return _constant(atom.val) if isinstance(atom, Literal) else known.get(atom)

    for equation in jaxpr.eqns:
        inputs, outputs = [read(atom) for atom in equation.invars], equation.outvars
        # A cast to an integer or to a narrower float rounds, and a polynomial does not.
        if None not in inputs and [out.aval.dtype for out in outputs] == [jaxpr.invars[1].aval.dtype]:
            known[outputs[0]] = _expand(equation.primitive.name, equation.params, inputs)
    return read(jaxpr.outvars[0]) == _HALF_SQUARE


def _expand(operation: str, parameters: dict[str, Any], inputs: list[Any]) -> Polynomial | None:
    match operation, inputs:
        case "convert_element_type" | "copy", [a]:
            return a
        case "neg", [a]:
            return _product(_MINUS, a)
        case "add", [a, b]:
            return _sum(a, b)
        case "sub", [a, b]:
            return _sum(a, _product(_MINUS, b))
        case "mul", [a, b]:
            return _product(a, b)
        case "div", [a, b] if b.keys() == _ONE.keys():
            return _product(a, {(0, 0): 1 / b[0, 0]})
        case "square", [a]:
            return _power(a, 2)
        case "integer_pow", [a]:
            return _power(a, parameters["y"])
        case "pow", [a, b] if b.keys() == _ONE.keys():
            return _power(a, b[0, 0])
    return None


def _constant(value: Any) -> Polynomial | None:
    if is_traced(value) or np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
        return None
    return _sum({(0, 0): Fraction(np.asarray(value).item())})


def _sum(*terms: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(Fraction)
    for term in terms:
        for powers, coefficient in term.items():
            total[powers] += coefficient
    return {powers: coefficient for powers, coefficient in total.items() if coefficient}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum(*({(i + k, j + m): u * v} for (i, j), u in a.items() for (k, m), v in b.items()))


def _power(base: Polynomial, exponent: int | Fraction) -> Polynomial | None:
    return functools.reduce(_product, [base] * int(exponent), _ONE) if exponent in (1, 2) else None
