"""The README's commands work."""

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
