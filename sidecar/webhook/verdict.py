"""What the injector decides of one object."""

from dataclasses import dataclass, field
from typing import Any

Manifest = dict[str, Any]

GATED = "gated"
# Reasons to skip a workload, beside those of `inject`.
HAS_MUSTER, NOT_LABELLED = "has_muster", "not_labelled"


@dataclass(frozen=True)
class Verdict:
    manifest: Manifest  # as it should be stored
    # GATED, or why not, for each workload that was judged now and not in an earlier review.
    results: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
