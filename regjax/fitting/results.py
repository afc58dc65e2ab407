"""What a fit and a path return."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, ScalarLike

from regjax.arguments import frozen, is_traced
from regjax.fitting.criteria import Criterion, criterion, least
from regjax.fitting.freedom import Freedom
from regjax.fitting.hosts import to_host
from regjax.fitting.model import Schema
from regjax.fitting.placement import at_any_scale
from regjax.fitting.predictor import linear_predictor
from regjax.fitting.scores import Scorer, read_score
from regjax.fitting.summary import fit_frame, fit_summary, path_frame
from regjax.fitting.target import read_target, read_weights
from regjax.losses import Loss

if TYPE_CHECKING:
    import pandas as pd


class Estimates(NamedTuple):
    """The arrays of a result. A path's have one more axis in front."""

    coef: Float[Array, "..."]
    intercept: Float[Array, "..."]
    lam: Float[Array, "..."]
    objective: Float[Array, "..."]
    converged: Bool[Array, "..."]
    gap: Float[Array, "..."]
    steps: Int[Array, "..."]
    df: Float[Array, "..."]
    """NaN until a result's `df` is read, unless it came at no cost."""
    deviance: Float[Array, "..."]
    null_deviance: Float[Array, "..."]
    total_weight: Float[Array, "..."]
    has_intercept: Bool[Array, "..."]


_NO_DF = (
    "df, and the criteria that need it, are not known for this result. Apart from the lasso's and the squared "
    "ridge's, they are computed from the training rows, which a result leaves behind when it passes into or out of "
    "jit, vmap or a tree map. Read df before that, or return it from the transformed function"
)


def _estimate(name: str, meaning: str) -> Any:
    return property(lambda result: getattr(result.estimates, name), doc=meaning)


def _criterion(name: Criterion, meaning: str) -> Any:
    return property(lambda result: result.criterion(name), doc=meaning)


