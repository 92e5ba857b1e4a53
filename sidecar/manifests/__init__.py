"""Kubernetes manifests, offline: `inject` adds Muster to them and `lint` finds what would hang.

    stream -> read, kinds (a workload's groups) -> plan, checks (findings) -> lint
                                                -> patch (its pods) -> inject

`lint` reports every finding. `inject` repairs those that carry a repair, and for any other that is
fatal leaves the workload as it was, so the two cannot disagree.
"""
