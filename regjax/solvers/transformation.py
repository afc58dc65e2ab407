"""Optax's gradient transformations as solvers."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import PyTree

from regjax.objective.risk import Scalar
from regjax.solvers.backtracking import Probe
from regjax.solvers.base import Solver
from regjax.solvers.batches import Batches, Deal
from regjax.solvers.step_sizes import InverseCurvature, as_step_size


class State(NamedTuple):
    optax: optax.OptState
    measured: Scalar | None  # the step, if it was asked for as "1/L"
    deal: Deal | None


class Transformed(Solver):
    """A solver that builds a transformation from its settings inside the trace, so that they can be traced too."""

    step_size: Any
    batches: Batches | None

    def __init__(self, step_size: Any, batch_size: int | None = None, key: Any = 0, replace: bool = True) -> None:
        self.step_size = as_step_size(step_size, schedules=True)
        self.batches = None if batch_size is None else Batches(batch_size, key, replace)

    @property
    def needs(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset({"smooth"} if self.batches is None else {"smooth", "rows"})

    @abc.abstractmethod
    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        """The method, at a step size that is a number or a schedule."""

    def parameters(self, problem: Any, x: PyTree) -> PyTree:
        """What the transformation is shown as the parameters."""
        return x

    def _built(self, measured: Scalar | None) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(self.transformation(self.step_size if measured is None else measured))

    def init(self, problem: Any, x: PyTree) -> Any:
        measured = self.step_size.measure(problem, x) if isinstance(self.step_size, InverseCurvature) else None
        deal = None if self.batches is None else self.batches.begin(problem.n_rows)
        return State(self._built(measured).init(x), measured, deal)

    def step(self, problem: Any, x: PyTree, state: Any) -> tuple[PyTree, Any]:
        cost, deal = problem.smooth, None
        if self.batches is None:
            value, gradient = problem.smooth_value_and_grad(x)
        else:
            index, deal = self.batches.draw(problem.n_rows, state.deal)

            def cost(point: PyTree) -> Scalar:
                return problem.rows(point, index)

            value, gradient = jax.value_and_grad(cost)(x)
        return self.update(problem, cost, Probe(x, value, gradient), state._replace(deal=deal))

    def update(self, problem: Any, cost: Callable[[PyTree], Scalar], at: Probe, state: State) -> tuple[PyTree, State]:
        parameters = self.parameters(problem, at.x)
        change, new = self._built(state.measured).update(
            at.gradient, state.optax, parameters, value=at.value, grad=at.gradient, value_fn=cost
        )
        # A float64 setting must not widen the state of float32 parameters from one step to the next.
        new = jax.tree.map(lambda now, old: jnp.asarray(now, jnp.asarray(old).dtype), new, state.optax)
        return optax.apply_updates(at.x, change), state._replace(optax=new)


class Optax(Transformed):
    """Any optax transformation, line searches included. It sees the parameters as the pytree that they are.

    Given a function that makes a transformation, and its numeric settings by name, new settings do not recompile.
    With `batch_size` the gradients are from mini-batches, as in `SGD`.

    >>> import optax, regjax as rj
    >>> clipped = rj.solvers.Optax(optax.chain(optax.clip(1.0), optax.sgd(0.5)))
    >>> rj.minimize(lambda w: (w - 3) ** 2, 0.0, clipped, steps=2).iterates.tolist()
    [0.0, 0.5, 1.0]
    >>> rmsprop = rj.solvers.Optax(optax.rmsprop, learning_rate=0.01)
    """

    source: Any = eqx.field(static=True, repr=False)
    settings: dict[str, Any]
    options: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(
        self, transformation: Any, *, batch_size: int | None = None, key: Any = 0, replace: bool = True, **settings: Any
    ) -> None:
        made = transformation(**settings) if callable(transformation) else transformation
        if not isinstance(made, optax.GradientTransformation) or (settings and made is transformation):
            raise ValueError(
                "transformation must be like optax.adam(0.1), or like optax.adam with its settings by name, "
                f"but is {transformation!r}"
            )
        self.step_size, self.source = None, transformation
        self.batches = None if batch_size is None else Batches(batch_size, key, replace)
        self.settings = {name: value for name, value in settings.items() if eqx.is_inexact_array_like(value)}
        self.options = tuple((name, value) for name, value in settings.items() if name not in self.settings)

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return self.source(**self.settings, **dict(self.options)) if callable(self.source) else self.source
