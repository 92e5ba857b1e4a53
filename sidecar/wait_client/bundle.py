"""The wait client as one file: `python -m sidecar.wait_client.bundle > muster-wait.py`."""

import os
import re

MODULES = (
    "../messages/order",
    "disk",
    "output",
    "environment",
    "request",
    "polling",
    "lifecycle",
    "tree",
    "front",
    "checks",
    "liveness",
    "link",
    "kernel",
    "stacks",
    "trainer",
    "trainers",
    "sampling",
    "progress",
    "watcher",
    "diagnostics",
    "work",
    "supervisor",
    "main",
)
_OWN_IMPORT = re.compile(r"^from sidecar\S* import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_START = """
if __name__ == "__main__":
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.exit(main(sys.argv[1:], _here if os.path.basename(__file__) == "muster-wait.py" else None))
"""


def one_file() -> str:
    parts = ["#!/usr/bin/env python3"]
    for name in MODULES:
        with open(os.path.join(os.path.dirname(__file__), name + ".py"), encoding="utf-8") as file:
            parts.append(_OWN_IMPORT.sub("", file.read()))
    return "\n".join([*parts, _START])


if __name__ == "__main__":
    print(one_file(), end="")
