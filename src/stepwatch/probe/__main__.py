"""`parent FD MODULE...` serves the controlling process; `task` and `timeraw` do one job each."""

import gc
import sys


def main(mode: str, *arguments: str) -> None:
    # Each mode imports only what it needs, to leave a fresh process fresh.
    plain_objects = gc.get_objects()
    if mode == "parent":
        from .heap import hide_all_but
        from .parent import serve_revisions

        hide_all_but(plain_objects)
        serve_revisions(int(arguments[0]), arguments[1:])
    elif mode == "task":
        from .heap import hide_all_but
        from .tasks import perform_fresh

        hide_all_but(plain_objects)
        perform_fresh(arguments[0])
    else:
        plain_objects.clear()
        at_start = set(sys.modules)
        from .timeraw import count_statement

        count_statement(arguments[0], at_start)


if __name__ == "__main__":
    main(*sys.argv[1:])
