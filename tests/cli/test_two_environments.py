"""`--environments`: from two sets of packages to a package, its release, its commit and lines."""

import subprocess
import sys

import pytest
from support.toy import PYPROJECT, Bare, write_files
from uv import find_uv_bin

# The value is exact, and so these tests rest on no timing.
SUITE = "def track_cost():\n    import alpha, beta, gamma\n    return {}"
SUM = "10 * alpha.cost() + beta.cost() + gamma.cost()"


def source(cost, note=""):
    return f"def cost():\n    return {cost}\n\n\ndef other():\n    return '{note}'\n"


@pytest.fixture
def sides(toy, index):
    """Two files, between which three packages move and only `alpha` gets dearer, in 1.2."""
    toy.configure(repo=None, stepwatch={})
    toy.suite(SUITE.format(SUM))
    for name in ("beta", "gamma"):
        for version, day in (("1.0", "2024-01-01"), ("2.0", "2024-06-01")):
            index.publish(name, version, source(1), day=day)
    write_files(toy.folder, {"old.txt": "alpha==1.0\nbeta==1.0\ngamma==1.0\n"})
    write_files(toy.folder, {"new.txt": "alpha==1.3\nbeta==2.0\ngamma==2.0\n"})
    return "old.txt", "new.txt", "--environments"


def publish_alpha(index, home=None):
    for minor in range(4):
        cost, day = 1 if minor < 2 else 3, f"2024-0{1 + minor}-01"
        index.publish("alpha", f"1.{minor}", source(cost, minor), day=day, home=home)


@pytest.fixture
def upstream(tmp_path):
    """alpha's repository, and the commit that made it dearer."""
    (tmp_path / "upstream").mkdir()
    clone, commits = Bare(tmp_path / "upstream"), []
    for number in range(10):
        files = {"alpha/__init__.py": source(1 if number < 5 else 3, number)}
        files["pyproject.toml"] = PYPROJECT.format(dependencies=[]).replace("toy", "alpha")
        commits.append(clone.commit(files, f"Change {number}"))
        if number % 3 == 0:
            clone.git("tag", f"v1.{number // 3}")
    return clone.repo, commits[5]


def moves(culprit):
    return [(each["name"], each["before"], each["after"]) for each in culprit["packages"]]


def test_from_two_files_to_the_lines_by_the_repository_in_the_metadata(toy, index, sides, upstream):
    publish_alpha(index, upstream[0].as_uri())
    done = toy.stepwatch("bisect", *sides, "--patch", "undo.patch")
    assert done.stdout.startswith(
        f"Found in old.txt → new.txt: alpha 1.0 → 1.3, at {upstream[1][:10]}.\n"
    )
    for text in ("It came in with 1.2.", "This 1 of 2 hunks causes all of it.", "+ return 3"):
        assert text in done.stdout
    assert "Undoing it at v1.3 makes the value 2.7× lower." in done.stdout
    assert "Apply it to alpha v1.3 with `git apply`." in done.stdout
    assert "Confirmed alpha 1.0 → 1.3: 2.7× higher" in done.stderr
    subprocess.run(["git", "apply", toy.folder / "undo.patch"], cwd=upstream[0], check=True)
    assert (upstream[0] / "alpha/__init__.py").read_text() == source(1, 9)
    assert not toy.results.exists()


def test_without_a_repository_it_stops_at_the_release_and_says_how_to_go_on(
    toy, index, sides, upstream
):
    publish_alpha(index)
    report = toy.json("bisect", *sides)
    (culprit,) = report["culprits"]
    assert (culprit["revision"], moves(culprit)) == ("1.2", [("alpha", "1.0", "1.3")])
    assert "To find the commit, add --repo with a clone of it." in report["notes"][0]
    (culprit,) = toy.json("bisect", *sides, "--repo", upstream[0])["culprits"]
    assert (culprit["revision"], culprit["within"]) == (upstream[1], ["1.2"])


def test_packages_that_need_each_other_move_together(toy, index, sides):
    for version, cost in (("1.0", 1), ("2.0", 3)):
        check = f"import gamma\nassert gamma.VERSION == {version!r}, 'they do not fit'\n"
        index.publish("alpha", version, check + source(cost), requires=[f"gamma=={version}"])
    write_files(toy.folder, {"new.txt": "alpha==2.0\nbeta==2.0\n"})
    report = toy.json("bisect", *sides)
    (culprit,) = report["culprits"]
    assert (report["verdict"], culprit["jointly"], report["unmeasured"]) == ("found", "moved", [])
    assert moves(culprit) == [("alpha", "1.0", "2.0"), ("gamma", "1.0", "2.0")]


