"""scikit-learn's own checks, with no expected failure.

They fit some twenty shapes of data, and compiling those for all four estimators takes minutes. The estimators share
nearly all their code, so by default each runs the checks on what is its own. `-m exhaustive` runs the rest.
"""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from regjax.sklearn import Classifier, ClassifierCV, Regressor, RegressorCV

UNFITTED = ("tag_types", "tags_renamed", "repr", "init", "mixin", "unfitted", "default", "get_params", "requires_y")
OWN = {
    Regressor: ("check_",),
    Classifier: (*UNFITTED, "one_label", "regression_target"),
    RegressorCV: (*UNFITTED, "1sample"),
    ClassifierCV: (*UNFITTED, "regression_target", "1sample", "equivalence_on_dense"),
}


def cases():
    for kind, own in OWN.items():
        for estimator, check in estimator_checks_generator(kind()):
            name = getattr(check, "func", check).__name__
            marks = () if any(word in name for word in own) else pytest.mark.exhaustive
            yield pytest.param(estimator, check, id=f"{kind.__name__}-{name}", marks=marks)


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_an_estimator_passes_the_check(estimator, check):
    check(estimator)
