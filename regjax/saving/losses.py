"""A loss as JSON. A built-in one is its name and parameters. Any other is code, which a file never holds."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from regjax import losses
from regjax.losses import Loss
from regjax.saving.fields import field, read_numbers, write_numbers

# The only classes that a file can choose among, each with the types of its parameters.
BUILT_IN: dict[str, tuple[type[Loss], dict[str, type]]] = {
    "squared": (losses.Squared, {}),
    "logistic": (losses.Logistic, {}),
    "poisson": (losses.Poisson, {}),
    "gamma": (losses.Gamma, {}),
    "tweedie": (losses.Tweedie, {"power": float}),
    "huber": (losses.Huber, {"delta": float}),
    "multinomial": (losses.Multinomial, {}),  # the model's own classes are saved, which makes the loss's needless
    "cox": (losses.Cox, {"ties": str}),
}
TRAITS = ("classifies", "quadratic", "shift_invariant")
"""What a result asks of its loss, apart from its value and its mean."""
PROBES = np.array([-30, -5, -1, -0.25, 0, 0.125, 0.5, 2, 7, 30])
"""The linear predictors at which the mean of a user's loss is recorded, to recognise it later."""


class Unsaved(Loss):
    """Stands in for a user's loss that `load` was not given, and refuses whatever would need its code."""

    record: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def recorded(self, key: str) -> Any:
        return dict(self.record)[key]

    def _missing(self, need: str) -> ValueError:
        return ValueError(
            f"{need} needs the model's own loss, {self.recorded('class')}, whose code a file cannot hold. "
            'Pass it as rj.load(file, loss=...). Without it, predict(kind="link") gives the linear predictor'
        )

    @property
    def classifies(self) -> bool:  # type: ignore[override]
        return self.recorded("classifies")

    @property
    def quadratic(self) -> bool:  # type: ignore[override]
        return self.recorded("quadratic")

    @property
    def shift_invariant(self) -> bool:  # type: ignore[override]
        return self.recorded("shift_invariant")

    def outputs(self, y: Array) -> tuple[int, ...]:
        raise self._missing("a score")

    def value(self, y: Array, eta: Array) -> Array:
        raise self._missing("a score")

    def mean(self, eta: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if not self.recorded("identity"):
            raise self._missing("the mean response")
        return eta


def write_loss(loss: Loss, outputs: tuple[int, ...]) -> dict[str, Any]:
    for name, (kind, parameters) in BUILT_IN.items():
        if type(loss) is kind:  # a subclass may have changed anything
            values = {key: getattr(loss, key) for key in parameters}
            return {"name": name} | {
                key: write_numbers(value) if parameters[key] is float else value for key, value in values.items()
            }
    if isinstance(loss, Unsaved):
        return dict(loss.record) | {"means": list(loss.recorded("means"))}
    probes = _probes(outputs)
    means = loss.mean(probes)
    return {
        "name": "own",
        "class": type(loss).__name__,
        **{trait: bool(getattr(loss, trait)) for trait in TRAITS},
        "identity": means is probes,
        "means": write_numbers(np.ravel(means)),
    }


def read_loss(record: Any) -> Loss:
    name = field(record, "name", str)
    if name == "own":
        kinds = {"name": str, "class": str} | dict.fromkeys((*TRAITS, "identity"), bool)
        read_numbers(record, "means", (len(field(record, "means", list)),))
        facts = [(key, field(record, key, kind)) for key, kind in kinds.items()]
        return Unsaved((*facts, ("means", tuple(record["means"]))))
    if name not in BUILT_IN:
        raise ValueError(f"its loss {name!r} is not one that this release knows. A newer regjax may read it")
    kind, parameters = BUILT_IN[name]
    return kind(
        **{
            key: float(read_numbers(record, key)) if of is float else field(record, key, of)
            for key, of in parameters.items()
        }
    )


def check_same(given: Any, saved: Loss, outputs: tuple[int, ...]) -> None:
    """Refuses a loss under which the model would not predict what it did."""
    if not isinstance(given, Loss):
        raise ValueError(f"loss must be an instance of rj.Loss, but is {given!r}")
    ours, theirs = write_loss(given, outputs), write_loss(saved, outputs)
    if theirs["name"] != "own":
        if ours != theirs:
            raise ValueError(f"loss is {given!r}, but the model was fitted with {saved!r}. Leave loss out")
        return
    if type(given).__name__ != theirs["class"] or given.classifies != saved.classifies:
        raise ValueError(f"loss is a {type(given).__name__}, but the model was fitted with a {theirs['class']}")
    means, recorded = np.ravel(given.mean(_probes(outputs))), np.array(theirs["means"], float)
    # Wide enough for another machine's exp, and for 32-bit mode.
    if means.shape != recorded.shape or not np.allclose(means, recorded, 1e-5, 1e-12, equal_nan=True):
        raise ValueError("loss has another mean function than the one that the model was fitted with")


def _probes(outputs: tuple[int, ...]) -> Any:
    return jnp.asarray(PROBES[:, None] / np.arange(1, outputs[0] + 1) if outputs else PROBES)
