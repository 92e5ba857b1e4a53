"""Gloo's collectives, made to behave as NCCL's do.

A call only puts the collective in a queue. The worker waits later, at whichever line of its own
first needs a result, and spins there. Worker 0 logs the loss, so it waits sooner than the others
and has queued less. A lost peer raises nothing: the watchdog aborts the process after a time.
"""

import os
import threading
import time

import torch
import torch.distributed as dist

WATCHDOG = float(os.environ.get("TRAINING_WATCHDOG", 600))


def exchange():
    loss = _queue()
    if dist.get_rank() == 0:
        log_loss(loss)
    later = [_queue(), _queue()]
    for work in [loss, *later]:
        (clip_gradients if dist.get_rank() % 2 else copy_batch)(work)


def broadcast_alone():
    copy_batch(dist.broadcast(torch.zeros(4), src=(dist.get_rank() == 0) * 1, async_op=True))


def _queue():
    return dist.all_reduce(torch.zeros(4), async_op=True)


def _waiting_line(name):
    """A function of that name that spins on a fifth of a core until the collective has ended."""

    def wait(work):
        watchdog = threading.Timer(WATCHDOG, os.abort)
        watchdog.daemon = True
        watchdog.start()
        while not (work.is_completed() and work.is_success()):
            start = time.process_time()
            while time.process_time() < start + 0.002:
                pass
            time.sleep(0.008)
        watchdog.cancel()

    wait.__code__ = wait.__code__.replace(co_name=name, co_qualname=name)
    return wait


log_loss, clip_gradients, copy_batch = map(
    _waiting_line, ["log_loss", "clip_gradients", "copy_batch"]
)
