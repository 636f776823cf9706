"""Revisions share a core where that changes nothing, and take whole turns elsewhere."""

import json
import os
import signal
import socket
import statistics

import pytest
from support.processes import crowded_cores, is_running, state_of, wait_until
from support.toy import Toy

from stepwatch.measure import capacity

pytestmark = pytest.mark.skipif(not capacity.can_slice(), reason="needs /proc/self/schedstat")

PRELUDE = """
import ctypes, datetime, fcntl, hashlib, os, socket, subprocess, sys, tempfile, threading, time, toy
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
SPINNING = "import time\\nend = time.{0}() + {1}\\nwhile time.{0}() < end: sum(range(1000))"
HERE = os.path.dirname(os.environ["TRACE"])

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))

def trace(*words):
    with open(os.environ["TRACE"], "a") as file:
        print(*words, file=file)

class Base:
    number, repeat, rounds, max_rounds, warmup_time = 1, 2, 1, 1, 0
"""

KINDS = """
class Computes(Base):
    def time_computes(self):
        spin(0.003 * toy.COST)

class Sleeps(Base):
    def time_sleeps(self):
        time.sleep(0.06)

class WatchesTheClock(Base):
    def time_watches(self):
        end = time.perf_counter() + 0.06
        while time.perf_counter() < end:
            pass

class SleepsBesideThreads(Base):
    def setup(self):
        def work():
            while True:
                hashlib.md5(bytes(1 << 22))
        threading.Thread(target=work, daemon=True).start()
    def time_beside(self):
        time.sleep(0.06)

class Child(Base):
    def time_child(self):
        subprocess.run(["sleep", "0.06"])

class Phases(Base):
    def time_phases(self):
        start = time.perf_counter()
        spin(0.003 * toy.COST)
        self.read, start = time.perf_counter() - start, monotonic()
        spin(0.04)
        self.apply = monotonic() - start
        spin(0.02)
    def own_counters(self):
        return {"phase:read": self.read, "phase:apply": self.apply}

class PhasesByTheCalendar(Base):
    def time_calendar(self):
        start = datetime.datetime.now()
        spin(0.03)
        self.seconds = (datetime.datetime.now() - start).total_seconds()
    def own_counters(self):
        return {"phase:all": self.seconds}

class Tracks(Base):
    unit = "ms"
    def track_milliseconds(self):
        spin(0.02)
        start = time.time_ns()
        spin(0.005 * toy.COST)
        return (time.time_ns() - start) / 1e6
    def track_by_the_calendar(self):
        start, _ = datetime.datetime.now(), time.time()
        spin(0.03)
        return (datetime.datetime.now() - start).total_seconds() * 1000

class TracksByTheProjectsClock(Base):
    unit = "seconds"
    def track_by_a_kept_clock(self, clocks=(time.perf_counter,)):
        clock = clocks[0] if toy.COST == 20 else time.perf_counter
        start = clock()
        spin(0.03)
        return clock() - start

class Imports(Base):
    def timeraw_import(self):
        return SPINNING.format("thread_time", 0.01 * toy.COST), SPINNING.format("thread_time", 0.05)

class WorkingChild(Base):
    def time_working_child(self):
        code = SPINNING.format("process_time", 0.01 * toy.COST)
        subprocess.run([sys.executable, "-S", "-c", code], start_new_session=True)

class ChildOwnsAFile(Base):
    def time_childs_file(self):
        code = SPINNING.format("process_time", 0.1) + f"\\nopen({HERE + '/out'!r}, 'w').close()"
        subprocess.run([sys.executable, "-c", code])

class Pool(Base):
    def time_pool(self):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(spin, 0.01 * toy.COST).result()

class OwnsAFile(Base):
    def setup(self):
        with open(HERE + "/fixture", "w") as file:
            file.write(str(toy.COST))
    def time_file(self):
        spin(0.002 * int(open(HERE + "/fixture").read()))

class Temporary(Base):
    def setup(self):
        self.file = tempfile.NamedTemporaryFile()
    def time_temporary(self):
        spin(0.01)

class OwnsAPort(Base):
    def setup(self):
        self.socket = socket.socket()
        self.socket.bind(("127.0.0.1", int(os.environ["PORT"])))
    def teardown(self):
        self.socket.close()
    def time_port(self):
        spin(0.01)

class Refuses(Base):
    share_core = False
    def time_refuses(self):
        spin(0.01)

class Threads(Base):
    def time_threads(self):
        assert len(os.sched_getaffinity(0)) == int(os.environ["CORES"])
        pool = [threading.Thread(target=spin, args=[0.03]) for _ in range(2)]
        [each.start() for each in pool], spin(0.03), [each.join() for each in pool]
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("sharing"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    toy.variables |= {"PORT": str(port), "CORES": str(len(os.sched_getaffinity(0)))}
    toy.suite(PRELUDE + KINDS)
    toy.revisions = toy.commit(10), toy.commit(20)
    toy.stepwatch("run", *toy.revisions)
    return toy


@pytest.mark.parametrize(
    ("benchmark", "method"),
    [
        ("time_computes", "slices"),
        ("time_temporary", "slices"),
        ("time_sleeps", "turns"),
        ("time_watches", "turns"),
        ("time_child", "turns"),
        ("time_beside", "turns"),
        ("time_phases", "slices"),
        ("time_calendar", "turns"),
        ("track_milliseconds", "slices"),
        ("track_by_the_calendar", "turns"),
        ("track_by_a_kept_clock", "turns"),
        ("timeraw_import", "slices"),
        ("time_working_child", "slices"),
        ("time_childs_file", "turns"),
        ("time_pool", "slices"),
        ("time_file", "turns"),
        ("time_port", "turns"),
        ("time_refuses", "turns"),
    ],
)
def test_the_method_follows_from_what_a_row_does(measured, benchmark, method):
    rounds = measured.rounds(benchmark)
    assert {(each["method"], "samples" in each) for each in rounds} == {(method, True)}


@pytest.mark.parametrize("benchmark", ["time_sleeps", "time_watches", "time_child"])
def test_no_wait_is_lost_in_whole_turns(measured, benchmark):
    assert min(x for each in measured.rounds(benchmark) for x in each["samples"]) >= 0.06


def test_a_nap_as_long_as_a_slice_counts_on_crowded_cores(toy):
    toy.suite(
        PRELUDE
        + """
