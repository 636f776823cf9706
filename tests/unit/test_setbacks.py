"""Which graph breaks and recompiles are news, and when they lead an explanation."""

import pytest
from support.profiles import counts

from stepwatch.analysis.profiles.profile import read_profiles
from stepwatch.analysis.profiles.setbacks import with_setbacks
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.model.culprits import Frame, Suspect
from stepwatch.report.explanation import sentence

MODEL = "def forward(x):\n    print(x)\n    print(x + 1)\n    return x\n"
DYNAMO = Suspect("CatchErrorsWrapper.__call__", "torch/_dynamo/convert_frame.py", 10, 16, 0.2)
WRAPPER = Frame("compile_wrapper", "torch/_dynamo/eval_frame.py")


@pytest.fixture
def explain(tmp_path):
    def reply(side, source, lines):
        (folder := tmp_path / side).mkdir()
        (folder / "toy.py").write_text(source)
        inner = "/lib/torch/nn/module.py", 7, "apply"
        stacks = ([(f"{folder}/toy.py", line, "forward"), inner] for line in lines or ())
        process = {"setbacks": [("graph break", "No print", "No print", each) for each in stacks]}
        compiled = [] if lines is None else [process, process]
        return counts({}) | {"path": [folder, "/lib"], "root": folder, "compiled": compiled}

    def suspects(before, after, *found, source=MODEL, costlier_after=True):
        profiles = read_profiles(reply("before", MODEL, before), reply("after", source, after))
        return with_setbacks(found, SourceDiff(*profiles, costlier_after))

    return suspects


def test_a_new_break_takes_the_place_and_the_seconds_of_dynamos_functions(explain):
    (only,) = explain([3], [2, 3], DYNAMO)
    assert sentence(only, "this commit") == "forward (toy.py:2): a new graph break; No print"
    assert (only.code, only.seconds) == ("print(x)", 0.2)


@pytest.mark.parametrize("source", [MODEL.replace("forward", "run"), MODEL.replace("(x)", "(y)")])
def test_a_break_that_was_moved_renamed_or_edited_is_no_news(explain, source):
    assert explain([2], [3], DYNAMO, source="\n" + source) == [DYNAMO]


def test_it_takes_the_bytes_of_the_compilers_functions_too(explain):
    nodes = Suspect("Node", "torch/fx/node.py", 1, 9, 0.0, bytes_before=100, bytes_after=900)
    assert [(x.function, x.part) for x in explain([], [2], nodes)] == [("forward", 800)]


def test_breaks_are_not_blamed_where_compiling_itself_is_new(explain):
    assert explain(None, [2], DYNAMO) == [DYNAMO]


def test_a_break_that_went_explains_a_gain(explain):
    (only,) = explain([2], [], costlier_after=False)
    assert "no longer a graph break" in sentence(only, "this commit")


def test_a_larger_cost_outside_the_compiled_code_comes_first(explain):
    found = explain([], [2], Suspect("load", "toy.py", 1, 9, 0.8), DYNAMO)
    assert [each.function for each in found] == ["load", "forward"]


def test_code_that_now_runs_uncompiled_follows_the_break(explain):
    callers = Frame("forward", "toy.py"), WRAPPER
    eager = Suspect("Linear.forward", "torch/nn/linear.py", 0, 9, 0.8, callers=callers)
    first, second = explain([], [2], eager)
    assert (first.setback, second.callers) == ("graph break", callers[:1])
