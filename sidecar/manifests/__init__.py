"""Kubernetes manifests, offline: `inject` adds Muster to them and `lint` finds what would hang.

    stream -> read, kinds (a workload's groups) -> checks (findings) -> lint
                                                -> patch (the workload), add (its Service) -> inject

`lint` reports every finding. `inject` repairs those that carry a repair, and for any other that is
fatal leaves the workload as it was, so the two cannot disagree.
"""
