"""docs/combinations.md says which calls are refused. Other tests check the answers of those that are not."""

from pathlib import Path

import pytest

import regjax as rj
from regjax.fitting.model import read_task
from regjax.selection.row_deletion import has_formula
from tests.catalogue import GROUPS, LOSSES, PENALTIES, Case

# Each call, and a penalty that it takes.
CALLS = {
    "bounds": (lambda X, y, **model: rj.path(X, y, bounds=(0, 1), **model), "Lasso"),
    "leave one out": (rj.leave_one_out, "Lasso"),
    "tune by": (lambda X, y, **model: rj.tune(X, y, by=GROUPS, **model), "Lasso"),
    "relaxed": (rj.relaxed_lasso, "Lasso"),
    "adaptive": (lambda X, y, **model: rj.adaptive_lasso(X, y, pilot_lam=0.1, **model), "Lasso"),
    "stability": (lambda X, y, **model: rj.stability_selection(X, y, q=1, **model), "Lasso"),
    "budget": (lambda X, y, **model: rj.fit_within(X, y, 1, **model), "Lasso"),
    "knots": (rj.lasso_knots, "Lasso"),
    "posterior": (lambda X, y, **model: rj.bayes.posterior(X, y, 0.1, noise=1, **model), "Ridge"),
    "evidence": (lambda X, y, **model: rj.bayes.evidence(X, y, noise=1, **model), "Ridge"),
    "to prior": (lambda X, y, **model: rj.bayes.to_prior(X, y, 0.1, noise=1, **model), "Ridge"),
}


class Accepted(Exception):
    """The call has passed its checks, and is about to compile."""


def documented():
    lines = (Path(__file__).parents[1] / "docs/combinations.md").read_text().splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: row[1:] for row in rows if len(row) == 1 + len(CALLS) and row[0] != "---"}


def test_the_tables_list_every_loss_and_penalty():
    table = documented()
    assert table.pop("loss") == table.pop("penalty") == list(CALLS)
    assert table.keys() == LOSSES.keys() | PENALTIES.keys()


@pytest.mark.parametrize("name", [*LOSSES, *PENALTIES])
def test_calls_are_accepted_or_refused_by_name_as_the_tables_say(name, monkeypatch):
    def accept(*_):
        raise Accepted

    monkeypatch.setattr("regjax.fitting.setup.column_scales", accept)
    found = []
    for title, (call, penalty) in CALLS.items():
        case = Case(name, penalty) if name in LOSSES else Case("Squared", name)
        with pytest.raises((Accepted, ValueError)) as caught:
            call(case.X, case.y, **case.plain)
        if caught.type is Accepted:
            refits = title == "leave one out" and not has_formula(read_task(case.X, case.y, case.plain).model)
            found.append("refits" if refits else "yes")
        else:
            assert type(case.plain["loss" if name in LOSSES else "penalty"]).__name__ in str(caught.value)
            found.append("no")
    assert found == documented()[name]
