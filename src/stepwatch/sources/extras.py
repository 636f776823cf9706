"""Which of a project's optional packages a failure asks for. No name is guessed."""

import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.utils import canonicalize_name

from stepwatch.model.records import Failure
from stepwatch.sources.requirements import extras_in, extras_named, package_in

_IMPORTED_AS = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "grpcio": "grpc",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "pil",
    "protobuf": "google-protobuf",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}
_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_COMPLAINT = re.compile(
    r"(?im)^.*(\b(install(ed)?|requires?|required|missing|needs?|not (found|available))\b"
    r"|ImportError).*"
)
_WORD = re.compile(r"\w[\w.-]*\w(?:\[[\w ,-]+\])?")


def is_imported_as(package: str, module: str) -> bool:
    """Whether a package is known or named to offer a module, as PyYAML offers yaml."""
    bare = re.sub(r"^python-|^py-?|-(python|py)$", "", package)
    return canonicalize_name(module) in (package, bare, _IMPORTED_AS.get(package))


def lacks_a_package(failure: Failure) -> bool:
    text = f"{failure.message}\n{_errors_in(failure.output)}"
    return bool(re.search(r"No module named '?\w+('|$)|\bpip3? install\b", text, re.MULTILINE))


def asked_for(failures: Iterable[Failure], optional: Sequence[str], project: str) -> Iterator[str]:
    """Yield the lines of `optional` that the failures name, the most certain first."""
    texts = [text for each in failures for text in (each.message, _errors_in(each.output))]
    modules = (module for text in texts for module in _NO_MODULE.findall(text))
    complaints = (found[0] for text in texts for found in _COMPLAINT.finditer(text))
    words = [word for complaint in complaints for word in _WORD.findall(complaint)]
    names = [name for module in modules for name in (module, module.partition(".")[0])]
    for name in (*names, *words):
        for line in optional:
            if is_imported_as(package_in(line), package_in(name)):
                yield line
    # The project may name the extra, as in `pip install toy[fast]`.
    extras = {x for word in words if package_in(word) == project for x in extras_in(word)}
    yield from (line for line in optional if extras & extras_named(line))


def _errors_in(output: str) -> str:
    """The last lines of what was printed, without the source lines of tracebacks."""
    return "\n".join([line for line in output.splitlines() if not line.startswith("  ")][-20:])
