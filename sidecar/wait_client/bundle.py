"""The wait client as one file: `python -m sidecar.wait_client.bundle > muster-wait.py`."""

import os
import re
from typing import Dict

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OWN_IMPORT = re.compile(r"^from sidecar\.(\S+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_START = """
if __name__ == "__main__":
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.exit(main(sys.argv[1:], _here if os.path.basename(__file__) == "muster-wait.py" else None))
"""


def one_file() -> str:
    sources: Dict[str, str] = {}
    _add("wait_client.main", sources)
    return "\n".join(["#!/usr/bin/env python3", *sources.values(), _START])


def _add(module: str, sources: Dict[str, str]) -> None:
    """Add it after the modules that it imports."""
    with open(os.path.join(_PACKAGE, *module.split(".")) + ".py", encoding="utf-8") as file:
        source = file.read()
    for imported in _OWN_IMPORT.findall(source):
        if imported not in sources:
            _add(imported, sources)
    sources[module] = _OWN_IMPORT.sub("", source)


if __name__ == "__main__":
    print(one_file(), end="")
