"""Adam, without and with weight decay."""

from typing import Any

import optax
from jaxtyping import PyTree, ScalarLike

from regjax.objective.problem import Problem
from regjax.solvers.step_sizes import fraction, not_negative
from regjax.solvers.transformation import Transformed


class Adam(Transformed):
    """x ← x − η·m/(√v + eps), for running means m of the gradient and v of its square (Kingma and Ba, 2015).

    `b1` and `b2` are the means' rates of decay. `step_size` is a number or a schedule. With `batch_size` the gradients
    are from mini-batches, as in `SGD`.

    >>> import regjax as rj
    >>> round(float(rj.minimize(lambda w: 1000 * (w - 3) ** 2, 0.0, rj.solvers.Adam(0.1), steps=1).x), 9)
    0.1
    """

    b1: Any
    b2: Any
    eps: Any

    def __init__(
        self,
        step_size: Any = 1e-3,
        b1: ScalarLike = 0.9,
        b2: ScalarLike = 0.999,
        eps: ScalarLike = 1e-8,
        *,
        batch_size: int | None = None,
        key: Any = 0,
        replace: bool = True,
    ) -> None:
        super().__init__(step_size, batch_size, key, replace)
        self.b1, self.b2, self.eps = fraction("b1", b1), fraction("b2", b2), not_negative("eps", eps)

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return optax.adam(step_size, self.b1, self.b2, self.eps)


class AdamW(Adam):
    """Adam, and then x ← x − η·weight_decay·x (Loshchilov and Hutter, 2019). The other keywords are Adam's.

    The decay is no part of the objective, so the run settles away from the objective's minimum. It leaves a problem's
    intercept alone. For a function it reaches every parameter: `Optax(optax.adamw(..., mask=...))` spares some.

    >>> import regjax as rj
    >>> float(rj.minimize(lambda w: 0 * w, 8.0, rj.solvers.AdamW(0.5, weight_decay=1.0), steps=3).x)
    1.0
    """

    weight_decay: Any

    def __init__(self, step_size: Any = 1e-3, weight_decay: ScalarLike = 1e-4, **adam: Any) -> None:
        super().__init__(step_size, **adam)
        self.weight_decay = not_negative("weight_decay", weight_decay)

    def transformation(self, step_size: Any) -> optax.GradientTransformation:
        return optax.adamw(step_size, self.b1, self.b2, self.eps, weight_decay=self.weight_decay)

    def parameters(self, problem: Any, x: PyTree) -> PyTree:
        # Optax reads the parameters only to decay them, and its masks cannot split one array.
        return x.at[0].set(0) if isinstance(problem, Problem) else x
