"""Find, in a script's text, the loops and calls whose length the clock decides.

The text is read, and no run is watched, so that a row means the same at every revision: a limit
on time that only the slower one reaches must not change what is measured.

Readings of the clock are followed through names, arguments and results. A value is a `_TIME`, a
`_RATE` that was divided by one, a `_COUNT` that was worked out from times, or a `_TEST` that
compares them. A time that is only rounded, such as a timestamp or a seed, is no count.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from typing import Any, Iterator, Sequence, Set

_CLOCK, _TIME, _RATE, _COUNT, _TEST = "clock", "time", "rate", "count", "test"
_Kinds = Set[Any]
"""Some of those five. The kinds of a tuple's items are pairs, with the index first."""

_CLOCKS = re.compile(
    r"(time\.time|(time\.)?(perf_counter|monotonic|process_time|thread_time|clock_gettime))(_ns)?"
    r"|timeit\.default_timer|datetime\.datetime\.(utc)?now|.*loop\.time"
)
_ROUNDING = {"int", "round", "ceil", "floor"}
_PASSING_ON = {
    *("abs", "enumerate", "float", "islice", "iter", "max", "mean", "median", "min", "range"),
    *("repeat", "sum", "timestamp", "total_seconds", "tqdm", "trange", *_ROUNDING),
}
_OF_PYPERF = re.compile(r"bench_(\w*func|command)|timeit")
_COMPILES = re.compile(r"jit|compile")
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.While, ast.For, ast.AsyncFor)


