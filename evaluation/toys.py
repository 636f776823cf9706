"""Generated projects, and a busy machine, for the programs that time real work."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

VARIABLES = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
# asv keeps its machines in the home folder, where this one has no business.
ASV = [
    sys.executable,
    "-c",
    "from asv import machine, main\n"
    "machine.MachineCollection.get_machine_file_path = lambda: 'machines.json'\n"
    "main.main()",
]

# For stock asv: build nothing, and put the checkout on the path.
_ON_THE_PATH = (
    'python -c "import os, site, sys; '
    "print(os.path.join(sys.argv[1], 'src'), flush=True, "
    "file=open(os.path.join(site.getsitepackages()[0], 'revision.pth'), 'w'))\" {build_dir}"
)


def write_project(
    folder: Path, sources: Sequence[str], suite: str, settings: Mapping[str, Any], **ours: Any
) -> list[str]:
    """A commit for each source of the module `toy`. Returns their hashes."""
    config = {
        "version": 1,
        "project": "toy",
        "repo": ".",
        "branches": ["main"],
        "environment_type": "virtualenv",
        "build_command": [],
        "uninstall_command": [],
        "install_command": [_ON_THE_PATH],
        "launch_method": "forkserver",
        "stepwatch": {"source_dirs": ["src"], **ours},
    }
    files = {
        "asv.conf.json": json.dumps(config | dict(settings)),
        "benchmarks/__init__.py": "",
        "benchmarks/suite.py": suite,
        "src/toy.py": "",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content))

    def git(*arguments: str) -> str:
        identity = ("-c", "user.name=stepwatch", "-c", "user.email=stepwatch@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)

    git("init", "-q", "-b", "main")
    for number, source in enumerate(sources):
        (folder / "src/toy.py").write_text(textwrap.dedent(source))
        git("add", "src")
        git("commit", "-q", "--allow-empty", "-m", f"Revision {number}")
    return git("rev-list", "--reverse", "main").split()


def timed(folder: Path, *command: str | Path, statuses: Sequence[int] = (0,)) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=VARIABLES, capture_output=True, text=True)
    if done.returncode not in statuses:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def stepwatch(folder: Path, *arguments: str) -> tuple[float, Any]:
    """The seconds that it took, and its report."""
    command = (sys.executable, "-m", "stepwatch", *arguments, "--json")
    seconds, output = timed(folder, *command, statuses=(0, 1, 4))
    return seconds, json.loads(output)


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """Two processes a core, which work and rest for uneven spells, as other jobs do."""
    neighbour = (
        "import random, time\n"
        "while True:\n"
        "    end = time.monotonic() + random.expovariate(2)\n"
        "    while time.monotonic() < end: sorted(range(20000), key=str)\n"
        "    time.sleep(random.expovariate(5))"
    )
    command = [sys.executable, "-c", neighbour]
    processes = [subprocess.Popen(command) for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
