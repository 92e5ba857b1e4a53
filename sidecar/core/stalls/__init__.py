"""Whether a running group has stalled, and which rank caused a stall or a failure.

Each pod's watcher says when its command has been *quiet* for `--stall-after` seconds. When every
running pod is quiet, the leader *asks*, and each pod takes a *look* at its processes. The answers
show that the pods are still there and still quiet, and they are the evidence for naming a rank.
The leader also asks when a rank fails with an error that may only *echo* another rank's.

messages     what crosses the network
echoes       which errors only echo another rank's, and which stacks wait for another rank
looks        how one pod turns what its watcher saw into a message
naming       who is named, given every pod's look
inquiry      when the leader asks, and when it has heard enough
"""
