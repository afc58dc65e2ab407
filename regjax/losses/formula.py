"""A user's function of a few numbers, split into its structure and its constants.

`jit` tells functions apart by identity. So it would compile again for every new lambda, and go on using the old value
of a global that has changed. Two formulas share compiled code exactly when they do the same operations.
"""

import dataclasses
import functools
import pickle
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, Var
from jaxtyping import Array

from regjax.arguments import is_traced
from regjax.node import Node
from regjax.precision import working_dtype


@dataclasses.dataclass(frozen=True)
class Program:
    """A jaxpr whose first inputs are the constants. Only its text and `recognised` decide equality."""

    text: Any
    recognised: bool
    jaxpr: Any = dataclasses.field(compare=False)
    function: Callable[..., Any] = dataclasses.field(compare=False)
    retrace: Callable[[], "Formula"] = dataclasses.field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A jaxpr cannot be pickled, so the function is, in a way that takes lambdas too, and is traced again."""
        import cloudpickle

        return _traced_again, (cloudpickle.dumps(self.retrace), len(self.jaxpr.invars), self.recognised)

    def __deepcopy__(self, memo: Any) -> "Program":
        return self


def _traced_again(retrace: bytes, inputs: int, recognised: bool) -> Program:
    program = pickle.loads(retrace)().program
    if len(program.jaxpr.invars) != inputs:
        raise ValueError(f"{program.function!r} is no longer the function that this loss was made from")
    return dataclasses.replace(program, recognised=recognised)


class Formula(Node):
    """A scalar function, applied entry by entry."""

    constants: tuple[Any, ...]
    program: Program = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, name: str, function: Any, arguments: tuple[str, ...], recognise: Callable[[Any], bool] | None = None
    ) -> "Formula":
        """Traces the argument `name`. `recognise` sees the closed jaxpr, and its verdict is kept."""
        closed = _trace(name, function, arguments)
        constants, variables, equations = list(closed.consts), list(closed.jaxpr.constvars), []
        for equation in closed.jaxpr.eqns:
            inputs = list(equation.invars)
            for place, atom in enumerate(inputs):
                # XLA turns a constant power into products, so an exponent stays part of the structure.
                exponent = equation.primitive.name == "pow" and place == 1
                if isinstance(atom, Literal) and not exponent:
                    inputs[place] = Var(atom.aval)
                    variables.append(inputs[place])
                    constants.append(np.asarray(atom.val, atom.aval.dtype))  # type: ignore[attr-defined]
            equations.append(equation.replace(invars=inputs))
        jaxpr = closed.jaxpr.replace(constvars=[], invars=[*variables, *closed.jaxpr.invars], eqns=equations)
        # A custom derivative's rule keeps its own copy of an array that it closes over, which no text shows.
        hidden = any("custom" in each.primitive.name and each.params.get("num_consts") for each in equations)
        recognised = recognise is not None and recognise(closed)
        retrace = functools.partial(cls.of, name, function, arguments, recognise)
        program = Program(object() if hidden else str(jaxpr), recognised, jaxpr, function, retrace)
        return cls(tuple(value if is_traced(value) else np.array(value) for value in constants), program)

    def __call__(self, *arguments: Any) -> Array:
        jaxpr = self.program.jaxpr
        constants = [jnp.asarray(c, v.aval.dtype) for c, v in zip(self.constants, jaxpr.invars, strict=False)]
        entry = jnp.vectorize(lambda *entries: jax.core.eval_jaxpr(jaxpr, [], *constants, *entries)[0])
        return entry(*(jnp.asarray(argument, jaxpr.invars[-1].aval.dtype) for argument in arguments)).astype(float)


def _trace(name: str, function: Any, arguments: tuple[str, ...]) -> Any:
    wanted = f"{name} must be a function of ({', '.join(arguments)}) in jax.numpy, from one number each to one number"
    try:
        with jax.disable_jit():  # which inlines jitted functions, and so brings out their constants too
            # A new lambda each time, since JAX remembers the trace of a function that it has seen.
            closed = jax.make_jaxpr(lambda *values: function(*values))(*np.zeros(len(arguments), working_dtype()))
    except (TypeError, IndexError) as error:
        raise ValueError(f"{wanted}, but tracing it failed: {str(error).splitlines()[0]}") from error
    if [(out.shape, jnp.issubdtype(out.dtype, jnp.floating)) for out in closed.out_avals] != [((), True)]:
        raise ValueError(f"{wanted}, but returns {', '.join(out.str_short() for out in closed.out_avals) or 'nothing'}")
    return closed
