"""Kubernetes manifests, offline: `inject` adds Muster to them and `lint` finds what would hang.

    stream (documents) -> kinds (one Group per workload) -> checks (Findings) -> lint
                                                         -> repairs, containers -> inject

`lint` reports every finding. `inject` repairs those that carry a repair and refuses the rest, so
the two cannot disagree.
"""