def test_two_packages_that_are_slow_only_together_are_named_as_a_pair(toy, index, sides):
    publish_alpha(index)
    toy.suite(SUITE.format("10 + 10 * (alpha.VERSION > '1.0' and gamma.VERSION > '1.0')"))
    text = toy.stepwatch("bisect", *sides).stdout
    assert "gamma 1.0 → 2.0 and alpha 1.0 → 1.3 together: 2.0× higher" in text


def test_every_way_to_describe_an_environment_gives_the_same_answer(toy, index, sides):
    publish_alpha(index)

    def uv(*arguments):
        command = [find_uv_bin(), "--no-config", "--quiet", *map(str, arguments)]
        variables = toy.variables | {"UV_DEFAULT_INDEX": index.url}
        subprocess.run(command, cwd=toy.folder, env=variables, check=True)

    pins = (toy.folder / "old.txt").read_text()
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", "-r", "old.txt")
    uv("pip", "compile", "--python", sys.executable, "old.txt", "-o", "pylock.toml")
    project = f'[project]\nname = "mine"\nversion = "1"\ndependencies = {pins.split()}'
    write_files(toy.folder, {"mine/pyproject.toml": project, "outer.txt": "-r old.txt  # All."})
    uv("lock", "--python", sys.executable, "--project", "mine")
    (toy.folder / "mine/uv.lock").rename(toy.folder / "old.lock")
    (toy.folder / "windows.txt").write_bytes(pins.replace("\n", "\r\n").encode("utf-16"))
    before = {path: path.stat().st_mtime_ns for path in (toy.folder / "venv").rglob("*")}

    asked = [word for name in ("alpha", "beta", "gamma") for word in ("--with", name)]
    for old in ("venv", "pylock.toml", "old.lock", "outer.txt", "windows.txt", "2024-01-15"):
        report = toy.json("compare", old, *sides[1:], *asked, status=1)
        assert report["rows"][0]["levels"] == [12, 32], old
        assert report["notes"] == [
            "They differ in 3 packages: alpha 1.0 → 1.3, beta 1.0 → 2.0, gamma 1.0 → 2.0."
        ]
    assert before == {path: path.stat().st_mtime_ns for path in (toy.folder / "venv").rglob("*")}


def test_a_script_needs_no_config_and_no_clone(toy, index, sides):
    index.publish("alpha", "1.0", "def work():\n    pass")
    index.publish("alpha", "1.3", "def work():\n    raise ValueError('no more')")
    (toy.folder / "asv.conf.json").unlink()
    write_files(toy.folder, {"train.py": "import alpha\nalpha.work()"})
    (culprit,) = toy.json("bisect", *sides, "--script", "train.py")["culprits"]
    assert (culprit["kind"], moves(culprit)) == ("broke", [("alpha", "1.0", "1.3")])


def test_an_ordinary_bisection_goes_on_into_the_dependency(toy, index, upstream):
    publish_alpha(index, upstream[0].as_uri())
    toy.configure(stepwatch={}, repo=None)
    toy.suite("import toy\ndef track_cost():\n    return toy.alpha.cost()")
    index.publish("toy", "1", "import alpha", requires=["alpha==1.0"])
    index.publish("toy", "2", "import alpha", requires=["alpha==1.3"])
    (culprit,) = toy.json("bisect", "--releases", "1..2")["culprits"]
    assert (culprit["revision"], moves(culprit)) == ("2", [("alpha", "1.0", "1.3")])
    assert [each["revision"] for each in culprit["upstream"]] == [upstream[1]]
    assert culprit["lines"]["hunks"][0]["lines"] == ["-    return 1", "+    return 3"]
    assert toy.json("detect")["incidents"][0]["culprit"] == culprit


BACKEND = """
import pathlib, zipfile
def build_wheel(folder, *_, **__):
    pathlib.Path("left-by-the-build").touch()
    with zipfile.ZipFile(f"{folder}/alpha-1.3-py3-none-any.whl", "w") as wheel:
        wheel.write("alpha.py")
        about = "Metadata-Version: 2.1\\nName: alpha\\nVersion: 1.3"
        wheel.writestr("alpha-1.3.dist-info/METADATA", about)
        wheel.writestr("alpha-1.3.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("alpha-1.3.dist-info/RECORD", "")
    return "alpha-1.3-py3-none-any.whl"
"""


