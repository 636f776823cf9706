"""Packaging files whose wheel builds with no index, by the setuptools that the tests have."""

from importlib.metadata import distribution

_BACKEND = f"""
import sys
sys.path.append({str(distribution("setuptools").locate_file(""))!r})
from setuptools.build_meta import build_wheel
"""
_BUILD_SYSTEM = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["_build"]
"""


def packaged(project="", *, name="toy", setup=None, folder="."):
    """`project` goes on in the [project] table. With `setup`, that setup.py says it all."""
    table = "" if setup else f'[project]\nname = "{name}"\nversion = "1.0"\n{project}\n'
    files = {"pyproject.toml": _BUILD_SYSTEM + table, "_build/backend.py": _BACKEND}
    files |= {"setup.py": f"from setuptools import setup\n{setup}"} if setup else {}
    return {f"{folder}/{path}": text for path, text in files.items()}
