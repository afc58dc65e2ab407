"""D3. Four optimisers race on one logistic regression, in raw units and in standardised ones.

The data are scikit-learn's breast cancer measurements. The raw problem's penalty is weighted so that both problems have
the same minimum, and only the coordinates differ.
"""

import numpy as np
from report import Report, magnitude, panels
from sklearn.datasets import load_breast_cancer

import regjax as rj
from regjax.penalties import Ridge
from regjax.solvers import LBFGS, Adam, GradientDescent, Momentum

report = Report(__doc__)
X, y = load_breast_cancer(return_X_y=True)
logistic, lam, budget = rj.losses.Logistic(), 0.01, 3000
least = rj.fit(X, y, lam, loss=logistic, penalty=Ridge(), tol=1e-11).objective
problems = {
    "Raw": rj.problem(X, y, lam, loss=logistic, penalty=Ridge(factors=X.var(axis=0)), standardize=False),
    "Standardised": rj.problem(X, y, lam, loss=logistic, penalty=Ridge()),
}

figure, axes = panels(2, sharey=True)
excess, passes = {}, {}
for ax, (units, problem) in zip(axes, problems.items(), strict=True):
    shape = rj.curvature(problem, np.zeros(31))
    step = shape.safe_step
    solvers = {"descent": GradientDescent(step), "momentum": Momentum(step, 0.9), "Adam": Adam(0.01), "L-BFGS": LBFGS()}
    for name, solver in solvers.items():
        run = rj.minimize(problem, None, solver, budget, iterates=False)
        gaps = np.minimum.accumulate(run.values - least)[np.asarray(run.passes) <= budget]
        excess[units, name] = gaps[-1]
        passes[units, name] = np.min(run.passes[: len(gaps)], where=gaps < 1e-6, initial=np.inf)
        ax.loglog(run.passes[1 : len(gaps)], gaps[1:].clip(1e-16), label=name)
    ax.set(title=f"{units} columns: κ = {magnitude(shape.condition)}", xlabel="passes over the data", ylim=(1e-10, 10))
axes[0].set_ylabel("least f − min f so far")
axes[0].legend()

report.claim("D3. Standardised: passes to come within 10⁻⁶")
report.below("descent gets there", budget, passes["Standardised", "descent"])
report.below("Adam gets there", budget, passes["Standardised", "Adam"])
report.below("momentum beats descent", passes["Standardised", "descent"], passes["Standardised", "momentum"])
report.below("L-BFGS beats momentum", passes["Standardised", "momentum"], passes["Standardised", "L-BFGS"])
report.claim(f"D3. Raw: the excess after {budget} passes")
report.above("descent is still far away", 1e-2, excess["Raw", "descent"])
report.below("momentum does better", excess["Raw", "descent"], excess["Raw", "momentum"])
report.below("Adam, which rescales each coordinate, better again", excess["Raw", "momentum"], excess["Raw", "Adam"])
report.above("even L-BFGS needs more passes than it did", passes["Standardised", "L-BFGS"], passes["Raw", "L-BFGS"])

report.finish(race=figure)
