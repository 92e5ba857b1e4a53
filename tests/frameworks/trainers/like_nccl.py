"""Gloo's collectives, made to behave as NCCL's do.

A call only puts the collective in a queue. The worker waits later, at whichever line of its own
first needs a result, and spins there. Worker 0 logs the loss, so it waits sooner than the others
and has queued less. A lost peer raises nothing. When the file `watchdog` appears, another thread
aborts every worker that waits, as NCCL's watchdog does after ten minutes.
"""

import os
import threading
import time

import course
import torch
import torch.distributed as dist


def exchange():
    loss = _queue()
    if dist.get_rank() == 0:
        log_loss(loss)
    later = [_queue(), _queue()]
    for result in [loss, *later]:
        (clip_gradients if dist.get_rank() % 2 else copy_batch)(result)


def broadcast_alone():
    source = 0 if dist.get_rank() else 1
    copy_batch(dist.broadcast(torch.zeros(4), source, async_op=True).get_future())


def _queue():
    return dist.all_reduce(torch.zeros(4), async_op=True).get_future()


def _waiting_line(name):
    """A function of that name, which spins on a fifth of a core until it has the result."""

    def wait(result):
        watchdog = str(course.DIRECTORY / "watchdog")
        while True:
            try:
                if result.done() and result.value():
                    return
            except RuntimeError:
                pass
            if os.access(watchdog, os.F_OK):
                threading.Thread(target=os.abort).start()
            start = time.process_time()
            while time.process_time() < start + 0.002:
                pass
            time.sleep(0.008)

    wait.__code__ = wait.__code__.replace(co_name=name, co_qualname=name)
    return wait


log_loss = _waiting_line("log_loss")
clip_gradients = _waiting_line("clip_gradients")
copy_batch = _waiting_line("copy_batch")