class ClockFlow:
    def __init__(self, trees: Sequence[ast.AST]) -> None:
        self._parents: dict[ast.AST, Any] = {}
        for node in (node for tree in trees for node in ast.walk(tree)):
            self._parents.update((child, node) for child in ast.iter_child_nodes(node))
        self._imported = dict(_imports(self._parents))
        self._variables = self._find_variables()
        self._functions = [node for node in self._parents if isinstance(node, _FUNCTIONS)]
        self._handed_on = self._find_handed_on()
        self._known: dict[object, _Kinds] = defaultdict(set)
        size = -1
        while size < (size := sum(map(len, self._known.values()))):
            timed = [x for x in self._parents if isinstance(x, _LOOPS) and self._ends_by_clock(x)]
            self._known["loops"].update(timed)
            for node in self._parents:
                self._follow(node)
        nodes: list[Any] = [node for node in self._parents if not self._is_compiled(node)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        self.timed_loops = [node for node in nodes if node in timed]
        """Those that a test of the clock ends."""
        self.counted_loops = [
            node
            for node in nodes
            if isinstance(node, (ast.For, ast.comprehension)) and node not in self.timed_loops
            if _COUNT in self._kinds(node.iter)
        ]
        """Those whose number of passes was worked out from the clock."""
        self.calibrations = [call for call in calls if self._calibrates(call)]
        self.pyperf_calls = [call for call in calls if self._is_pyperfs(call)]
        self.counts_timeit = bool(self.calibrations) or any(map(self._has_timed_number, calls))
        """Whether the clock decides how often `timeit` calls something."""

    @property
    def found_any(self) -> bool:
        return any((self.timed_loops, self.counted_loops, self.pyperf_calls, self.counts_timeit))

    def lines_in(self, tree: ast.AST) -> Iterator[int]:
        """The lines of all that was found, and of the calls that draw from a generator among it."""
        found = [*self.timed_loops, *self.counted_loops, *self.calibrations, *self.pyperf_calls]
        yields = (x for loop in found for x in ast.walk(loop) if isinstance(x, ast.Yield))
        generators = set(map(self._scope, yields))
        for node in ast.walk(tree):
            is_timed = node in found
            if isinstance(node, ast.Call):
                is_timed |= self.counts_timeit and self._is_timeits(node)
            elif isinstance(source := getattr(node, "iter", None), ast.Call):
                is_timed |= not generators.isdisjoint(self._callees(source))
            if is_timed:
                whole = self._parents[node] if isinstance(node, ast.comprehension) else node
                yield from range(whole.lineno, whole.end_lineno + 1)  # type: ignore[union-attr]

    def _calibrates(self, call: ast.Call) -> bool:
        name = self._dotted(call.func)
        return name.endswith("autorange") or name == "timeit.main"

    def _is_pyperfs(self, call: ast.Call) -> bool:
        owner, _, name = self._dotted(call.func).rpartition(".")
        return self._uses("pyperf") and owner != "timeit" and bool(_OF_PYPERF.fullmatch(name))

    def _is_timeits(self, call: ast.Call) -> bool:
        name = self._dotted(call.func).rpartition(".")[2]
        return name == "timeit" or (name == "repeat" and self._uses("timeit"))

    def _has_timed_number(self, call: ast.Call) -> bool:
        return self._is_timeits(call) and _COUNT in self._of_all(_arguments(call))

    def _uses(self, package: str) -> bool:
        return any(name.partition(".")[0] == package for name in self._imported.values())

    def _is_compiled(self, node: ast.AST) -> bool:
        """A compiler such as numba could not call what counts the passes."""
        marks = (x for each in self._around(node) for x in getattr(each, "decorator_list", ()))
        return any(_COMPILES.search(self._dotted(mark)) for mark in marks)

    def _follow(self, node: Any) -> None:
        if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr)):
            kinds = self._kinds(node.value) | self._quotient(node, node.value)
            if _is_a_step(node) and self._is_decided_by_clock(node):
                kinds.add(_COUNT)
            if _is_a_flag(node.value) and (
                self._is_decided_by_clock(node) or self._follows_a_sleep(node)
            ):
                kinds.add(_TEST)
            for target in _targets(node):
                self._bind(target, kinds)
        elif isinstance(node, ast.Return):
            self._known[self._scope(node)] |= self._kinds(node.value)
        elif isinstance(node, ast.For) and node in self._known["loops"]:
            self._bind(node.target, {_COUNT})
        elif isinstance(node, ast.Call):
            self._follow_call(node)
        elif isinstance(node, _FUNCTIONS):
            for parameter, default in zip(reversed(node.args.args), reversed(node.args.defaults)):
                self._known[node, parameter.arg] |= self._kinds(default)
            if isinstance(node, ast.Lambda):
                self._known[node] |= self._kinds(node.body)

    def _follow_call(self, call: Any) -> None:
        if getattr(call.func, "attr", "") == "append":
            self._bind(call.func.value, self._of_all(call.args) & {_TIME, _RATE})
        for function in self._callees(call):
            names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
            for name, value in (*zip(names, call.args), *((x.arg, x.value) for x in call.keywords)):
                self._known[function, name] |= self._kinds(value)
        if getattr(call.func, "attr", "") == "set" and self._follows_a_sleep(self._parents[call]):
            self._bind(call.func.value, {_TEST})
        if self._is_an_alarm(call):
            for value in _arguments(call):
                if getattr(value, "attr", "") == "set":
                    self._bind(value.value, {_TEST})
                self._known["rung", self._dotted(value)].add(_TEST)

    def _is_an_alarm(self, call: ast.Call) -> bool:
        name = self._dotted(call.func)
        is_a_handler = name == "signal.signal" and "SIGALRM" in ast.dump(call)
        return is_a_handler or name == "threading.Timer"

    def _follows_a_sleep(self, statement: ast.AST) -> bool:
        """Whether it is how one thread tells others that their time is up."""
        return self._sleeps(self._before(statement))

    def _sleeps(self, statement: Any) -> bool:
        return isinstance(statement, ast.Expr) and self._dotted(statement.value) == "time.sleep"

    def _before(self, statement: ast.AST) -> Any:
        block = [*ast.iter_child_nodes(self._parents[statement])]
        return block[max(block.index(statement) - 1, 0)]

    def _only_waits(self, loop: Any) -> bool:
        """Whether it lets a time go by that starts with it. That time is then the work."""
        before = self._before(loop)
        starts = isinstance(before, ast.Assign) and any(
            _CLOCK in self._kinds(each) for each in ast.walk(before.value)
        )
        return starts and all(isinstance(x, ast.Pass) or self._sleeps(x) for x in loop.body)

    def _is_decided_by_clock(self, statement: ast.AST) -> bool:
        """Whether the clock decides if it runs, or how often."""
        return any(
            node in self._known["loops"]
            or (isinstance(node, ast.If) and _TEST in self._kinds(node.test))
            or (isinstance(node, ast.FunctionDef) and self._known["rung", node.name])
            for node in self._around(statement)
        )

    def _ends_by_clock(self, loop: Any) -> bool:
        """A loop that can also end because its job is done has a timeout, and not a length."""
        exits = [[] if self._steps_through_dates(x[0], loop) else x for x in self._exits(loop)]
        others = [tests for tests in exits if _TEST not in self._of_all(tests)]
        if len(others) == len(exits) or self._only_waits(loop):
            return False
        return all(self._is_a_cap(each, loop) for each in others)

    def _steps_through_dates(self, test: Any, loop: Any) -> bool:
        """Whether it compares moments that the loop only moves on by steps of its own."""
        operands = [test.left, *test.comparators] if isinstance(test, ast.Compare) else []
        if not operands or not all(_TIME in self._kinds(each) for each in operands):
            return False
        keys = {self._key(each) if isinstance(each, ast.Name) else None for each in operands}
        stores = (x for x in ast.walk(loop) if isinstance(getattr(x, "ctx", None), ast.Store))
        moves = [self._parents[each] for each in stores if self._key(each) in keys]
        return None not in keys and bool(moves) and all(map(self._adds_no_time, moves))

    def _adds_no_time(self, assignment: Any) -> bool:
        step = getattr(assignment, "value", None)
        if not isinstance(assignment, ast.AugAssign):
            own = {*map(self._key, getattr(assignment, "targets", ()))}
            if not isinstance(step, ast.BinOp) or self._key(step.left) not in own:
                return False
            step = step.right
        return not self._kinds(step)

    def _exits(self, loop: Any) -> Iterator[list[Any]]:
        """For each way out, the tests that lead to it."""
        if isinstance(loop, ast.While) and not isinstance(loop.test, ast.Constant):
            yield from ([test] for test in _parts(loop.test, ast.And))
        for node in (x for x in ast.walk(loop) if isinstance(x, (ast.Break, ast.Return))):
            around = [*self._around(node)]
            between = around[: around.index(loop)]
            ends_another = _FUNCTIONS + (_LOOPS if isinstance(node, ast.Break) else ())
            if not any(isinstance(each, ends_another) for each in between):
                tests = [each.test for each in between if isinstance(each, ast.If)]
                for nearest in _parts(tests[0], ast.Or) if tests else [None]:
                    yield [nearest, *tests[1:]]

    def _is_a_cap(self, tests: list[Any], loop: Any) -> bool:
        """Whether they ask how many passes the loop has made."""
        counters = {self._key(getattr(loop, "target", None))}
        for node in ast.walk(loop):
            if _is_a_step(node):
                counters.update(map(self._key, _targets(node)))
            elif isinstance(node, ast.Attribute) and node.attr == "append":
                counters.add(self._key(node.value))
        comparisons = (x for test in filter(None, tests) for x in ast.walk(test))
        operands = (
            x for each in comparisons if isinstance(each, ast.Compare) for x in ast.walk(each)
        )
        return any(self._key(each) in counters - {None} for each in operands)

    def _kinds(self, node: Any) -> _Kinds:
        if isinstance(node, (ast.Name, ast.Attribute)):
            if _CLOCKS.fullmatch(self._dotted(node)):
                return {_CLOCK}
            is_a_part = isinstance(node, ast.Attribute) and node.attr.endswith("seconds")
            whole = self._kinds(node.value) if is_a_part else set()  # type: ignore[union-attr]
            return self._known[self._key(node)] | whole
        if isinstance(node, ast.Call):
            return self._returned(node)
        if isinstance(node, ast.Compare):
            kinds = self._of_all([node.left, *node.comparators])
            return (
                {_TEST} if isinstance(node.ops[0], _ORDERS) and kinds & {_TIME, _COUNT} else set()
            )
        if isinstance(node, ast.Tuple):
            items = ((i, kind) for i, item in enumerate(node.elts) for kind in self._kinds(item))
            return {item for item in items if isinstance(item[1], str)}
        if isinstance(node, ast.Subscript):
            # Python 3.8 has one more node around the index.
            kinds, index = self._kinds(node.value), getattr(node.slice, "value", None)
            return kinds & {_TIME, _RATE} | _item(kinds, getattr(index, "value", index))
        if isinstance(node, ast.IfExp):
            return self._of_all([node.body, node.orelse])
        if isinstance(node, (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.NamedExpr, ast.Await)):
            kinds = self._of_all(ast.iter_child_nodes(node))
            return kinds | self._quotient(node, getattr(node, "right", None))
        return set()

    def _quotient(self, operation: Any, divisor: Any) -> _Kinds:
        """What dividing by a time adds."""
        operator = getattr(operation, "op", None)
        if not isinstance(operator, (ast.Div, ast.FloorDiv)) or _TIME not in self._kinds(divisor):
            return set()
        return {_RATE} if isinstance(operator, ast.Div) else {_COUNT}

    def _returned(self, call: Any) -> _Kinds:
        name = self._dotted(call.func).rpartition(".")[2]
        kinds: _Kinds = set()
        if _CLOCK in self._kinds(call.func) or self._is_timeits(call):
            kinds.add(_TIME)
        if self._calibrates(call):
            kinds |= {(0, _COUNT), (1, _TIME)}
        if name in _PASSING_ON or name == "is_set":
            kinds |= self._of_all([*call.args, getattr(call.func, "value", None)]) - {_CLOCK}
        if name in _ROUNDING and _RATE in kinds:
            kinds.add(_COUNT)
        return kinds.union(*(self._known[function] for function in self._callees(call)))

    def _of_all(self, nodes: Any) -> _Kinds:
        return set().union(*map(self._kinds, nodes))

    def _bind(self, target: Any, kinds: _Kinds) -> None:
        if isinstance(target, ast.Tuple):
            for i, item in enumerate(target.elts):
                self._bind(item, _item(kinds, i))
        elif key := self._key(target):
            self._known[key] |= kinds

    def _callees(self, call: Any) -> list[Any]:
        """The script's functions that it may call. A variable may hold any that is handed on."""
        if self._key(call.func) in self._variables:
            return self._handed_on
        name = self._dotted(call.func).rpartition(".")[2]
        return [each for each in self._functions if getattr(each, "name", None) == name]

    def _find_handed_on(self) -> list[Any]:
        named = {
            node.id
            for node, parent in self._parents.items()
            if isinstance(node, ast.Name) and getattr(parent, "func", None) is not node
        }
        return [x for x in self._functions if isinstance(x, ast.Lambda) or x.name in named]

    def _find_variables(self) -> set[object]:
        """Each name that is assigned, with the function that it belongs to."""
        own: set[object] = set()
        shared: set[object] = set()
        for node in self._parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own.add((self._scope(node), node.id))
            elif isinstance(node, ast.arg):
                own.add((self._scope(node), node.arg))
            elif isinstance(node, (ast.Global, ast.Nonlocal)):
                shared.update((self._scope(node), name) for name in node.names)
        return own - shared

    def _key(self, node: Any) -> object:
        """What tells a variable from others. Attributes of one name count as one."""
        if isinstance(node, ast.Name):
            keys = ((each, node.id) for each in self._around(node))
            return next((key for key in keys if key in self._variables), (None, node.id))
        return f".{node.attr}" if isinstance(node, ast.Attribute) else None

    def _dotted(self, node: Any) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        if isinstance(node, ast.Call):
            return self._dotted(node.func)
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def _scope(self, node: ast.AST) -> object:
        return next((each for each in self._around(node) if isinstance(each, _FUNCTIONS)), None)

    def _around(self, node: Any) -> Iterator[Any]:
        while node := self._parents.get(node):
            yield node


