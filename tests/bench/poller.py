"""The usual script: look up every pod, sleep 5 s, and again. `poller.py DNS-PORT NAME...`

It asks for full names only. Through glibc and a pod's search list, each would cost four queries.
"""

import socket
import sys
import time


def resolves(name):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.settimeout(5)
        sock.sendto(
            b"\0\1\1\0\0\1\0\0\0\0\0\0" + labels + b"\0\0\1\0\1", ("127.0.0.1", int(sys.argv[1]))
        )
        return sock.recv(512)[6:8] != b"\0\0"


for _ in range(120):
    missing = [name for name in sys.argv[2:] if not resolves(name)]
    if not missing:
        print("go", flush=True)
        break
    time.sleep(5)
