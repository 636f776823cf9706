"""Call counts and stacks, written by hand, as a profiler would hand them in."""

from stepwatch.analysis.profiles.stacks import stack_of


def stack(lane, *functions, line=1):
    return stack_of(lane, [(each, line) for each in functions])


def counts(calls):
    """A probe's reply, from the number of calls of each (caller, callee)."""
    functions = [*dict.fromkeys(each for pair in calls for each in pair)]
    table = {
        "lane": "calling",
        "functions": [
            [f.file, 1, f.name, sum(n for (_, g), n in calls.items() if g == f) or 1, 0, 0]
            for f in functions
        ],
        "calls": [[*map(functions.index, pair), n, 0] for pair, n in calls.items()],
    }
    return {"path": [], "root": "/nowhere", "imports": [], "tables": [table]}
