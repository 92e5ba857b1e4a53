"""A stand-in for a distributed trainer. It runs inside the pods, and knows nothing of Muster.

Like a real one, it waits for every rank, takes steps in unison, and fails when a peer closes its
connection or stays silent. Files in /dev/shm tell it to crash, to quit, to run out of memory
or to finish.
"""

import os
import signal
import socket
import sys
import time

RANK, SIZE = int(os.environ["TRAINER_RANK"]), int(os.environ["TRAINER_SIZE"])
PORT = 29500
STEP, FINISH = b"s", b"f"


def say(what):
    os.write(1, f"trainer {what} {time.time()}\n".encode())


def save_and_exit(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    say("saving")
    time.sleep(float(os.environ["SAVE_SECONDS"]) if was_told("save-slowly") else 0.2)
    say("saved")
    sys.exit(143)


def was_told(order):
    try:
        os.remove(f"/dev/shm/{order}")
    except FileNotFoundError:
        return False
    return True


def meet():
    if RANK == 0:
        server = socket.create_server(("", PORT))
        return [server.accept()[0] for _ in range(SIZE - 1)]
    while True:
        try:
            return [socket.create_connection((os.environ["MASTER_ADDR"], PORT), timeout=1)]
        except OSError:
            time.sleep(0.5)


def exchange(peers, message):
    for peer in peers:
        peer.sendall(message)
    replies = [peer.recv(1) for peer in peers]
    if not all(replies):
        raise ConnectionError
    return FINISH in (message, *replies)


def train(peers):
    for peer in peers:
        peer.settimeout(None)
    exchange(peers, STEP)
    say("running")
    for peer in peers:
        peer.settimeout(float(os.environ["COLLECTIVE_TIMEOUT"]))
    while not exchange(peers, FINISH if was_told("finish") else STEP):
        if was_told("crash"):
            say("crashed")
            os._exit(7)
        if was_told("quit"):
            say("crashed")
            os._exit(0)  # as a server does whose engine has died
        if was_told("leak"):
            say("leaking")
            _ = b"x" * (1 << 30)
        time.sleep(0.25)
    say("finished")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, save_and_exit)
    say("started")
    try:
        train(meet())
    except OSError:
        say("lost-a-peer")
        sys.exit(1)