class Naps(Base):
    repeat = 4
    def time_naps(self):
        spin(0.3), time.sleep(0.02), spin(0.3)
"""
    )
    with crowded_cores():
        toy.stepwatch("run", toy.commit(10), toy.commit(20))
    rounds = toy.rounds("time_naps")
    assert {each["method"] for each in rounds} == {"slices"}
    # The median, since a nap that starts in the instant of a stop does go on in the pause.
    median = statistics.median(x for each in rounds for x in each["samples"])
    assert median == pytest.approx(0.62, abs=0.005)


def test_each_revision_is_charged_its_own_work_alone(measured):
    # The work is so much CPU time, whatever the machine's speed.
    values = [measured.values(each)["time_computes"][0] for each in measured.revisions]
    assert values == pytest.approx([0.03, 0.06], rel=0.1)
    assert measured.values(measured.revisions[1])["time_file"][0] >= 0.04


def test_phases_and_tracked_times_leave_out_the_pauses(measured):
    for revision, cost in zip(measured.revisions, (10, 20), strict=True):
        (round,) = (x for x in measured.rounds("time_phases") if x["revision"] == revision)
        phases = {name: n for name, n in round["counters"].items() if name.startswith("phase:")}
        expected = {"phase:read": 0.003 * cost, "phase:apply": 0.04, "phase:other": 0.02}
        assert phases == pytest.approx(expected, rel=0.1)
        assert sum(phases.values()) == pytest.approx(statistics.median(round["samples"]))
        assert measured.values(revision)["track_milliseconds"] == pytest.approx([5 * cost], rel=0.1)


@pytest.mark.parametrize("benchmark", ["timeraw_import", "time_working_child", "time_pool"])
def test_a_family_does_no_work_while_it_is_paused(measured, benchmark):
    # The work is so much CPU time. Other processes can only add to it.
    for round in measured.rounds(benchmark):
        cost = 0.1 if round["revision"] == measured.revisions[0] else 0.2
        assert min(round["samples"]) > 0.95 * cost


def test_a_row_with_threads_keeps_all_its_cores(measured):
    assert ["samples" in each for each in measured.rounds("time_threads")] == [True, True]


def test_a_dozen_revisions_run_in_slices_and_each_meets_its_neighbours(toy):
    toy.suite(PRELUDE + "class Fit(Base):\n    def time_fit(self):\n        spin(0.002 * toy.COST)")
    commits = [toy.commit(10 if i < 7 else 15) for i in range(12)]
    toy.stepwatch("run", "--last", "12", "-a", "rounds=2", "-a", "max_rounds=6")
    assert {each["method"] for each in toy.logged("round")} == {"slices"}
    report = toy.json("detect")
    (incident,) = report["incidents"]
    assert (incident["after"], incident["ratio"]) == (commits[7], pytest.approx(1.5, abs=0.05))
    assert report["inconclusive"] == []


def test_a_failure_beside_a_partner_is_tried_alone_and_not_stored(toy):
    """Native code binds a name, and no hook hears of it."""
    toy.suite(
        PRELUDE
        + """
