"""The injector: `inject` at admission. It never refuses an object, and the sidecar never loads it.

    server -> app -> review -> operations -> gating -> manifests, cluster -> api

Admission sees one object and no history, so what was changed is noted on the workload (`record`).
"""
