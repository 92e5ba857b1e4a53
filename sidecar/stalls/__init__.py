"""Who waits for whom in a running group, whether it has stalled, and which rank caused a failure.

A pod says nothing while its trainer is healthy. It speaks when a worker has been *waiting* in one
collective for a long time, or when its command has been *quiet* for `--stall-after`. The leader
then asks a *question*, and each pod takes a *look* at its processes. The leader also asks when
somebody wants the stacks, and when a rank fails with an error that may only *echo* another's.

endings   why one pod's command failed, and whether that is an echo
looks     how a pod turns its processes into a look
naming    who is named, given every pod's look
wording   the sentences and stacks that show a finding
slowness  the rank that the others wait for while the job runs
inquiry   when the leader asks, and when it has heard enough
"""
