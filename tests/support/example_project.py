"""The project whose story the manual's first page tells."""

import re
import shlex

from support.manual import TOP

PAGE = TOP / "docs/start.md"

BATCHER = """import copy


def pad(example, length):
    example = {copied}(example)
    example["ids"] = example["ids"] + [0] * (length - len(example["ids"]))
    return example


def collate(examples):
    length = max(len(example["ids"]) for example in examples)
    return [[int(each) for each in pad(example, length)["ids"]] for example in examples]
"""


def file_on_the_page(name):
    return re.search(rf"```python\n(# {name}\n.*?)```", PAGE.read_text(), re.DOTALL)[1]


def shown(command):
    """Its arguments on the page, and what the page says that it prints."""
    pattern = rf"```\n\$ stepwatch ({command}[^\n]*)\n(.*?)```"
    line, output = re.search(pattern, PAGE.read_text(), re.DOTALL).groups()
    return shlex.split(line), output


def says_as_shown(printed, command, *phrases):
    for phrase in phrases:
        assert phrase in shown(command)[1]
        assert phrase in printed


class ExampleProject:
    def __init__(self, toy):
        self._toy = toy
        toy.folder = toy.repo
        toy.git("remote", "add", "origin", "https://example.invalid/batcher.git")
        self.write("pyproject.toml", '[project]\nname = "batcher"\nversion = "1"\n')
        self.write("batcher/__init__.py", BATCHER.format(copied="dict"))
        self.commit("Pad and collate examples")

    def write(self, name, text):
        (self._toy.repo / name).parent.mkdir(exist_ok=True)
        (self._toy.repo / name).write_text(text)

    def commit(self, subject):
        self._toy.git("add", "-A")
        self._toy.git("commit", "-q", "-m", subject)
        return self._toy.git("rev-parse", "HEAD")

    def add_the_benchmark(self):
        self.write("benchmarks/collating.py", file_on_the_page("benchmarks/collating.py"))
        self.commit("Watch for slowdowns")

    def open_the_pull_request(self):
        self._toy.git("switch", "-q", "-c", "safer-padding")
        self.write("batcher/__init__.py", BATCHER.format(copied="copy.deepcopy"))
        return self.commit("Leave the caller's examples alone")

    def merge_it_and_go_on(self):
        self._toy.git("switch", "-q", "main")
        self._toy.git("merge", "-q", "safer-padding")
        for number in range(1, 9):
            self.write("README.md", f"Draft {number}")
            self.commit("Reword the README")