def test_a_local_fork_of_the_same_version_is_measured_as_it_is_now_and_only_read(toy, index, sides):
    publish_alpha(index)
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project += '[project]\nname = "alpha"\nversion = "1.3"'
    write_files(toy.folder / "fork", {"pyproject.toml": project, "backend.py": BACKEND})
    write_files(toy.folder, {"old.txt": "-e ./fork ; python_version > '3'\nbeta\ngamma"})
    for cost in (1, 2):
        write_files(toy.folder / "fork", {"alpha.py": source(cost)})
        assert toy.json("compare", *sides, status=1)["rows"][0]["levels"] == [10 * cost + 2, 32]
    assert len([*(toy.folder / "fork").iterdir()]) == 3


def test_a_password_in_an_address_is_neither_shown_nor_kept(toy, index, sides):
    publish_alpha(index)
    address = index.url.replace("://", "://me:hunter2secret@").removesuffix("simple")
    line = f"alpha @ {address}files/alpha-1.3-py3-none-any.whl"
    write_files(toy.folder, {"new.txt": f"{line}\nbeta==1.0\ngamma==1.0"})
    done = toy.stepwatch("bisect", *sides, "--json")
    assert "2.7× higher" in done.stderr
    kept = [x for folder in ("data", "watch/env") for x in (toy.root / folder).rglob("*")]
    texts = [done.stdout, done.stderr, *(repr(x.read_bytes()) for x in kept if x.is_file())]
    assert not any("hunter2secret" in text for text in texts)


def test_a_downgrade_loses_a_commit_and_another_projects_clone_is_not_searched(
    toy, index, sides, upstream
):
    publish_alpha(index)
    report = toy.stepwatch("bisect", "new.txt", "old.txt", sides[2], "--repo", upstream[0]).stdout
    assert f"alpha 1.3 → 1.0, which loses {upstream[1][:10]}: 2.7× lower" in report
    toy.suite(SUITE.format("1 + (beta.VERSION > '1.0')"))
    subprocess.run(["git", "tag", "v2.0"], cwd=upstream[0], check=True)
    assert "is that of alpha" in toy.json("bisect", *sides, "--repo", upstream[0])["notes"][0]


def test_a_file_that_forbids_the_index_gets_nothing_from_it(toy, index, sides):
    publish_alpha(index)
    write_files(toy.folder, {"old.txt": "--no-index\nalpha"})
    assert "old.txt cannot be used" in toy.error("compare", *sides, status=3)
    assert not any("alpha" in each for each in index.requests)


def test_bad_input(toy, index, sides):
    publish_alpha(index)
    write_files(toy.folder, {"list.txt": "Package Version\n------- ---\n", "empty.txt": "# None"})
    write_files(toy.folder, {"poetry.lock": '[[package]]\nname = "a"\n', "odd.txt": "alpha==7"})
    write_files(toy.folder, {"conda.txt": "alpha @ file:///croot/work"})
    refusals = {
        ("old.txt", "--environments"): "name two",
        ("old.txt", "new.txt"): "or add --environments",
        ("old.txt", "old.txt", "--environments"): "have the same packages",
        ("gone.txt", *sides[1:]): "no file, no folder and no date",
        ("benchmarks", *sides[1:]): "no virtual environment",
        ("list.txt", *sides[1:]): "has the line 'Package Version'",
        ("empty.txt", *sides[1:]): "names no package",
        ("poetry.lock", *sides[1:]): "Export it as a requirements file",
        ("2024-01-15", *sides[1:]): "Name them with --with",
        (*sides, "--repo", "benchmarks"): "is not a git repository",
        ("conda.txt", *sides[1:]): "alpha comes from /croot/work, which does not exist",
        (*sides, "--patch", "old.txt/undo.patch"): "--patch cannot write to",
        (*sides, "--releases"): "Drop --releases",
    }
    for arguments, message in refusals.items():
        assert message in toy.error("bisect", *arguments, status=2)
    assert "alpha==7" in toy.error("bisect", "odd.txt", *sides[1:], status=3)
