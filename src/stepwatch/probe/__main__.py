"""`parent FD MODULE...` serves the controlling process; `task` and `timeraw` do one job each."""

import sys


def main(mode: str, *arguments: str) -> None:
    # Each mode imports only what it needs, to leave a fresh process fresh.
    if mode == "parent":
        from .parent import serve_revisions

        serve_revisions(int(arguments[0]), arguments[1:])
    elif mode == "task":
        from .tasks import perform_fresh

        perform_fresh(arguments[0])
    else:
        at_start = set(sys.modules)
        from .timeraw import count_statement

        count_statement(arguments[0], at_start)


if __name__ == "__main__":
    main(*sys.argv[1:])
