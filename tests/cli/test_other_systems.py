"""Kernels and Pythons that differ from the one that runs the tests."""

# gVisor has no clear_refs, no peak in `status` and no schedstat, and spells rchar "char".
SANDBOXED = """
import builtins, io, re
plain_open = open

def sandboxed_open(path, *more, **options):
    if str(path).endswith(("/clear_refs", "/schedstat")):
        raise FileNotFoundError(path)
    file = plain_open(path, *more, **options)
    if path == "/proc/self/status":
        return io.StringIO(re.sub("VmHWM.*", "", file.read()))
    if path == "/proc/self/io":
        return io.StringIO(file.read().replace("rchar:", "char: "))
    return file

builtins.open = sandboxed_open

def time_copy():
    with open("file", "wb") as file:
        file.write(bytes(5000))
    with open("file", "rb") as file:
        file.read(3000), file.read()
"""
# Python 3.15 warns like this, and lets the error through.
STRICT = """
import ctypes, os, warnings
warnings.simplefilter("error")
plain_fork = os.fork

def fork():
    if pid := plain_fork():
        warnings.warn("This process is multi-threaded", DeprecationWarning)
    return pid

os.fork = fork
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)

def track_one():
    return 1
"""


def test_a_sandbox_costs_only_the_counter_that_it_does_not_report(toy):
    toy.commit()
    toy.suite(SANDBOXED)
    said = toy.stepwatch("run").stderr
    assert said.count("Left out, since this system does not report them: peak_memory\n") == 1
    counters = toy.rounds("time_copy")[0]["counters"]
    assert counters.keys() == {"calls", "major_faults", "bytes_read", "bytes_written"}
    assert (counters["bytes_read"], counters["bytes_written"]) == (5000, 5000)


def test_a_command_too_small_for_a_peak_of_its_own_is_not_put_down_to_the_system(toy):
    toy.commit()
    assert "Left out" not in toy.stepwatch("run", "--command", "python -c pass").stderr


def test_a_suite_with_a_native_thread_may_make_warnings_fatal(toy):
    commit = toy.commit()
    toy.suite(STRICT)
    toy.stepwatch("run")
    assert toy.values(commit) == {"track_one": [1]}