def _imports(nodes: Any) -> Iterator[tuple[str, str]]:
    for node in (each for each in nodes if isinstance(each, (ast.Import, ast.ImportFrom))):
        module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        yield from ((each.asname or each.name, module + each.name) for each in node.names)


def _arguments(call: ast.Call) -> list[Any]:
    return [*call.args, *(each.value for each in call.keywords)]


def _targets(assignment: Any) -> list[Any]:
    return getattr(assignment, "targets", None) or [assignment.target]


def _parts(test: Any, joint: type) -> list[Any]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joint) else [test]


def _item(kinds: _Kinds, index: object) -> _Kinds:
    return {kind[1] for kind in kinds if isinstance(kind, tuple) and kind[0] == index}


def _is_a_step(node: Any) -> bool:
    """Whether it moves a number on by plain arithmetic, as `n += 1` and `n = n * 2` do."""
    if not isinstance(node, (ast.Assign, ast.AugAssign)):
        return False
    parts = [*ast.walk(node.value)]
    called = {getattr(each.func, "id", "") for each in parts if isinstance(each, ast.Call)}
    read = {each.id for each in parts if isinstance(each, ast.Name)}
    is_own = isinstance(node, ast.AugAssign) or getattr(node.targets[0], "id", None) in read
    return is_own and called <= _PASSING_ON


def _is_a_flag(value: Any) -> bool:
    return isinstance(value, ast.Constant) and isinstance(value.value, bool)
