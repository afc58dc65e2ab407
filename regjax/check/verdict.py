"""What the result of every check has."""

import equinox as eqx


class Verdict(eqx.Module):
    """True if the check passed, so `assert rj.check.gradient(...)` works and a failure prints its reason."""

    ok: bool
    message: str = eqx.field(static=True)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{'ok' if self.ok else 'FAILED'}: {self.message}"
