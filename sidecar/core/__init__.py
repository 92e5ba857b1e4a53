"""The whole protocol, with no socket, file, clock or task: it is told what was seen, and when.

barrier                 the theory, the phases and their table; read it first
participant             what every pod does; leader, member and alone add the rest
presence, exchange      following one peer; answering those who follow us
history, command        what the group remembers; what a waiter is told
diagnosis, view         who is missing and why, which never affects a verdict
"""
