"""Which of a project's files are sources for a compiler."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

NOT_PROJECT_CODE = re.compile(
    r"tests?|testing|docs?|examples?|benchmarks?|asv_\w+|scripts|tools|setup|conftest|noxfile"
)
_COMPILERS = {
    **dict.fromkeys((".c", ".pyx"), "cc"),
    **dict.fromkeys((".cc", ".cpp", ".cxx"), "c++"),
    **dict.fromkeys((".f", ".f90"), "gfortran"),
    ".cu": "nvcc",
    ".rs": "cargo",
}
SOURCE_SUFFIXES = tuple(_COMPILERS)


def compilers_for(files: Iterable[str]) -> list[str]:
    paths = (PurePosixPath(file.lower()) for file in files)
    own = (path for path in paths if not any(map(NOT_PROJECT_CODE.fullmatch, path.parts[:-1])))
    return sorted({_COMPILERS[path.suffix] for path in own if path.suffix in _COMPILERS})
