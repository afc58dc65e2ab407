"""Estimators for scikit-learn's pipelines and searches."""

from regjax.sklearn.classification import Classifier, ClassifierCV
from regjax.sklearn.regression import Regressor, RegressorCV

__all__ = ["Classifier", "ClassifierCV", "Regressor", "RegressorCV"]
