"""What is read from scripts and notebooks before any of them runs."""

import pytest
from support.notebooks import notebook

from stepwatch.config.notebooks import read_notebook
from stepwatch.config.project import Project
from stepwatch.config.settings import Settings, StepwatchSettings
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import UsageError
from stepwatch.sources.inline_requirements import inline_requirements


@pytest.fixture
def project_of(tmp_path):
    def project_of(name, text, arguments=""):
        (tmp_path / name).write_bytes(text.encode())
        (tmp_path / "pyproject.toml").write_text('[project]\nname = "My_Toy"')
        ours = StepwatchSettings(script=[name + arguments])
        return Project(Settings(project="toy", stepwatch=ours), tmp_path)

    return project_of


HEADER = """#!/usr/bin/env -S uv run
# /// script
# requires-python = ">=3.9"
# dependencies = [
#   "my-toy[fast] @ git+https://example.invalid/toy.git@main",
#   "old<2; python_version < '3.10'",
#   "old>=2; python_version >= '3.10'",
#   "private",
# ]
#
# [tool.uv.sources]
# private = { git = "https://example.invalid/private", tag = "v1" }
# ///
# ///
"""


@pytest.mark.parametrize("text", [HEADER, "\ufeff" + HEADER.replace("\n", "\r\n")])
def test_a_header_asks_for_all_but_the_project(project_of, text):
    found = inline_requirements(project_of("repro.py", text))
    assert [*found.lines.values()] == [
        'old<2; python_version < "3.10"',
        'old>=2; python_version >= "3.10"',
        "private @ git+https://example.invalid/private@v1",
    ]
    assert found.extras == {"fast"}


@pytest.mark.parametrize("line", ["dependencies = [", "dependencies = 'a'", "dependencies=['a b']"])
def test_a_header_that_is_not_valid_is_named(project_of, line):
    with pytest.raises(UsageError, match=r"block of .*repro\.py is not valid"):
        inline_requirements(project_of("repro.py", f"# /// script\n# {line}\n# ///"))


def test_a_notebook_asks_for_what_it_would_install_and_installs_nothing(project_of, tmp_path):
    (tmp_path / "needs.txt").write_text("# Comment\nlisted >= 2  # Why\n-r needs.txt\n")
    cells = (
        "!pip install -qU 'one>=1' -i https://example.invalid two \\\n  three > /dev/null",
        "!{sys.executable} -m pip install -e '.[fast]' -r needs.txt && echo kept",
        "%%bash\nsudo apt-get -y install libfoo\nuv pip install four",
        "pip install git+https://example.invalid/org/my_toy.git@main#egg=my-toy[all]",
        "%conda install -y pytorch\nfrom IPython.display import HTML",
    )
    project = project_of("nb.ipynb", notebook(*cells), " -- --optim sgd")
    found, suite = inline_requirements(project), SuiteSources.of(project)
    assert [*found.lines.values()] == ["one>=1", "two", "three", "listed >= 2", "four", "ipython"]
    assert found.extras == {"fast", "all"}
    assert not suite.mentions("install")
    assert suite.mentions("echo kept") and suite.mentions("--optim")


def test_python_that_looks_like_a_magic_stays_and_lines_keep_their_numbers(tmp_path):
    python = 'a = (7\n%b\n!= 1)\ntext = """\n!ls\n%time x\nwhy?\n"""\nc = 7 \\\n%b\nls = 1'
    magics = "for i in x:\n    %time y = f(i)\n    !echo \\\n      a\nz = %time g()\nlast"
    (path := tmp_path / "nb.ipynb").write_text(notebook(python, ("raw", "?"), magics))
    cells = read_notebook(path).cells
    assert cells[1] == python
    lines = cells[3].split("\n")
    assert (lines[1], lines[4], lines[5]) == ("    y = f(i)", "z = g()", "last")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<<<<<<< HEAD", "is no notebook of format 4"),
        ('{"worksheets": []}', "it has no list of cells"),
        (notebook("x <- 1", language="R"), "is a notebook in R"),
        (notebook(("markdown", "Hello")), "has no code to run"),
        (notebook("", "%%sql\nselect 1"), "cell 2: %%sql works only in IPython"),
    ],
)
def test_a_notebook_that_cannot_run_says_why(tmp_path, text, message):
    (path := tmp_path / "nb.ipynb").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_notebook(path)
