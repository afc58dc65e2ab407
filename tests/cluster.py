"""One host of a cluster on this machine, which holds only its own rows. `test_sharded.py` runs it.

python -m tests.cluster FOLDER [PORT PROCESS]
"""

import functools
import pickle
import sys
from pathlib import Path

import jax
import numpy as np

import regjax as rj
from tests.oracles import LOSSES, sample

ROWS, FOLDS, DEVICES = 148, 3, 4
LAMS = np.array([0.3, 0.2, 0.1])
LABELS = np.arange(ROWS) % FOLDS


def problem(family, columns):
    X, y = sample(family, ROWS, columns)
    return X, y, {"weights": 1.0 + np.arange(ROWS) % 4, "offset": X[:, 4] / 9, "loss": LOSSES[family], "tol": 1e-9}


def join(port, process):
    from jaxlib import _jax

    # Neither listener may be reachable from another machine.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, int(process), coordinator_bind_address=address, cluster_detection_method="deactivate"
    )


def spread(values, kind=jax.sharding.AxisType.Explicit):
    rows = jax.NamedSharding(jax.make_mesh((DEVICES,), ("rows",), (kind,)), jax.P("rows"))
    return jax.make_array_from_process_local_data(rows, np.split(values, jax.process_count())[jax.process_index()])


def refusal(job):
    try:
        job()
    except ValueError as error:
        return str(error)


def validated(family, columns, kind=jax.sharding.AxisType.Explicit):
    X, y, model = problem(family, columns)
    X, y, model["weights"] = (spread(values, kind) for values in (X, y, model["weights"]))
    cv = rj.cross_validate(X, y, LAMS, LABELS, **model)
    predictions = cv.path.predict(X, model["offset"], "link")
    own = [(shard.index[1].start, np.asarray(shard.data)) for shard in predictions.addressable_shards]
    return {"path": cv.path, "scores": np.asarray(cv.scores), "predictions": dict(own)}


def refusals():
    X, y, model = problem("squared", 23)
    second, holed = jax.process_index() == 1, X.copy()
    holed[100, 7] = np.nan
    return {
        "X": refusal(lambda: rj.fit(spread(holed), y, 0.1)),
        "y": refusal(lambda: rj.fit(spread(X), spread(np.where(np.arange(ROWS) == 140, np.inf, y)), 0.1)),
        "lam": refusal(lambda: rj.fit(spread(X), y, -1.0 if second else 0.1)),
        "own y": refusal(lambda: rj.fit(spread(X), np.split(y, 2)[int(second)], 0.1)),
        "keyword": refusal(lambda: rj.path(spread(X), y, **(model if second else {}))),
    }


def listeners():
    import psutil

    return {one.laddr.ip for one in psutil.Process().net_connections() if one.status == psutil.CONN_LISTEN}


def on_two_hosts():
    results = {"refusals": refusals()}  # first, to show that the hosts are still in step afterwards
    results["squared", 23], results["logistic", 301] = validated("squared", 23), validated("logistic", 301)
    return results | {"listeners": listeners()}


def on_one_host():
    automatic = jax.sharding.AxisType.Auto
    return {case: validated(*case, automatic) for case in [("logistic", 23), ("squared", 301)]}


if __name__ == "__main__":
    folder, *cluster = sys.argv[1:]
    if cluster:
        join(*cluster)
    results = on_two_hosts() if cluster else on_one_host()
    Path(folder, f"{jax.process_index()}.pickle").write_bytes(pickle.dumps(results))
