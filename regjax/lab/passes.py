"""Counting a solver's passes over the data, with no help from the solver.

Each evaluation leaves a mark in the traced program, which costs nothing once it is compiled. The marks of a step are
added up when it is traced. Those inside a line search or a branch are added up as it runs.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal, jaxpr_as_fun, jaxprs_in_params
from jaxtyping import Array, Float, Int, PyTree, ScalarLike

from regjax.design.base import View
from regjax.objective.problem import Problem
from regjax.objective.risk import RowRisk


@jax.jit
def mark_pass(share: float) -> None:
    """Marks one evaluation, with or without its gradient, on this share of the rows."""


class Marked(View):
    """A design that marks each use of X."""

    n: int = dataclasses.field(metadata={"static": True})

    def gram(self, weights: Float[Array, "n"], index: Int[Array, "k"] | None = None) -> Float[Array, "k k"]:
        mark_pass(self.shape[0] / self.n * (1 if index is None else len(index) / self.shape[1]))
        return self.base.gram(weights, index)

    def times(self, coef: Float[Array, "p ..."]) -> Float[Array, "n ..."]:
        mark_pass(self.shape[0] / self.n)
        return self.base.times(coef)

    def transposed_times(self, values: Float[Array, "n ..."]) -> Float[Array, "p ..."]:
        return self.base.transposed_times(values)

    def columns(self, index: Int[Array, "k"] | None = None) -> Float[Array, "k n"]:
        mark_pass(self.shape[0] / self.n * (1 if index is None else len(index) / self.shape[1]))
        return self.base.columns(index)

    def rows(self, index: Int[Array, "m"]) -> "Marked":
        return Marked(self.base.rows(index), self.n)


def marked(problem: Problem) -> Problem:
    """The same problem, with its passes marked."""
    if not isinstance(problem.risk, RowRisk):
        return problem
    design = Marked(problem.risk.design, problem.n_rows)
    return dataclasses.replace(problem, risk=dataclasses.replace(problem.risk, design=design))


def counted(function: Callable[[], PyTree]) -> tuple[PyTree, ScalarLike]:
    """The function's result, and the passes that it made."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)()
    results, passes = _run(program, [])
    return jax.tree.unflatten(jax.tree.structure(shapes), results), passes


def _fixed_count(equation: JaxprEqn) -> float | None:
    """The passes of one operation, or None if they depend on the numbers."""
    name, parameters = equation.primitive.name, equation.params
    if parameters.get("name") == "mark_pass":
        return float(equation.invars[0].val) if isinstance(equation.invars[0], Literal) else None
    total = 0.0
    for program in jaxprs_in_params(parameters):
        for inner in program.eqns:
            if (count := _fixed_count(inner)) is None:
                return None
            total += count
    if total and name in ("while", "cond"):
        return None
    return total * parameters["length"] if name == "scan" else total


def _run(program: Any, arguments: list[Any]) -> tuple[list[Any], Any]:
    counts = [_fixed_count(equation) for equation in program.jaxpr.eqns]
    passes: Any = sum(count for count in counts if count is not None)
    if None not in counts:
        return jaxpr_as_fun(program)(*arguments), passes
    values = dict(zip([*program.jaxpr.constvars, *program.jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(variables: Any) -> list[Any]:
        return [variable.val if isinstance(variable, Literal) else values[variable] for variable in variables]

    for equation, count in zip(program.jaxpr.eqns, counts, strict=True):
        results, more = (
            (_bind(equation, read(equation.invars)), 0)
            if count is not None
            else _follow(equation, read(equation.invars))
        )
        values.update(zip(equation.outvars, results, strict=True))
        passes += more
    return read(program.jaxpr.outvars), passes


def _bind(equation: JaxprEqn, inputs: list[Any]) -> list[Any]:
    results = equation.primitive.bind(*inputs, **equation.primitive.get_bind_params(equation.params))
    return results if equation.primitive.multiple_results else [results]


def _follow(equation: JaxprEqn, inputs: list[Any]) -> tuple[list[Any], Any]:
    """Runs a loop, a branch or a call with a tally beside it."""
    name, parameters, zero = equation.primitive.name, equation.params, jnp.zeros((), float)

    def tallied(program: Any, arguments: list[Any], before: Array) -> tuple[list[Any], Array]:
        results, passes = _run(program, arguments)
        return list(results), before + passes

    if name == "jit":
        return _run(parameters["jaxpr"], inputs)
    if name == "cond":
        branches = [lambda branch=branch: tallied(branch, inputs[1:], zero) for branch in parameters["branches"]]
        return lax.switch(inputs[0], branches)
    if name != "while":
        return _bind(equation, inputs), jnp.nan
    first = parameters["cond_nconsts"]
    second = first + parameters["body_nconsts"]

    def test(carry: list[Any], passes: Array) -> tuple[list[Any], Array, Array]:
        (again,), passes = tallied(parameters["cond_jaxpr"], inputs[:first] + carry, passes)
        return carry, passes, again

    def body(state: tuple[list[Any], Array, Array]) -> tuple[list[Any], Array, Array]:
        return test(*tallied(parameters["body_jaxpr"], inputs[first:second] + state[0], state[1]))

    return lax.while_loop(lambda state: state[2], body, test(inputs[second:], zero))[:2]
