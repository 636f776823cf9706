"""Run `import`, write the files that it reads, and look at what it stored."""

import json

from stepwatch import load_results
from support.reading import call
from support.stores import EPOCH, AsvStore

HEADER = "machine,env,benchmark,params,version,metric,unit,revision,date,measured,value"
WHEN = "2024-01-02 03:04:05+00:00"


def imported(results, *arguments):
    return json.loads(call("import", *arguments, "--results", results, "--json"))


def exported(results):
    return call("export", "--results", results)


def table(results, *columns):
    return [tuple(row) for row in load_results(results)[[*columns]].itertuples(index=False)]


def saved(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")
    return path


def line(revision="c0ffee", value="1.5", *, unit="seconds", machine="box", env="e", when=WHEN):
    return f"{machine},{env},b,{{}},v1,value,{unit},{revision},{when},{when},{value}"


def awkward_store(folder):
    """Stock asv's, with formulas, growth, a throughput, and commits that share a date."""
    store, sizes = AsvStore(folder), [["10", "100", "1000"]]
    for index in range(4):
        values = {'=SUM("x"),\n1': -1.5, "'=marked": 2, "'plain": 3, "rate": [[9, 5, 1], sizes]}
        store.write(index, values, env="@env", file_env="e", date=EPOCH, started=index * EPOCH)
    rate = {"version": "v1", "unit": "fits", "params": sizes, "param_names": ["n"]}
    rate |= {"higher_is_better": True, "size_param": "n"}
    (folder / "benchmarks.json").write_text(json.dumps({"rate": rate, "version": 2}))
    return folder