class Unseen(Base):
    def setup(self):
        self.socket = socket.socket(socket.AF_UNIX)
        address = b"\\1\\0\\0" + HERE.encode()[-90:]
        assert ctypes.CDLL(None).bind(self.socket.fileno(), address, len(address)) == 0
    def teardown(self):
        self.socket.close()
    def time_unseen(self):
        spin(0.01)
"""
    )
    report = toy.json("run", toy.commit(), toy.commit())
    assert report["failures"] == []
    assert [(each["method"], "failure" in each) for each in toy.logged("round")] == [
        ("turns", False)
    ] * 2


def test_a_lock_that_a_stopped_partner_holds_is_no_timeout(toy):
    toy.suite(
        PRELUDE
        + """
class Locks(Base):
    timeout = 300
    def setup(self):
        self.file = open(os.environ["TRACE"], "rb")
        ctypes.CDLL(None).flock(self.file.fileno(), fcntl.LOCK_EX)
    def teardown(self):
        self.file.close()
    def time_locks(self):
        spin(0.01)
"""
    )
    toy.trace.touch()
    os.utime(toy.trace, (0, 0))
    report = toy.json("compare", toy.commit(), toy.commit(), "-a", "max_rounds=1", status=4)
    # How many calls `spin` makes depends on the machine's speed, so that counter may move.
    (row,) = (each for each in report["rows"] if each["metric"] == "value")
    assert (row["method"], row["whole_turns"], row["failure"]) == (
        "turns",
        "failed beside a partner",
        None,
    )


def test_time_spent_paused_does_not_count_towards_the_timeout(toy):
    toy.suite(PRELUDE + "class Fit(Base):\n    def time_fit(self):\n        spin(0.08)")
    commits = [toy.commit() for _ in range(12)]
    # Together they take 3.8 s of one core, and each 0.32 s.
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}
    toy.stepwatch("run", *commits, "-a", "timeout=2.5", "-a", "repeat=4", **one_core)
    assert {each["method"] for each in toy.logged("round")} == {"slices"}


def test_a_flag_turns_sharing_off_and_the_code_is_not_blamed_for_the_step(toy):
    toy.suite(PRELUDE + "class Fit(Base):\n    def time_fit(self):\n        spin(0.01)")
    toy.stepwatch("run", *(toy.commit() for _ in range(6)), "--no-share-core")
    assert {each["method"] for each in toy.logged("round")} == {"turns"}
    # As a busy runner would have read them before there were slices.
    (log,) = toy.results.glob("*/batches/*.jsonl")
    entries = toy.entries(log)
    for round in (each["round"] for each in entries if "round" in each):
        del round["method"], round["load"]
        round["samples"] = [0.005, 0.005]
    log.write_text("".join(json.dumps(each) + "\n" for each in entries))
    for path in toy.results.glob("box/*-*.json"):
        path.unlink()

    toy.stepwatch("run", *(toy.commit() for _ in range(6)))
    assert toy.logged("round")[-1]["method"] == "slices"
    changes = toy.json("detect", "--check")["changes"]
    assert [each for each in changes if each["metric"] == "value"] == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL, "with its helpers"])
def test_no_process_stays_stopped_or_alive(toy, how):
    toy.suite(
        PRELUDE
        + """
class Fit(Base):
    repeat = 10_000
    def setup(self):
        if not hasattr(self, "child"):
            self.child = subprocess.Popen(["sleep", "600"])
            trace(os.getpid(), self.child.pid, os.getppid())
    def time_fit(self):
        spin(0.05)
"""
    )
    commits = toy.commit(), toy.commit()
    process = toy.start("run", *commits, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    wait_until(lambda: len(toy.traced()) == 4)
    rounds = [line.split() for line in toy.traced()[2:]]
    wait_until(lambda: any(state_of(child) == "T" for _, child, _ in rounds))
    if how == "with its helpers":
        process.send_signal(signal.SIGSTOP)
        for *_, worker in rounds:
            os.kill(int(worker), signal.SIGKILL)
    process.send_signal(how if how == signal.SIGINT else signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not any(is_running(pid) for each in rounds for pid in each))
    assert toy.logged("round") == []


def test_many_gaps_are_filled_at_once_and_every_neighbour_is_counted(toy):
    toy.suite(
        PRELUDE + "class Fit(Base):\n    def time_fit(self):\n        spin(0.001), toy.work()"
    )
    commits = [toy.commit() for _ in range(21)]
    toy.stepwatch("run", *(commit for i, commit in enumerate(commits) if i % 3 != 1))
    assert all("counters" in each for each in toy.logged("round"))
    assert toy.json("run", *commits)["measured"] == commits[1::3]
