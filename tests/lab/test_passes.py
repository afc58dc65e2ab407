import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import regjax as rj

X = np.random.default_rng(0).normal(size=(8, 2))
PROBLEM = rj.problem(X, X[:, 0], 0.1)


class Busy(rj.Solver):
    """Stays where it is, and makes one pass to start and then those of `work` in each step."""

    work: object

    def init(self, problem, x):
        return jnp.zeros((), int), problem.value(x)

    def step(self, problem, x, state):
        return x, (state[0] + 1, self.work(problem, x, state[0]))


def searching(problem, x, k):
    """k rounds of one pass, and k + 1 tests of one."""
    return lax.while_loop(lambda s: s[0] + 0 * problem(x) < k, lambda s: (s[0] + 1, problem(x)), (0, 0.0))[1]


@pytest.mark.parametrize("options", [{}, {"iterates": False}])
@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (lambda problem, x, k: jax.grad(problem.smooth)(x)[0], [1, 1, 1]),
        (lambda problem, x, k: jax.grad(problem.rows)(x, jnp.arange(2))[0], [0.25, 0.25, 0.25]),
        (lambda problem, x, k: lax.fori_loop(0, 5, lambda _, total: total + problem(x), 0.0), [5, 5, 5]),
        (lambda problem, x, k: lax.cond(k == 1, lambda: problem(x), lambda: 0.0), [0, 1, 0]),
        (searching, [1, 3, 5]),
    ],
    ids=["gradient", "batch", "loop", "branch", "search"],
)
def test_a_researchers_solver_has_its_passes_counted(work, expected, options):
    assert rj.minimize(PROBLEM, None, Busy(work), 3, **options).passes.tolist() == np.cumsum([1, *expected]).tolist()


def test_a_line_search_counts_as_many_passes_as_the_cost_is_evaluated():
    calls = []

    def cost(w):
        jax.debug.callback(lambda: calls.append(1))
        return jnp.sum(jnp.cosh(w * jnp.array([1.0, 5.0])))

    def counts(steps):
        calls.clear()
        run = rj.minimize(cost, jnp.ones(2), rj.solvers.GradientDescent(), steps)
        jax.effects_barrier()
        return len(calls), run.passes

    (few, _), (many, passes) = counts(3), counts(30)
    # Each step is also evaluated once for the record, and a run looks one step beyond its last.
    assert many - few - 27 == counts(31)[1][-1] - passes[4] > 27
