"""The routes for an accelerator and for several devices, which are ordinary JAX and so run on a CPU."""

import functools

import jax
import numpy as np
import pytest

import regjax as rj
from regjax import devices, precision
from regjax.selection import refits
from tests.oracles import HALF_DEVIANCE, LOSSES, Reference, sample
from tests.test_environments import run

LAMS, LABELS = np.array([0.1, 0.3, 0.03]), np.arange(60) % 3


@pytest.fixture
def batches(monkeypatch):
    """Pretends that the CPU is an accelerator, and lists the size of each batch and how many lanes it may take."""
    calls = []

    def recorded(function, options, shared, items, width, mesh):
        calls.append((len(jax.tree.leaves(items)[0]), width))
        return devices.mapped(function, options, shared, items, width, mesh)

    monkeypatch.setattr(precision, "accelerated", lambda: True)
    monkeypatch.setattr(refits, "mapped", recorded)
    return calls


@pytest.fixture
def copied_to_host(monkeypatch):
    """The shapes of the JAX arrays that NumPy is asked to read."""
    shapes = []
    for name in ("array", "asarray", "isfinite"):

        def watched(original, values, *rest, **keywords):
            shapes.extend([values.shape] if isinstance(values, jax.Array) else [])
            return original(values, *rest, **keywords)

        monkeypatch.setattr(np, name, functools.partial(watched, getattr(np, name)))
    return shapes


@pytest.mark.parametrize(("family", "lanes"), [("squared", 4), ("logistic", 3)])
def test_an_accelerator_takes_all_the_folds_in_one_call(batches, family, lanes):
    (X, y), loss = sample(family), LOSSES[family]
    cv = rj.cross_validate(jax.device_put(X), y, LAMS, LABELS, loss=loss, tol=1e-9)
    assert len(batches) == 1 and batches[0][1] >= batches[0][0] == lanes
    for k, i in np.ndindex(3, len(LAMS)):
        coef, intercept = Reference(X[k != LABELS], y[k != LABELS], loss=loss).minimiser(LAMS[i])
        losses = HALF_DEVIANCE[family.title()](y, X @ coef + intercept)
        assert cv.scores[k, i] == pytest.approx(2 * losses[k == LABELS].mean(), rel=1e-6)
    for fit, lam in zip(cv.path, LAMS, strict=True):
        assert Reference(X, y, loss=loss).violation(fit.coef, fit.intercept, lam) < 1e-8


def test_x_on_a_device_stays_there(batches, request):
    X, y = sample()
    X = jax.device_put(X)
    rj.cross_validate(X, y, LAMS, LABELS, tol=1e-9).path.predict(X)  # JAX itself needs the real NumPy to compile
    shapes = request.getfixturevalue("copied_to_host")
    rj.cross_validate(X, y, LAMS, LABELS, tol=1e-9).path.predict(X)
    assert shapes and not {(60, 4), (4, 60), (20, 4), (40, 4)} & set(shapes)


def test_batched_half_samples_keep_the_first_variables_to_enter(batches):
    # Independent columns enter in the order of their coefficients.
    X = np.random.default_rng(0).normal(size=(400, 6))
    stable = rj.stability_selection(X, X @ [0, 2.0, 0, 9.0, 0.3, -5.0], q=2, resamples=6)
    assert len(batches) == 1 and batches[0][1] >= batches[0][0] == 6
    np.testing.assert_array_equal(stable.frequency, [0, 0, 0, 1, 0, 1])


@pytest.mark.parametrize("width", [1, 2, 3, 9])
def test_lanes_of_any_width_keep_the_items_in_order(width):
    np.testing.assert_array_equal(devices.in_lanes(lambda item: item * item, np.arange(5), width), [0, 1, 4, 9, 16])


def test_sweeps_folds_and_half_samples_are_shared_among_the_devices():
    script = """
        import jax, numpy as np, regjax as rj
        from regjax import devices
        from tests.oracles import Reference, sample
        device = lambda: jax.lax.axis_index(jax.sharding.get_abstract_mesh().manual_axes)
        table = rj.sweep(lambda a, b: (a * b, device()), a=range(7), b=[1, 2])
        print((table.results[0] == np.outer(range(7), [1, 2])).all(), len(np.unique(table.results[1])))

        def watched(*arguments, original=devices._mapped):
            results = original(*arguments)
            print(len({shard.index for shard in jax.tree.leaves(results)[0].addressable_shards}))
            return results

        devices._mapped = watched
        (X, y), labels = sample(), np.arange(60) % 4
        cv = rj.cross_validate(X, y, [0.1], labels)
        for k in range(4):
            coef, intercept = Reference(X[labels != k], y[labels != k]).minimiser(0.1)
            np.testing.assert_allclose(cv.scores[k], np.mean((X @ coef + intercept - y)[labels == k] ** 2), rtol=1e-6)
        print(*rj.stability_selection(X, X[:, 2], q=1, resamples=4).frequency)
    """
    assert run(script, JAX_NUM_CPU_DEVICES="3") == ["True", "3", "3", "3", "0.0", "0.0", "1.0", "0.0"]
