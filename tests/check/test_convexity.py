import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regjax as rj

X = np.random.default_rng(0).normal(size=(5, 8))


@pytest.mark.parametrize(
    "f",
    [
        lambda w: jnp.sum((X @ w - 1) ** 2),
        lambda w: jnp.sum(jnp.logaddexp(0, 30 * X @ w) - 30 * X @ w),
        lambda w: 1e9 + jnp.sum(X @ w),
        lambda w: jnp.sum(jnp.abs(w)) + jnp.linalg.norm(w),
        lambda w: jnp.sum(jnp.exp(10 * w)),
        lambda w: -jnp.sum(jnp.log(w)),
        lambda w: jax.nn.logsumexp(100 * w),
    ],
    ids=["singular", "saturated", "linear", "kinks", "steep", "domain", "logsumexp"],
)
def test_convex_functions_pass(f):
    result = rj.check.convex(f, np.ones(8))
    assert result.ok and result.witness is None


def test_each_witness_can_be_verified_by_hand():
    def f(w):
        return jnp.sum(w**4 - 2 * w**2)

    result = rj.check.convex(f, np.ones(2))
    chord, tangent, hessian = result.chord, result.tangent, result.hessian
    assert not result.ok and result.witness is chord
    assert f((chord.a + chord.b) / 2) - (f(chord.a) + f(chord.b)) / 2 == pytest.approx(chord.violation)
    assert f(tangent.a) + jax.grad(f)(tangent.a) @ (tangent.b - tangent.a) - f(tangent.b) == pytest.approx(
        tangent.violation
    )
    unit = (hessian.b - hessian.a) / np.linalg.norm(hessian.b - hessian.a)
    assert unit @ jax.hessian(f)(hessian.a) @ unit == pytest.approx(-hessian.violation)
    assert min(chord.violation, tangent.violation, hessian.violation) > 0


@pytest.mark.parametrize("size", [50, 500])
def test_one_faint_bad_direction_among_many_is_found(size):
    weights = np.r_[-0.01, np.linspace(1, 3, size - 1)]
    result = rj.check.convex(lambda w: jnp.sum(weights * w**2), np.zeros(size))
    assert result.chord and result.hessian.violation == pytest.approx(0.02, rel=1e-3)


def test_a_concave_kink_fails_though_its_hessian_is_zero():
    result = rj.check.convex(lambda w: jnp.minimum(jnp.abs(w), 1), 0.0)
    assert result.chord and result.tangent and result.hessian is None


def test_the_radius_limits_the_claim():
    assert rj.check.convex(jnp.cos, np.pi, radius=0.5).ok
    assert not rj.check.convex(jnp.cos, np.pi, radius=3.0).ok


def test_a_function_that_is_nowhere_finite_does_not_pass():
    with pytest.raises(ValueError, match="not finite"):
        rj.check.convex(jnp.log, -100.0, radius=1.0)
