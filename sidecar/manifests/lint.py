"""Finds what would hang the workloads in a stream."""

from sidecar.manifests import checks
from sidecar.manifests.finding import Finding
from sidecar.manifests.kinds import find_workloads, read_group
from sidecar.manifests.stream import Stream


def lint(stream: Stream) -> tuple[list[Finding], list[str]]:
    """The findings, and notes on what was not checked."""
    workloads, notes = find_workloads(stream)
    found = [
        each for workload in workloads for each in checks.findings(stream, read_group(workload))
    ]
    return list({str(finding): finding for finding in found}.values()), notes
