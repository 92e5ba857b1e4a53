"""Whether a running group has stalled, and which rank caused a stall or a failure.

Each pod's watcher says when its command has been *quiet* for `--stall-after` seconds. When every
running pod is quiet, the leader asks a *question*, and each pod takes a *look* at its processes.
The answers show that the pods are still there and still quiet, and they are the evidence for
naming a rank. The leader also asks when a rank fails with an error that may only *echo* another's.

messages     what crosses the network
processes    what a watcher reports of one process, and what its stack and its error mean
looks        how a pod turns its processes into a look, or into the cause of its own failure
naming       who is named, given every pod's look
inquiry      when the leader asks, and when it has heard enough
"""
