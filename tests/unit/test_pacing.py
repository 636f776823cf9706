"""Scripts that set their own length, on a clock that moves only when the project works."""

import itertools
import shlex
import textwrap
import time
import types

import pytest

from stepwatch.probe.suites.asv import Skip
from stepwatch.probe.suites.pacing import refuse_own_length
from stepwatch.probe.suites.script_code import ScriptCode


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(source, cost=0.001):
        now = [1000.0]

        def work(times=1):
            now[0] += cost * times

        path = tmp_path / "repro.py"
        path.write_text("import itertools, time, timeit\n" + textwrap.dedent(source))
        code = ScriptCode(str(path), None)
        code.count_passes()
        names = {"toy": types.SimpleNamespace(work=work, ready=itertools.count(-5).__next__)}
        with monkeypatch.context() as patch:
            for clock in ("time", "perf_counter", "monotonic", "process_time"):
                patch.setattr(time, clock, lambda: now[0])
            with code.counting(names):
                code.run(names)
        return code.pacing and code.pacing.tally

    return run


OWN_LENGTH = {
    "deadline": """
        end = time.time() + 0.3
        while time.time() < end:
            toy.work()
    """,
    "break, under another name": """
        from time import monotonic as now
        def main(seconds=0.3):
            start = now()
            for i in itertools.count():
                toy.work()
                if i % 10 == 0 and now() - start > seconds:
                    break
        main()
    """,
    "a cap that only the quicker one reaches": """
        start, timings = time.perf_counter(), []
        while len(timings) < 100 and time.perf_counter() - start < 0.2:
            toy.work()
            timings.append(1)
    """,
    "a limit that only the slower one reaches": """
        start = time.time()
        for step in range(100):
            toy.work()
            if time.time() - start > 0.2:
                break
    """,
    "a sum of timings": """
        timings = []
        while sum(timings) < 0.3:
            start = time.perf_counter()
            toy.work()
            timings.append(time.perf_counter() - start)
    """,
    "a method": """
        class Budget:
            def __init__(self, seconds):
                self.end = time.monotonic() + seconds
            def is_spent(self):
                return time.monotonic() >= self.end
        budget = Budget(0.3)
        while not budget.is_spent():
            toy.work()
    """,
    "a generator": """
        def ticks():
            end = time.time() + 0.3
            while time.time() < end:
                yield
        [toy.work() for _ in ticks()]
    """,
    "autorange": """
        timer = timeit.Timer("toy.work()", timer=time.perf_counter, globals=globals())
        number, _ = timer.autorange()
        timer.repeat(3, number)
    """,
    "doubling": """
        def bench(loops):
            passes, start = range(loops), time.perf_counter()
            for _ in passes:
                toy.work()
            return time.perf_counter() - start
        def measure(function):
            loops = 1
            while function(loops) < 0.1:
                loops *= 2
            return [function(loops) / loops for _ in range(3)]
        measure(bench)
    """,
    "doubling with timeit": """
        for number in (2**i for i in range(30)):
            if timeit.timeit(toy.work, number=number, timer=time.perf_counter) > 0.1:
                break
    """,
    "a rate": """
        start = time.time()
        toy.work()
        rate = 1 / (time.time() - start)
        for _ in range(round(rate * 0.3) + 1):
            toy.work()
    """,
    "a reading that is kept": """
        now = time.time()
        end = now + 0.3
        while now < end:
            toy.work()
            now = time.time()
    """,
    "an estimate": """
        def once():
            start = time.time()
            return toy.work(), time.time() - start
        _, seconds = once()
        [toy.work() for _ in range(max(1, int(0.3 / seconds)))]
    """,
}

ORDINARY = {
    "prints the time": """
        start = last = time.time()
        for step in range(100):
            toy.work()
            if time.time() - last > 0.01:
                last = time.time()
        timings = [time.time() - start]
        for i in range(len(timings)):
            print(timings[i])
    """,
    "waits with a timeout": """
        end = time.time() + 60
        while toy.ready() and time.time() < end:
            toy.work()
    """,
    "gives up after a time": """
        start = time.time()
        while True:
            if toy.ready() == 0:
                break
            if time.time() - start > 60:
                raise TimeoutError
    """,
    "uses a name twice": """
        def chunk(start, end):
            while start < end:
                start += 1
        start = time.time()
        chunk(0, 5)
        end = time.time()
    """,
    "makes timestamps and seeds": """
        now = int(time.time())
        rows = [second for second in range(now - 3600, now)]
        toy.work(len(rows))
    """,
    "steps through dates": """
        from datetime import datetime, timedelta
        end = datetime.now()
        day = hour = end - timedelta(days=30)
        while day < end:
            day += timedelta(days=1)
        while hour < end:
            hour = hour + timedelta(hours=1)
        toy.work()
    """,
    "draws its timing as a bar": """
        start = time.time()
        toy.work(100)
        print("".join("#" for _ in range(int((time.time() - start) * 1000) // 10)))
    """,
    "spins for as long as it is told": """
        def spin(seconds):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                pass
        spin(0)
    """,
    "gives timeit a number": "print(min(timeit.repeat(toy.work, number=10)))",
}


@pytest.mark.parametrize("source", OWN_LENGTH.values(), ids=OWN_LENGTH)
def test_a_pass_takes_what_the_work_takes_however_many_there_are(run, source):
    for cost in (0.001, 0.005, 0.5):
        assert run(source, cost).one_pass() == pytest.approx(cost)


@pytest.mark.parametrize("source", ORDINARY.values(), ids=ORDINARY)
def test_a_script_that_only_reads_the_clock_is_left_as_it_is(run, source):
    assert run(source) is None


def test_each_of_several_loops_counts_alike_and_the_rest_is_kept_apart(run):
    script = """
        toy.work(700)
        for size in (1, {}):
            end = time.time() + 0.3
            while time.time() < end:
                toy.work(size)
    """
    before, after = run(script.format(25)), run(script.format(100))
    assert (before.one_pass(), after.one_pass()) == pytest.approx((0.005, 0.01))
    assert (before.rest, after.rest) == pytest.approx((0.7, 0.7))


def test_passes_that_grow_until_the_time_is_up_have_no_value(run):
    script = """
        start = time.time()
        for power in range(12):
            toy.work(2**power)
            if time.time() - start > {}:
                break
    """
    with pytest.raises(Skip, match=r"sets its own length, with passes that grow \(line 4\)"):
        run(script.format(1)).one_pass()
    assert run(script.format(60)).one_pass() == pytest.approx(4.095 / 12)


def test_a_loop_whose_time_is_up_before_it_begins_has_no_value(run):
    tally = run("end = time.time() + 0.3\ntoy.work(400)\nwhile time.time() < end: toy.work()")
    assert tally.has_stretches
    with pytest.raises(Skip, match="made no pass"):
        tally.one_pass()


def test_a_command_that_sets_its_own_length_is_told_from_one_that_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in ("own", OWN_LENGTH["deadline"]), ("plain", ORDINARY["prints the time"]):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
    inline = shlex.join(["python", "-c", (tmp_path / "own.py").read_text()])
    for command in ("python -m timeit 'toy.work()'", "X=1 python3 -u own.py --fast", inline):
        with pytest.raises(Skip, match="sets its own length"):
            refuse_own_length(command)
    for command in ("python -m timeit -n 5 'toy.work()'", "python plain.py", "black own.py"):
        refuse_own_length(command)
