"""Forking and preloading must not change what a benchmark sees."""

import sys

import pytest
from support.toy import write_files

HEAVY = "import os\nOBJECTS = [[i] for i in range(50_000)]\nTHREADS = os.getenv('OMP_NUM_THREADS')"


@pytest.fixture
def preloading(toy):
    write_files(toy.root, {"extra/heavy.py": HEAVY})
    toy.variables["ASV_PYTHONPATH"] = str(toy.root / "extra")
    toy.variables.pop("OMP_NUM_THREADS", None)
    toy.configure(stepwatch={"source_dirs": ["src"], "preload": ["heavy"]})
    return toy


def launches(toy, benchmark):
    return {each["launch"] for each in toy.rounds(benchmark)}


def test_the_collector_sees_what_was_imported_and_preloaded(preloading):
    toy, commit = preloading, preloading.commit()
    toy.suite("""
        import gc, heavy, toy
        OWN = [[i] for i in range(30_000)]
        def track_lists():
            return sum(type(each) is list for each in gc.get_objects())
    """)
    toy.stepwatch("run")
    assert toy.values(commit)["track_lists"][0] > 80_000
    assert launches(toy, "track_lists") == {"fork"}


def test_a_preloaded_module_is_there_only_for_those_who_import_it(preloading):
    toy, commit = preloading, preloading.commit()
    toy.suite("""
        import os, sys, toy
        def track_loaded():
            return "heavy" in sys.modules
        def track_lazy():
            import heavy
            return len(heavy.OBJECTS)
        class Warm:
            number, repeat, warmup_time = 1, 1, 0.001
            def time_warm(self):
                import heavy
            def time_cold(self):
                import heavy
            time_cold.warmup_time = 0
        def peakmem_without():
            pass
    """)
    toy.stepwatch("run", commit, toy.commit(), "-a", "max_rounds=2")
    values = toy.values(commit)
    assert (values["track_loaded"], values["track_lazy"]) == ([0], [50_000])
    fresh = {name for name in values if launches(toy, name) == {"fresh"}}
    assert fresh == {"track_lazy", "time_cold", "peakmem_without"}


def test_a_thread_count_that_the_suite_sets_reaches_a_preloaded_module(preloading):
    toy, commit = preloading, preloading.commit()
    toy.suite("""
        import os
        os.environ["OMP_NUM_THREADS"] = "3"
        import heavy, toy
        def track_threads():
            return int(heavy.THREADS or 0)
    """)
    assert "OMP_NUM_THREADS too late" in toy.stepwatch("run").stderr
    assert toy.values(commit) == {"track_threads": [3]}


def test_the_probe_brings_no_numpy_with_it(toy):
    commit = toy.commit()
    toy.suite("import sys, toy\ndef track_numpy():\n    return 'numpy' in sys.modules")
    toy.stepwatch("run", "--python", sys.executable)
    assert toy.values(commit) == {"track_numpy": [0]}


def test_a_seed_that_the_suite_sets_holds_in_its_rounds(toy):
    commit = toy.commit()
    toy.suite("import random, toy\nrandom.seed(42)\ndef track_draw():\n    return random.random()")
    toy.stepwatch("run")
    assert toy.values(commit) == {"track_draw": [0.6394267984578837]}


def test_revisions_draw_the_same_unseeded_input(toy):
    toy.suite("import random, toy\nN = random.random()\ndef track_input():\n    return N")
    commit = toy.commit()
    (row,) = toy.json("compare", commit, commit)["rows"]
    assert (row["verdict"], row["ratio"]) == ("same", 1)


@pytest.mark.parametrize("where", ["import", "setup_cache"])
def test_the_luck_of_one_import_is_no_change(toy, where):
    """Of the imports' draws, the first two are far apart and all later ones equal."""
    toy.suite(f"""
        import os, toy
        def draw():
            with open(os.environ["TRACE"], "a") as file:
                file.write("x"), file.flush()
                return 13 if os.lseek(file.fileno(), 0, os.SEEK_CUR) == 1 else 10
        DRAWN = draw() if {where == "import"} else None
        class Suite:
            def setup_cache(self):
                return DRAWN or draw()
            def track_input(self, drawn):
                return drawn
    """)
    commits = toy.commit(), toy.commit()
    toy.stepwatch("run", *commits)
    assert toy.json("detect")["changes"] == []
    toy.trace.unlink()
    (row,) = toy.json("compare", *commits)["rows"]
    assert row["verdict"] == "same"


def test_a_name_that_is_drawn_at_import_collides_with_no_other_revisions(toy):
    toy.suite("""
        import os, random, toy
        os.mkdir(f"{os.environ['TRACE']}-{random.getrandbits(48)}")
        def track_one():
            return 1
    """)
    commits = toy.commit(), toy.commit()
    for _ in range(2):
        assert toy.json("run", "--again", *commits)["failures"] == []
