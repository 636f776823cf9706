"""`run` and `bisect` on a scratch repository whose commits are successive published releases.

    python evaluation/release_commits.py FOLDER VERSION VERSION... --config FILE --bench REGEX

It stands in for a pure-Python project's own history, where that is too large to have at hand. The
config is used as it is, but for its results, which stay in FOLDER beside the repository.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from configs import movable

from stepwatch.sources.environments.building import declared_requirements
from stepwatch.sources.environments.uv import Uv

PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = {name}
version = {version}
dependencies = {dependencies}

[tool.setuptools.package-data]
"*" = ["*"]
"""


def git(repository: Path, *arguments: str) -> None:
    identity = ("-c", "user.name=releases", "-c", "user.email=releases@example.invalid")
    subprocess.run(["git", "-C", repository, *identity, *arguments], check=True)


def commit_release(repository: Path, package: str, version: str) -> None:
    source = repository / "src"
    shutil.rmtree(source, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        Uv(repository).run_with_index(
            f"{package} {version} cannot be installed",
            *("pip", "install", "--no-deps", "--python", sys.executable),
            *("--target", temporary, f"{package}=={version}"),
        )
        metadata = next(Path(temporary).glob("*.dist-info/METADATA")).read_bytes()
        for module in Path(temporary).glob("*/__init__.py"):
            shutil.copytree(module.parent, source / module.parent.name)
    (repository / "pyproject.toml").write_text(
        PYPROJECT.format(
            name=json.dumps(package),
            version=json.dumps(version),
            dependencies=json.dumps(declared_requirements(metadata)),
        )
    )
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", f"Release {version}")
    git(repository, "tag", f"v{version}")


def make_project(folder: Path, config: Path, versions: list[str]) -> None:
    settings = movable(config)
    repository = folder / "repo"
    repository.mkdir(parents=True)
    git(repository, "init", "--quiet", "--initial-branch", "main")
    for version in versions:
        commit_release(repository, settings["project"], version)
    settings |= {"repo": "repo", "branches": ["main"], "results_dir": "results", "html_dir": "html"}
    settings.pop("show_commit_url", None)
    settings["stepwatch"].pop("site_dir", None)
    (folder / "asv.conf.json").write_text(json.dumps(settings, indent=4))


def stepwatch(folder: Path, *arguments: str) -> int:
    print("$ stepwatch", *arguments, flush=True)
    return subprocess.run([sys.executable, "-m", "stepwatch", *arguments], cwd=folder).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("versions", nargs="+", help="oldest first")
    parser.add_argument("--config", required=True, type=Path)
    parser.add_argument("--bench", required=True)
    options = parser.parse_args()
    folder, versions, bench = options.folder.absolute(), options.versions, options.bench
    if folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    make_project(folder, options.config, versions)
    sys.exit(
        stepwatch(folder, "run", "--last", str(len(versions)), "--bench", bench)
        or stepwatch(folder, "detect")
        # Afresh, or it would lean on what `run` has just measured.
        or stepwatch(folder, "bisect", f"v{versions[0]}..main", "--bench", bench, "--again")
    )


if __name__ == "__main__":
    main()
