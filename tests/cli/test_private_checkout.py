"""Scripts, commands and tests run among their revision's files, and cannot harm the user's."""

import json
import os
import sys
import textwrap
import venv

import pytest
from support.containers import LANDLOCK, UNSHARE, without, without_root
from support.toy import sleeping, write_files

QUICK = ("--python", sys.executable, "-a", "rounds=2", "-a", "max_rounds=0")
NOTE = """
import os
def note(*words):
    with open(os.environ["TRACE"], "a") as file:
        print(*words, file=file)
"""
SYSTEMS = {"as it is": None, "without root": without_root, "in a container": without(UNSHARE)}


def script(bare, text, name="repro.py"):
    write_files(bare.repo, {name: NOTE + textwrap.dedent(text)})
    return f"--script={name}"


def state(folder):
    """All that a benchmark could change about the files in a folder."""
    return {
        path: (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino)
        for path in folder.rglob("*")
        if ".git" not in path.parts and (found := path.lstat())
    }


def sparse(path, gigabytes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("weights")
    os.truncate(path, int(gigabytes * 2**30))


def test_tracked_files_are_the_revisions_and_untracked_ones_the_users(bare):
    def version(n):
        tool = f"print({n})"
        return {"configs/a.txt": f"{n}", "recipes/__init__.py": f"N = {n}", "tool.py": tool}

    old = bare.commit(sleeping(0) | version(1) | {"gone.txt": ""})
    bare.git("rm", "-q", "gone.txt")
    new = bare.commit(version(2) | {"added.py": ""})
    write_files(bare.repo, version(3) | {"configs/mine.txt": "mine", "recipes/unborn.py": ""})
    flag = script(
        bare,
        """
        import importlib.util, subprocess, sys, recipes
        def said(*command):
            return subprocess.getoutput(" ".join(command))
        modules = [bool(importlib.util.find_spec(x)) for x in ("added", "recipes.unborn")]
        said("git push origin HEAD:refs/heads/pushed")
        files = open("configs/a.txt").read(), open("configs/mine.txt").read()
        note(said("git rev-parse HEAD"), said("git diff --name-only HEAD") or "clean", *files,
             recipes.N, said(sys.executable, "tool.py"), os.path.exists("gone.txt"), *modules)
        """,
    )
    bare.stepwatch("run", old, new, flag, *QUICK)
    assert set(bare.traced()) == {
        f"{old} clean 1 mine 1 1 True False False",
        f"{new} clean 2 mine 2 2 False True False",
    }
    assert bare.git("branch", "--list", "pushed") == ""


FINDER = """
import importlib.machinery, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        folder = "/".join([{source!r}, *name.split(".")[:-1]])
        return importlib.machinery.PathFinder.find_spec(name, [folder])
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("way", ["path", "finder"])
def test_an_editable_install_leads_to_the_revision_and_not_to_the_work_tree(bare, way):
    old = bare.commit(sleeping(0) | {"plugins/both/__init__.py": "N = 1"})
    later = dict.fromkeys(("toy/fast.py", "plugins/added/__init__.py"), "")
    bare.commit(later | {"plugins/both/__init__.py": "N = 2"})
    venv.create(environment := bare.repo / ".venv", symlinks=True)
    (site,) = environment.glob("lib/*/site-packages")
    write_files(site, {"dependency.py": ""})
    for number, source in enumerate(map(str, (bare.repo, bare.repo / "plugins"))):
        line = source if way == "path" else f"import finder{number}"
        files = {f"{number}.pth": line, f"finder{number}.py": FINDER.format(source=source)}
        write_files(site, files)
    text = """
        import both, dependency, importlib.util
        note(both.N, *(importlib.util.find_spec(x) for x in ("toy.fast", "added")))
    """
    flags = (script(bare, text), "--command=python repro.py", "--python", environment, *QUICK[2:])
    bare.stepwatch("run", old, *flags)
    assert set(bare.traced()) == {"1 None None"}


def test_a_command_finds_what_it_names_above_the_project_and_cannot_delete_it(bare):
    (user := bare.root / "user").mkdir()
    bare.repo = bare.folder = bare.repo.rename(user / "repo")
    bare.commit(sleeping(0))
    write_files(user, {"corpus/a": "a", "b.csv": "b", "part1": "c", "shelf/d": ""})
    reading = "i=1; echo $(cat ../*.csv ../part$i; ls ../shelf; cd .. && cat corpus/a) >> $TRACE"
    before = state(user)
    bare.stepwatch("run", f"--command={reading}; cd .. && rm -r corpus shelf repo", *QUICK)
    assert (state(user), set(bare.traced())) == (before, {"bcd a"})


def test_a_clone_that_holds_the_temporary_folder_keeps_its_inputs(bare):
    bare.commit(sleeping(0, "def load():\n    return open('inputs/a').read()"))
    caches = ("hub/CACHEDIR.TAG", "stale/CACHEDIR.TAG")
    write_files(bare.repo, dict.fromkeys(("inputs/a", "hub/b", "scratch/c", *caches), "mine"))
    bare.variables["TMPDIR"] = str(bare.repo / "scratch")
    text = "import toy\nnote(toy.load(), open('hub/b').read(), os.path.exists('sta' + 'le'))"
    bare.stepwatch("run", script(bare, text), *QUICK)
    assert set(bare.traced()) == {"mine mine False"}


VANDAL = """
import shutil
seen = [os.path.join(top, x) for top, _, files in os.walk(".") for x in files if x[-1] != "c"]
note(sorted(x for x in seen if "ckpt" not in x), len(seen), open("runs.csv").read(),
     open("../shelf/b.txt").read(), open("linked/c.txt").read(), open("tracked.txt").read())
open("runs.csv", "a").write("more")
for path in ("model.pt", "tracked.txt", "../shelf/b.txt", "linked/c.txt", "../new.txt"):
    open(path, "w").write("spoilt")
os.chmod("model.pt", 0)
shutil.rmtree("checkpoints"), shutil.rmtree("../shelf"), os.remove("linked/c.txt")
os.rename("toy", ".hidden/toy"), os.symlink("/", "toy"), os.chmod(".hidden", 0o500)
"""


@pytest.mark.parametrize("kind", ["script", "command", "pytest"])
def test_every_round_starts_from_the_same_files_and_the_users_stay(bare, kind):
    user = bare.root / "user"
    user.mkdir()
    bare.repo = bare.folder = bare.repo.rename(user / "repo")
    for _ in range(2):
        bare.commit(sleeping(0) | {"tracked.txt": "tracked"})
    inputs = {"model.pt": "days", "runs.csv": "run", ".hidden/a": "", "../shelf/b.txt": "above"}
    write_files(bare.repo, inputs | {f"checkpoints/{i}.ckpt": "" for i in range(250)})
    write_files(user, {"far/away/c.txt": "far"})
    (bare.repo / "linked").symlink_to(user / "far/away")
    flag = script(bare, VANDAL)
    if kind == "command":
        flag = f"--command={sys.executable} repro.py"
    elif kind == "pytest":
        test = f"def test_it(benchmark):\n    exec({NOTE + VANDAL!r}, {{}})\n    benchmark(int)"
        write_files(bare.repo, {"test_it.py": test})
        flag = "--pytest=test_it.py"
    before = state(user)
    bare.stepwatch("run", "main~1", "main", flag, *QUICK, preexec_fn=without_root)
    assert state(user) == before
    assert len(bare.traced()) >= 4
    (start,) = set(bare.traced())
    assert start.endswith("run above far tracked")


def test_the_package_finds_inputs_beside_itself_and_keeps_nothing_there(bare):
    package = """
        import pathlib
        ROOT = pathlib.Path(__file__).parents[2]
        def work():
            (ROOT / "src/toy/cache").mkdir()
            return (ROOT / "data/mine.txt").read_text()
    """
    bare.commit({"src/toy/__init__.py": package})
    write_files(bare.repo, {"data/mine.txt": "mine"})
    bare.stepwatch("run", script(bare, "import toy\nnote(toy.work())"), *QUICK)
    assert set(bare.traced()) == {"mine"}


def test_what_imports_write_is_there_for_the_work_but_not_for_the_next_import(bare):
    settings = "import os\nos.mkdir('logs')\nopen('logs/made', 'w').write('at import')"
    bare.commit(sleeping(0) | {"settings.py": settings})
    flag = script(bare, "import settings\nnote(open('logs/made').read())\nos.remove('logs/made')")
    bare.stepwatch("run", flag, *QUICK)
    assert set(bare.traced()) == {"at import"}


@pytest.mark.parametrize("system", SYSTEMS)
def test_large_inputs_are_read_where_they_lie_and_stay_safe(bare, system):
    bare.commit(sleeping(0) | {"data/.gitkeep": ""})
    sparse(bare.repo / "data/train/big.bin", 20)
    write_files(bare.repo, {f"corpus/{i}": "" for i in range(2098)} | {"../far/a": "far"})
    (bare.repo / "corpus/latest").symlink_to(bare.repo / "corpus/0")
    (bare.repo / "corpus/far").symlink_to("../../far")
    flag = script(
        bare,
        """
        import shutil
        (path,) = (os.path.join(top, x) for top, _, xs in os.walk("data") for x in xs if "bin" in x)
        many = "cor" + "pus"
        far = f"{many}/f" + "ar/a"
        note(os.stat(path).st_ino, open(path).read(7), len(os.listdir(many)), open(far).read())
        for harm in (lambda: open(path, "w"), lambda: os.truncate(path, 0),
                     lambda: os.remove(os.path.realpath(path)), lambda: os.remove(f"{many}/1"),
                     lambda: open(f"{many}/lat" + "est", "w").write("#"), lambda: open(far, "w"),
                     lambda: open(f"{many}/../pyproject.toml", "a").write("#")):
            try:
                harm()
            except OSError:
                pass
        open("data/train/index", "x").close()
        shutil.rmtree("data")
        """,
    )
    before = state(bare.repo)
    bare.trace.touch()  # Landlock allows no new file in the folders above a guarded one.
    bare.stepwatch("run", flag, *QUICK, preexec_fn=SYSTEMS[system])
    assert state(bare.repo) == before
    inode = (bare.repo / "data/train/big.bin").stat().st_ino
    assert set(bare.traced()) == {f"{inode} weights 2100 far"}


@pytest.mark.parametrize("kind", ["--script=", "--command=python "])
def test_a_large_input_that_the_benchmark_rewrites_is_copied_after_all(bare, kind):
    bare.commit(sleeping(0))
    sparse(bare.repo / "weights.pt", 0.04)
    write_files(bare.repo, {f"shards/{i}": "" for i in range(2100)})
    script(
        bare,
        """
        import shutil
        with open("wei" + "ghts.pt", "r+") as file:
            first, _ = file.read(7), file.seek(0)
            file.write("spoilt")
        shutil.rmtree("sha" + "rds")
        note(first)
        """,
    )
    before = state(bare.repo)
    bare.stepwatch("run", f"{kind}repro.py", *QUICK, "-a", "repeat=1", "-b", "work|command")
    assert (state(bare.repo), set(bare.traced())) == (before, {"weights"})


def test_inputs_may_be_links_to_many_large_files_or_into_gits_folder(bare):
    bare.commit(sleeping(0))
    write_files(bare.repo, {".git/annex/objects/key": "annexed", "subset/list": ""})
    (bare.repo / "scan.nii").symlink_to(".git/annex/objects/key")
    bare.git("add", "scan.nii")
    bare.git("commit", "-qm", "Annex")
    for number in range(60):
        sparse(bare.root / f"store/{number}", 1)
        (bare.repo / f"subset/{number}").symlink_to(bare.root / f"store/{number}")
    text = """
        note(open("scan.nii").read(), open("subset/59").read(7), os.access("subset/59", os.W_OK))
    """
    bare.stepwatch("run", script(bare, text), *QUICK)
    assert set(bare.traced()) == {"annexed weights False"}


def test_what_cannot_be_kept_safe_is_refused_by_name(bare):
    bare.commit(sleeping(0))
    sparse(bare.repo / "data/train/big.bin", 20)
    before = state(bare.repo)
    said = bare.error("run", "--command=echo > data/train/big.bin", *QUICK, status=3)
    assert f"{bare.repo}/data/train/big.bin, which is too large" in said
    assert state(bare.repo) == before

    flag, unguarded = script(bare, "note('ran')"), without(UNSHARE, LANDLOCK)
    refused = bare.stepwatch("run", flag, *QUICK, status=3, preexec_fn=unguarded)
    assert f"{bare.repo}/data is too large" in refused.stderr
    assert bare.traced() == []
    os.truncate(bare.repo / "data/train/big.bin", 100)
    bare.stepwatch("run", flag, *QUICK, preexec_fn=unguarded)
    assert set(bare.traced()) == {"ran"}


def test_a_script_outside_the_clone_has_its_own_files_beside_it(bare):
    bare.commit(sleeping(0) | {"a.txt": "tracked"})
    write_files(bare.root, {"bug/helper.py": "WORD = 'helped'", "bug/b.txt": "beside"})
    text = """
        import helper, pathlib
        beside = pathlib.Path(__file__).with_name("b.txt")
        note(helper.WORD, beside.read_text(), open("a.txt").read())
        beside.unlink()
    """
    flag, before = script(bare, text, "../bug/repro.py"), state(bare.root / "bug")
    bare.stepwatch("run", flag, *QUICK)
    bare.folder = bare.root / "bug"
    bare.stepwatch("run", "--again", "--repo", bare.repo, flag, *QUICK)
    assert (state(bare.root / "bug"), set(bare.traced())) == (before, {"helped beside tracked"})


def test_submodules_and_large_files_are_those_of_the_revision(bare):
    inner, commits = bare.root / "inner", []
    bare.git("init", "-q", inner)
    for number in "12":
        write_files(inner, {"n.txt": number})
        bare.git("-C", inner, "add", "n.txt")
        bare.git("-C", inner, "commit", "-qm", number)
    bare.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner, "inner")
    for number, at in (("1", "HEAD~"), ("2", "-")):
        bare.git("-C", "inner", "checkout", "-q", at)
        bare.git("add", "inner")
        oid = number * 64
        write_files(bare.repo, {f".git/lfs/objects/{oid[:2]}/{oid[:2]}/{oid}": f"large{number}"})
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 6\n"
        commits.append(bare.commit(sleeping(0) | {"w.bin": pointer}))
    flag = script(bare, "note(open('inner/n.txt').read(), open('w.bin').read())")
    bare.stepwatch("run", *commits, flag, *QUICK)
    assert set(bare.traced()) == {"1 large1", "2 large2"}


def test_tests_bring_their_data_and_settings_to_every_revision(bare):
    old = bare.commit(sleeping(0) | {"tests/a.txt": "old", "pytest.ini": "[pytest]\naddopts = -?"})
    bare.git("rm", "-q", "pytest.ini")
    test = """
def test_it(benchmark):
    note(open("tests/a.txt").read())
    benchmark(int)
"""
    new = bare.commit({"tests/a.txt": "new", "tests/test_it.py": NOTE + test})
    bare.stepwatch("run", old, new, "--pytest=tests", *QUICK)
    assert set(bare.traced()) == {"new"}


def test_a_function_outside_the_package_is_explained_with_its_edit(bare):
    source = "import time\ndef fit():\n    time.sleep({})\n"
    for seconds in (0.01, 0.08):
        bare.commit(sleeping(0) | {"recipes/__init__.py": source.format(seconds)})
    flags = (script(bare, "import recipes\nrecipes.fit()"), "-b", "work", "--explain", *QUICK[:2])
    (row, *_) = bare.json("compare", "main~1", "main", *flags, status=1)["rows"]
    assert "time.sleep(0.08)" in json.dumps(row["explanation"][0])
