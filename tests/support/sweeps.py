"""Results of a benchmark at several sizes."""

import json

SIZES = [4, 16, 64]


def write_sweeps(store, costs, noise=0.02, sizes=SIZES, **attributes):
    """Stock asv's results: a commit for each cost, which is a function of the size."""
    params = [[repr(size) for size in sizes]]
    for index, cost in enumerate(costs):
        values = [cost(n) and store.noisy(cost(n), noise) for n in sizes]
        store.write(index, {"time_it": [values, params]})
    entry = {"version": "v1", "type": "time", "unit": "seconds", "params": params}
    entry |= {"param_names": ["n"], "size_param": "n", **attributes}
    (store.folder / "benchmarks.json").write_text(json.dumps({"version": 2, "time_it": entry}))
