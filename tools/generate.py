"""`make generate`: copies the version and the table of options to the files that repeat them.

Helm and Docker cannot read Python, so the chart and the image hold a copy of the version.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from sidecar import __version__
from sidecar.config.options import OF_INJECT, OF_SIDECAR, SHARED, Option

ROOT = Path(__file__).parents[1]
PATTERNS = (
    "Dockerfile",
    "README.md",
    "docs/*.md",
    "examples/*.yaml",
    "helm/muster/Chart.yaml",
    "helm/post-renderer/plugin.yaml",
)

_VERSION = re.compile(
    r'(^version: |^appVersion: "|^ARG VERSION=|/muster:|^muster )\d+\.\d+\.\d+', re.MULTILINE
)
_TABLE = re.compile(r"(<!--generated:(\w+)-->\n).*?(<!--end-->)", re.DOTALL)
_TABLES = {"shared": SHARED, "sidecar": OF_SIDECAR, "inject": OF_INJECT}


def files() -> list[Path]:
    return [path for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]


def regenerated(text: str) -> str:
    text = _VERSION.sub(rf"\g<1>{__version__}", text)
    return _TABLE.sub(lambda found: found[1] + _table(_TABLES[found[2]]) + found[3], text)


def _table(rows: Iterable[Option]) -> str:
    lines = [("Option", "Meaning"), ("---", "---"), *map(_cells, rows)]
    return "".join(f"| {' | '.join(map(_escaped, line))} |\n" for line in lines)


def _cells(row: Option) -> tuple[str, str]:
    value = "|".join(row.choices) or row.metavar
    return f"`{f'{row.flag} {value}'.strip()}`", row.help


def _escaped(cell: str) -> str:
    return cell.replace("|", r"\|")


if __name__ == "__main__":
    for path in files():
        path.write_text(regenerated(path.read_text()))