class _Result(eqx.Module):
    __slots__ = ("_freedom",)  # out of __dict__, whose size is part of the structure that equinox gives a pytree

    estimates: Estimates
    loss: Loss
    schema: Schema = eqx.field(static=True)

    coef = _estimate("coef", "The coefficients, in the user's units.")
    intercept = _estimate("intercept", "The intercept. It is 0 if none was fitted, unless Cox's hazards need a shift.")
    objective = _estimate("objective", "The weighted mean loss plus the penalty.")
    converged = _estimate("converged", "Whether the optimality conditions hold to `tol`.")
    gap = _estimate("gap", "The duality gap: `objective` is at most this far above its minimum.")
    steps = _estimate("steps", "How many steps the solver took.")
    deviance = _estimate("deviance", "The weighted mean deviance on the training rows.")
    null_deviance = _estimate("null_deviance", "The deviance of the model with only the intercept and the offset.")
    aic = _criterion("aic", "Akaike's information criterion.")
    bic = _criterion("bic", "The Bayesian information criterion.")
    ebic = _criterion("ebic", "The extended BIC of Chen and Chen, for many columns, with gamma = 1.")
    gcv = _criterion("gcv", "Generalised cross-validation: an estimate of the mean deviance on new rows.")

    @classmethod
    def _of(cls, estimates: Estimates, loss: Loss, schema: Schema, freedom: Freedom | None = None) -> Self:
        """The constructor without equinox's checks, which take as long as a small fit's solver."""
        result = object.__new__(cls)
        vars(result).update(estimates=estimates, loss=loss, schema=schema)
        return cls.holding(result, freedom)

    def holding(self, freedom: Freedom | None) -> Self:
        """This result, able to compute `df` on first use.

        What that needs is no field: as a leaf, X would be copied to each lane of a `vmap`, and as static data it would
        stay in `jit`'s cache and be handed to other results.
        """
        object.__setattr__(self, "_freedom", freedom)
        return self

    def _settled(self) -> Self:
        """The result with its degrees of freedom among its estimates, if they can be had. It then lets go of X."""
        if (freedom := getattr(self, "_freedom", None)) is None:
            return self
        estimates = self.estimates._replace(df=freedom.compute())
        if is_traced(estimates):
            return type(self)(estimates, self.loss, self.schema)
        object.__setattr__(self, "estimates", estimates)
        return self.holding(None)

    def _settled_if_possible(self) -> Self:
        with contextlib.suppress(ValueError):  # too large to compute, which reading df will say
            return self._settled()
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the degrees of freedom, and never the rows that they come from."""
        self._settled_if_possible()
        return self.__dict__

    @property
    def df(self) -> Float[Array, "..."]:
        """The effective number of parameters, not counting the intercept: the trace of the hat matrix."""
        df, objective = self._settled().estimates.df, self.objective
        if is_traced(df, objective):
            return eqx.error_if(df, jnp.isnan(df) & jnp.isfinite(objective), _NO_DF)
        if np.any(np.isnan(np.asarray(df)) & np.isfinite(np.asarray(objective))):
            raise ValueError(_NO_DF)
        return df

    @property
    def deviance_explained(self) -> Float[Array, "..."]:
        """The share of the null deviance that the fit removes, which is R² for the squared loss. 0 if there is none."""
        null = self.null_deviance
        return jnp.where(null > 0, 1 - self.deviance / jnp.where(null > 0, null, 1), 0)

    def criterion(self, name: Criterion, gamma: ScalarLike = 1.0) -> Float[Array, "..."]:
        """The "aic", "bic", "ebic" or "gcv". A weight counts as that many rows, and `gamma` is EBIC's."""
        return criterion(self, name, gamma)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The columns' names, if X was a frame."""
        return self.schema.columns.names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """A classifier's labels, in the order of its outputs. With a single output, probabilities are of the second."""
        return (self.output_names or self.schema.classes or (0, 1)) if self.loss.classifies else None

    @property
    def output_names(self) -> tuple[Any, ...] | None:
        """With several outputs, their classes, or their columns' names or numbers in y."""
        return (self.schema.classes or tuple(range(*self._outputs))) if self._outputs else None

    @property
    def _outputs(self) -> tuple[int, ...]:
        return self.coef.shape[self.objective.ndim + 1 :]

    @property
    def nonzero(self) -> Int[Array, "..."]:
        """How many columns are kept."""
        kept = (self.coef if is_traced(self.coef) else np.asarray(self.coef)) != 0  # XLA would widen the mask to sum it
        return jnp.asarray(kept.reshape(*kept.shape[: self.objective.ndim + 1], -1).any(axis=-1).sum(axis=-1))

    @at_any_scale
    def predict(self, X: Any, offset: ArrayLike | None = None, kind: Literal["mean", "link", "class"] = "mean") -> Any:
        """The mean response, the linear predictor ("link") or the likeliest label. A path has a row per strength."""
        if kind not in ("mean", "link", "class"):
            raise ValueError(f'kind must be "mean", "link" or "class", but is {kind!r}')
        if kind == "class" and not self.loss.classifies:
            raise ValueError(f'kind="class" needs a loss that classifies, and {type(self.loss).__name__} does not')
        if offset is None and self.schema.has_offset:
            raise ValueError("offset is missing: this model was fitted with one. Pass offset=0 to predict without it")
        eta = linear_predictor(X, self.schema.columns, self.coef, self.intercept, offset, self.objective.ndim)
        if kind == "class":
            codes = eta.argmax(axis=-1) if self._outputs else (eta > 0).astype(int)
            labels = np.asarray(self.classes)
            if is_traced(codes) and labels.dtype.kind not in "biuf":
                raise ValueError('kind="class" under jit or vmap needs labels that are numbers. Use kind="mean"')
            return jnp.asarray(labels)[codes] if is_traced(codes) else labels[to_host(codes)]
        return eta if kind == "link" else self.loss.mean(eta)

    @at_any_scale
    def score(
        self,
        X: Any,
        y: Any,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        score: str | Scorer = "deviance",
    ) -> Float[Array, "..."]:
        """The mean deviance on these rows (the MSE for the squared loss), or another score of `cross_validate`."""
        eta, lead = self.predict(X, offset, "link"), self.objective.shape
        n = eta.shape[len(lead)]
        if n == 0:
            raise ValueError("X has no rows")
        y, weights = read_target(y, n, self.loss, self.schema.classes)[0], read_weights(weights, n)
        if self.loss.outputs(y) != self._outputs:
            raise ValueError(f"y must have shape {(n, *self._outputs)}, as the predictions do, but has shape {y.shape}")
        weights = np.ones(n) if weights is None else weights
        etas = eta.reshape(-1, *eta.shape[len(lead) :])
        return read_score(score, self.loss).of(self.loss, y, etas, weights / weights.sum()).reshape(lead)


