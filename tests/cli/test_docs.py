"""The commands of the README and of the worked examples do what they show."""

from support.example_project import ExampleProject, says_as_shown, shown
from support.manual import TOP, commands_in


def test_the_readmes_commands_work_in_order_on_a_new_project(toy):
    toy.folder = toy.repo
    toy.commit(10, files={"pyproject.toml": '[project]\nname = "toy"\nversion = "1"\n'})
    toy.git("tag", "v1.0")
    *_, culprit, _ = [toy.commit(cost) for cost in (10, 10, 20, 20)]
    toy.git("remote", "add", "origin", "https://example.invalid/toy.git")
    suite = (toy.root / "watch/benchmarks/suite.py").read_text()
    toy.suite(suite.replace("time_work", "time_fit"))

    (toy.repo / "repro.py").write_text("import time, toy\ntime.sleep(toy.COST / 500)")

    said = {}
    for name, *arguments in commands_in((TOP / "README.md").read_text())[0]:
        # init would otherwise build a wheel of this checkout for the workflows.
        more = ["--no-workflows"] if name == "init" else []
        machine = [] if name in ("init", "detect", "publish") else ["--machine", "box"]
        key = "script" if "--script" in arguments else name
        said[key] = toy.stepwatch(name, *arguments, *more, *machine).stdout
    assert culprit[:10] in said["script"]
    assert "1 open regression" in said["detect"]
    assert f"{culprit[:10]}: 2.0× slower" in said["bisect"]
    assert f"Bisection found {culprit[:10]}" in said["nightly"]
    assert "index.html" in said["publish"]


def test_the_pull_request_and_the_night_of_getting_started(toy):
    project = ExampleProject(toy)
    said = toy.stepwatch(*shown("init")[0], "--no-workflows").stdout
    says_as_shown(said, "init", "Adopted batcher (import batcher)", "benchmarks/importing.py")
    project.add_the_benchmark()
    # An import of two milliseconds would take a busy machine minutes to call the same.
    only = "--bench", "collat"
    toy.stepwatch(*shown("nightly")[0], *only)

    culprit = project.open_the_pull_request()
    said = toy.stepwatch(*shown("compare")[0], *only, status=1).stdout
    edit = "+ example = copy.deepcopy(example)"
    says_as_shown(said, "compare", "work tree is slower than", "deepcopy (copy.py): 0 →", edit)

    project.merge_it_and_go_on()
    said = toy.stepwatch(*shown("nightly")[0], *only).stdout
    says_as_shown(said, "nightly", "New tonight:", "Leave the caller's examples", "see deepcopy")
    assert f"Bisection found {culprit[:10]}" in said
