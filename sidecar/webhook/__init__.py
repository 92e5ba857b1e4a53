"""The injector: `inject` at admission. It never refuses an object, and the sidecar never loads it.

    server -> app -> review -> creating, updating -> gating -> attempt -> manifests, cluster -> api
                                                  -> record

Admission sees one object and no history, so what was changed is noted on the workload (`record`).
"""
