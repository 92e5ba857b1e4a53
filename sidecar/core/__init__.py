"""The whole protocol, with no socket, file, clock or task: it is told what was seen, and when.

barrier, pod_state      the theory, which is the place to start; the table of a pod's phases
participant             what every pod does; leader, member and alone add the rest
presence, exchange      following one peer; answering those who follow us
history, supervision    what the group remembers; what a waiter is told
diagnosis, view         who is missing and why, which never affects a verdict
"""
