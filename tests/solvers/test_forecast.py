import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from regjax.solvers.forecast import Forecast


def parabola(lam):
    return jnp.array([1 - 2 * lam + 3 * lam**2, lam**2])


def foreseen(lams):
    forecast = Forecast.blank(jnp.zeros(2))
    for solved, lam in zip([lams[0], *lams], lams, strict=False):
        forecast, change = forecast.onward(parabola(solved), -parabola(solved), jnp.asarray(lam))
    return np.array(change)


def test_three_solutions_on_a_parabola_foretell_the_fourth():
    change = parabola(0.3) - parabola(0.5)
    assert_allclose(foreseen([1.0, 0.6, 0.5, 0.3]), [change, -change])


def test_two_solutions_give_a_line_and_one_gives_nothing():
    assert_allclose(foreseen([1.0, 0.6, 0.4])[0], (parabola(0.6) - parabola(1.0)) / 2)
    assert not foreseen([1.0, 0.6]).any()


def test_a_repeated_strength_foretells_nothing():
    assert not foreseen([1.0, 0.6, 0.6]).any() and not foreseen([1.0, 0.6, 0.6, 0.5]).any()
