"""The protocol, with no socket, file, clock or task. It is told what was seen, and when.

Release
-------
A member is *unblocked* when the leader and its neighbours have answered as themselves, and it has
passed its own checks. The group is *whole* when every rank is unblocked. The leader then *admits*
the pods that it sees, which starts a new *round*. It knows a pod by its *incarnation*, a random
name that lasts as long as the pod. A member is *released* when it learns from the leader that its
incarnation was admitted, whatever has happened since.

So the decision is made once, in one place, and no pod that was counted is left behind. A
replacement has a new incarnation, so it is released when the group is whole again. If that may
never be, `joining.py` says when it starts all the same.

Restart
-------
Without `--restarts`, a released pod stays released. With it, each round is an *attempt*. A pod
that has *evidence* of a failure, or hears of one, stops its command. Once no process of it is
left, the pod reports the round that it is ready for, and from then on refuses any earlier one. The
leader admits a round only when every rank is ready for it, so two attempts never overlap.

Evidence is always something seen. A peer that falls silent changes no phase.

A failure spends one of the group's restarts. A *disruption* does not: an eviction, a deletion or a
lost node. When the group gives up, every waiter exits, except one that has already come to run a
finished rank again. If the workload then brings new waiters to the other pods, the group starts
again with a new budget, unless an exit code was fatal.

Memory
------
A pod's phase is part of its *state*, which is stored before anyone is told, so a sidecar that
restarts carries on. What the group must remember is its *history*. Every pod keeps a copy, and
copies merge, so the history survives the loss of any pod.

    WAITING --admitted--> RELEASED --succeeded--> FINISHED
     ^   |                   | the attempt is over
     |   +--> GIVEN_UP       v
     +-- nothing runs --- STOPPING

`pod_state.py` has the table. GONE is never stored, because the sidecar alone may be restarting. A
pod that is shutting down reports it in place of any phase but FINISHED. The command itself has a
table too, in `wait_client/lifecycle.py`.
"""
