"""Races each model's path of 100 strengths against the fastest library that has it, on a tall and a wide problem.

benchmark_race.py says how the libraries are held to equal accuracy. The last two columns compare regjax with that peer
at tight tolerances: the largest difference of coefficients, relative to the largest coefficient, and the most by which
regjax's objective exceeds the peer's, relative to the null model's. MCP and SCAD have many stationary points on wide
data, so there the two may rightly differ.
"""

import argparse

import numpy as np
from benchmark_jobs import simulated
from benchmark_race import Race, add_peers, commands, milliseconds, print_header, print_mean, print_row

# The loss, the penalty, and the peers that have both, likeliest winner first.
MODELS = {
    "gamma": ("gamma", "lasso", "glum sklearn glmnet skglm"),
    "tweedie": ("tweedie", "lasso", "glum sklearn"),
    "huber": ("huber", "lasso", "skglm"),
    "multinomial": ("multinomial", "lasso", "glmnet sklearn"),
    "targets": ("mgaussian", "rows", "glmnet sklearn"),
    "cox": ("cox", "lasso", "glmnet skglm"),
    "group": ("gaussian", "group", "adelie skglm"),
    "sparse-group": ("gaussian", "sparse-group", "skglm"),
    "mcp": ("gaussian", "mcp", "skglm"),
    "scad": ("gaussian", "scad", "skglm"),
    "slope": ("gaussian", "slope", "skglm"),
    "tikhonov": ("gaussian", "tikhonov", "glum"),
    "sparse-squared": ("gaussian", "lasso", "glmnet sklearn skglm"),
    "sparse-logistic": ("binomial", "lasso", "glmnet sklearn skglm"),
}
# Rows, columns, density, and the smallest strength over the largest.
DENSE = {"tall": (5_000, 100, 1, 1e-3), "wide": (200, 2_000, 1, 0.05)}
SPARSE = {"tall": (50_000, 1_000, 0.01, 1e-2), "wide": (2_000, 20_000, 0.005, 0.05)}
JOBS = [f"{model}-{shape}" for model in MODELS for shape in DENSE]


def agreement(race: Race, peer: str) -> list[str]:
    ours, theirs = race.tight("regjax"), race.tight(peer)
    if ours is None or theirs is None:
        return ["over the limit", ""]
    values = [race.job.objective(race.lams, fits) for fits in (ours, theirs)]
    difference = np.abs(ours - theirs)[:, 1:].max() / np.abs(theirs[:, 1:]).max()
    return [f"{difference:.0e}", f"{(values[0] - values[1]).max() / values[1][0]:.0e}"]


def run(name: str, at_hand: dict[str, tuple], limit: float) -> float:
    """Prints one row of the table, and returns the fastest accurate peer's time over regjax's."""
    model, shape = name.rsplit("-", 1)
    loss, penalty, peers = MODELS[model]
    n, p, density, ratio = (SPARSE if model in ("sparse-squared", "sparse-logistic") else DENSE)[shape]
    job = simulated(n, p, loss, 0.5, 20 if density == 1 else 200, penalty, density)
    libraries = {library: at_hand[library] for library in ["regjax", *peers.split()] if library in at_hand}
    race = Race(job, job.grid(ratio), libraries, limit)

    ours = race.timed("regjax") if "regjax" in libraries else None
    fastest, best = "", np.inf
    for peer in [library for library in libraries if library != "regjax"]:
        if (seconds := race.timed(peer, to_beat=best).best) < best:
            fastest, best = peer, seconds
    ratio = best / ours.best if ours else np.inf
    print_row(
        f"{name} {n:,}×{job.X.shape[1]:,}",
        *([f"{ours.first:.1f}", milliseconds(ours.best)] if ours else ["", ""]),
        *([fastest, milliseconds(best)] if set(libraries) - {"regjax"} else ["", ""]),
        *([f"{ratio:.1f}", *agreement(race, fastest)] if ours and fastest else ["", "", ""]),
    )
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"such as cox-wide, or tall, or wide, or one of {', '.join(MODELS)}")
    parser.add_argument("--skglm", metavar="PYTHON", help="a Python that has skglm")
    parser.add_argument("--glum", metavar="PYTHON", help="a Python that has glum")
    parser.add_argument("--only", metavar="LIBRARIES", help="such as regjax, or regjax,glmnet")
    add_peers(parser)
    options = parser.parse_args()
    if unknown := set(options.jobs) - {*JOBS, *MODELS, *DENSE}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    chosen = [name for name in JOBS if not options.jobs or {name, *name.rsplit("-", 1)} & set(options.jobs)]
    at_hand = {k: v for k, v in commands(options).items() if not options.only or k in options.only.split(",")}
    print_header(
        "job", "regjax's first call, s", "regjax, ms", "fastest peer", "its ms", "ratio", "coefficients", "objective"
    )
    print_mean([run(name, at_hand, options.limit) for name in chosen])
