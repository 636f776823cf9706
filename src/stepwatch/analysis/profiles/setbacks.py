"""Name the graph breaks and recompiles that only the costlier side has, in the user's own code."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from stepwatch.analysis.profiles.profile import Function, Profile, Setback
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.source_text import function_around, line_of
from stepwatch.masking import masked
from stepwatch.model.culprits import OPERATORS, Frame, Inner, Suspect

_COMPILER = re.compile(
    r"torch/(_dynamo|_inductor|_functorch|_subclasses|fx)/|torch/_compile\.py"
    r"|<eval_with_key>|.*torchinductor"
)
_RESUMED = "torch_dynamo_resume_in"


class _Named(NamedTuple):
    suspect: Suspect
    gist: str


def with_setbacks(suspects: Sequence[Suspect], source: SourceDiff) -> list[Suspect]:
    """They replace the compiler's own functions, and lead unless most of the cost is elsewhere."""
    cheap, costly = (source.before, source.after)[:: 1 if source.costlier_after else -1]
    if not (cheap.compiled and (new := _only_in(costly, cheap))):
        return [*suspects]
    gone = not source.costlier_after
    new = [replace(x, edit=source.edit(Function(x.file, x.function)), gone=gone) for x in new]
    own_files = {each.file for each in new if not _is_compilers(each)}
    kept, compilers, within, elsewhere = [], [], 0.0, 0.0
    for suspect in suspects:
        path: list[Suspect | Frame] = [suspect, *suspect.callers]
        if suspect.file == OPERATORS:
            kept.append(suspect)
        elif any(map(_is_compilers, [*path, *suspect.inside])):
            within += abs(suspect.part)
            if _is_compilers_work(path, own_files, costly):
                compilers.append(suspect)
            else:
                kept.append(_without_compiler(suspect))
        else:
            elsewhere += abs(suspect.part)
            kept.append(suspect)
    new[0] = _with_parts_of(compilers, new[0])
    return [*kept, *new] if elsewhere > within else [*new, *kept]


def _with_parts_of(replaced: Sequence[Suspect], setback: Suspect) -> Suspect:
    if all(each.bytes_after is None for each in replaced):
        return replace(setback, seconds=sum((each.seconds for each in replaced), 0.0))
    before = sum(each.bytes_before or 0 for each in replaced)
    after = sum(each.bytes_after or 0 for each in replaced)
    return replace(setback, bytes_before=before, bytes_after=after)


def _only_in(costly: Profile, cheap: Profile) -> list[Suspect]:
    """A setback is the same if its line has only moved, or was edited within its function."""
    new, old = _named(costly), _named(cheap)
    for field in ("code", "function"):
        new, old = _unmatched(new, old, field), _unmatched(old, new, field)
    return [each.suspect for each in new]


def _unmatched(these: list[_Named], others: list[_Named], field: str) -> list[_Named]:
    def key(each: _Named) -> tuple[str, str]:
        return each.gist, getattr(each.suspect, field)

    unused, left = Counter(map(key, others)), []
    for each in these:
        unused[key(each)] -= 1
        if unused[key(each)] < 0:
            left.append(each)
    return left


def _named(profile: Profile) -> list[_Named]:
    # Forked processes repeat their parent's.
    return [*dict.fromkeys(_Named(_suspect(x, profile), x.gist) for x in profile.setbacks)]


def _suspect(setback: Setback, profile: Profile) -> Suspect:
    places = [
        (profile.function(path, function_around(path, line) or name or "<module>"), path, line)
        for path, line, name in reversed(setback.stack)
    ]
    function, path, line = min(
        places,
        key=lambda x: (not profile.is_watched(x[0]), x[0].package == "torch" or x[0].is_harness),
    )
    return Suspect(
        function=function.name,
        file=function.file,
        calls_before=0,
        calls_after=0,
        seconds=0.0,
        line=line,
        code=line_of(path, line),
        setback=setback.kind,
        reason=masked(setback.reason),
    )


def _is_compilers(place: Suspect | Frame | Inner) -> bool:
    return bool(_COMPILER.match(place.file)) or _RESUMED in place.function


def _is_compilers_work(path: list[Suspect | Frame], own_files: set[str], profile: Profile) -> bool:
    """Whether the compiler is nearer to the path's first function than the user's code is."""
    if _is_compilers(path[0]):
        return True
    for each in path:
        if each.file in own_files or profile.is_watched(Function(each.file, each.function)):
            return False
        if _is_compilers(each):
            return True
    return False


def _without_compiler(suspect: Suspect) -> Suspect:
    return replace(
        suspect,
        callers=tuple(each for each in suspect.callers if not _is_compilers(each)),
        inside=() if any(map(_is_compilers, suspect.inside)) else suspect.inside,
    )