class Fit(_Result):
    """A model at one strength."""

    lam = _estimate("lam", "The strength.")

    def summary(self, most: int | None = 50) -> str:
        """The strength, the quality of the fit and the first `most` kept coefficients by name, as text."""
        return fit_summary(self._settled_if_possible(), most)

    def to_frame(self) -> "pd.DataFrame":
        """The intercept and every coefficient, indexed by name."""
        return fit_frame(self)

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.lam, jax.Array | np.ndarray) or self.lam.ndim:
            return f"Fit({type(self.loss).__name__}, coef of shape {jnp.shape(self.coef)})"
        return (
            f"Fit({type(self.loss).__name__}, lam={self.lam:.4g}, {self.nonzero} of {len(self.coef)} columns kept, "
            f"objective={self.objective:.6g}, gap={self.gap:.1e}, converged={self.converged})"
        )


class Path(_Result):
    """A model at each strength of a grid. `path[i]` is a `Fit`, and a slice is a `Path`."""

    lams = _estimate("lam", "The strengths, in the order given.")

    def to_frame(self, kind: Literal["coef", "statistics"] = "coef") -> "pd.DataFrame":
        """A row per strength: the intercept and the coefficients, or the size, deviance and certificate of each fit."""
        return path_frame(self._settled_if_possible() if kind == "statistics" else self, kind)

    def best(self, criterion: Criterion = "bic", gamma: ScalarLike = 1.0) -> Fit:
        """The fit with the least "aic", "bic", "ebic" or "gcv". `gamma` is EBIC's."""
        settled = self._settled()
        return settled[least(frozen(settled.criterion(criterion, gamma)), frozen(self.lams), criterion)]

    def __len__(self) -> int:
        return self.lams.shape[-1]

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer) and not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a path of {len(self)} strengths")
        index = np.arange(len(self))[index] if isinstance(index, slice | list | np.ndarray) else index
        freedom = getattr(self, "_freedom", None)
        part = (Path if np.ndim(index) else Fit)(_take(self.estimates, index), self.loss, self.schema)
        return part.holding(freedom and freedom.take(index))

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.lams, jax.Array | np.ndarray) or self.lams.ndim != 1:
            return f"Path({type(self.loss).__name__}, coef of shape {jnp.shape(self.coef)})"
        lams, kept, failed = np.asarray(self.lams), np.asarray(self.nonzero), np.sum(~np.asarray(self.converged))
        return (
            f"Path({type(self.loss).__name__}, {len(lams)} strengths from {lams[0]:.4g} to {lams[-1]:.4g}, "
            f"{kept.min()} to {kept.max()} of {self.coef.shape[1]} columns kept, "
            f"{f'{failed} not' if failed else 'all'} converged)"
        )


@jax.jit
def _take(estimates: Estimates, index: ArrayLike) -> Estimates:
    return jax.tree.map(lambda leaf: jnp.take(leaf, index, axis=estimates.lam.ndim - 1), estimates)
