"""A strength for each column, tuned by gradient, beats the best single strength on rows that neither has seen.

A grid over p strengths is out of reach, but the gradient of the held-out error in all of them costs about one more fit.
So many strengths can fit the folds themselves, and a second level of folds says when to stop.
"""

import numpy as np
from report import Report, panels

import regjax as rj

report = Report(__doc__)
rng = np.random.default_rng(0)
n, p, signals, noise = 150, 100, 6, 1.5
truth = np.zeros(p)
truth[:signals] = rng.choice([-1, 1], signals) * np.linspace(0.6, 1.4, signals)
X, X_test = rng.normal(size=(n, p)), rng.normal(size=(20_000, p))
y, y_test = (rows @ truth + noise * rng.normal(size=len(rows)) for rows in (X, X_test))

ridge = rj.penalties.Ridge()
grid = rj.cross_validate(X, y, penalty=ridge)
tuned = rj.tune(X, y, by="column", penalty=ridge)

# Every choice is made. From here on the test rows only measure.
report.claim(f"Ridge on {n} rows and {p} columns, of which {signals} matter")
grid_errors, tuned_errors = (np.asarray(fit.predict(X_test) - y_test) ** 2 for fit in (grid.best("min"), tuned.fit))
along_grid = np.asarray(grid.path.score(X_test, y_test))
gain = grid_errors - tuned_errors
report.below("the tuned test error is under the grid's", grid_errors.mean(), tuned_errors.mean())
report.above("by this many standard errors", 3, gain.mean() / gain.std() * np.sqrt(len(gain)))
report.below("and under that of the grid's best strength in hindsight", along_grid.min(), tuned_errors.mean())
report.above("but not under the noise's variance", noise**2, tuned_errors.mean())
report.below(
    "the median strength on a signal is under that on noise",
    np.median(tuned.strengths[signals:]),
    np.median(tuned.strengths[:signals]),
)
report.below("the score that was descended is optimistic", tuned_errors.mean(), tuned.history.score[tuned.step])

figure, (errors, strengths) = panels(2)
refits = (rj.fit(X, y, 1.0, penalty=rj.penalties.Ridge(factors=own)) for own in tuned.history.strengths)
errors.plot(tuned.history.score, label="descended folds")
errors.plot(tuned.history.nested, label="nested folds")
errors.plot([fit.score(X_test, y_test) for fit in refits], label="test rows")
errors.axhline(along_grid.min(), color="0.4", ls="--", lw=1.2, label="best single strength")
errors.set(title="Descent, stopped by nested folds", xlabel="step", ylabel="mean squared error")
errors.legend(loc="lower left")
strengths.semilogy(tuned.history.strengths[:, signals:], color="0.7", lw=0.7)[0].set_label("noise columns")
strengths.semilogy(tuned.history.strengths[:, :signals], color="C3", lw=1.5)[0].set_label("signal columns")
strengths.set(title="Each column's strength", xlabel="step", ylabel="strength λ")
strengths.legend(loc="lower left")
for ax in (errors, strengths):
    ax.axvline(tuned.step, color="k", ls=":", lw=1.2)
    ax.locator_params("x", integer=True)

report.finish(tuning=figure)
