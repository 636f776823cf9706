"""The flags that the commands which measure have in common."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from stepwatch.errors import UsageError

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}

Bench = Annotated[
    list[str] | None, Option("--bench", "-b", metavar="REGEX", help="Only these benchmarks.")
]
Releases = Annotated[bool, Option("--releases", help="Revisions are published versions.")]
Package = Annotated[
    str | None, Option(metavar="NAME", help="The name that releases are published under.")
]
Repo = Annotated[
    str | None, Option(metavar="PATH", help="A clone or URL in place of the config's.")
]
Python = Annotated[
    str | None, Option(metavar="PATH", help="Use this environment and install nothing.")
]
Machine = Annotated[
    str | None, Option(metavar="NAME", help="This runner's name [asv's, or the host name].")
]
Attribute = Annotated[
    list[str] | None,
    Option("--attribute", "-a", metavar="KEY=VALUE", help="Override rounds, repeat and such."),
]
ShareCore = Annotated[
    bool, Option(help="Let revisions share a core in slices, where that changes nothing.")
]
Budget = Annotated[str, Option(metavar="TIME", help="The longest to measure for: 90s, 10m or 2h.")]
Profiles = Annotated[
    Path | None, Option(metavar="DIR", file_okay=False, help="Where profiles go [the cache].")
]
Patch = Annotated[
    Path | None,
    Option(metavar="FILE", dir_okay=False, help="Write a patch that undoes the costly lines."),
]
Environments = Annotated[
    bool,
    Option("--environments", help="The sides are requirements files, locks, venvs or dates."),
]
ShardName = Annotated[
    str | None, Option("--shard", metavar="I/N", help="Only this machine's share, from 1/N to N/N.")
]
Script = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Time this script or notebook. Its arguments go last, after --."),
]
Command = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Time this command line, in place of a suite.")
]
Pytest = Annotated[
    list[str] | None, Option(metavar="PATH", help="Time these tests, in place of a suite.")
]
With = Annotated[
    list[str] | None, Option("--with", metavar="REQUIREMENT", help="Add or pin a package.")
]
Env = Annotated[
    list[str] | None, Option(metavar="NAME", help="Only the environments whose names match.")
]


class WithScriptArguments(TyperCommand):
    """Joins what follows `--` to each --script, in the form that a config has too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        own, theirs = args[:end], args[end + 1 :]
        scripts = [
            i
            for i, word in enumerate(own)
            if word.startswith("--script=") or own[:i][-1:] == ["--script"]
        ]
        for i in scripts if theirs else ():
            own[i] += f"{'' if ' -- ' in own[i] else ' --'} {shlex.join(theirs)}"
        return super().parse_args(ctx, own if scripts else args)


def seconds(budget: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?|(\d+(\.\d+)?[hms])+", budget):
        raise UsageError(f"--budget {budget!r} is no length of time. Write 90s, 10m or 1h30m.")
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+)([hms]?)", budget))
