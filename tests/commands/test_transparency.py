"""The same command, run with and without Muster, must not be able to tell the difference."""

import json
import signal
import sys

import pytest

from tests.rig.job import MUSTER, eventually

LAUNCH_ENVIRONMENT = {
    prefix + name
    for prefix in ("", "PET_")
    for name in ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK")
} | {"MUSTER_PEER_ADDRESSES", "MUSTER_LOCAL_ADDRESS", "MUSTER_INTERFACE", "MUSTER_ATTEMPT"}
WATCHING = {"PYTHONPATH", "MUSTER_HOOK"}
SIGNALS = [
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGWINCH, signal.SIGCONT, signal.SIGRTMIN + 3),
]

# The shell looks first, because Python changes its own signals and variables as it starts.
LOOK = r"""
{ grep -E '^(Sig(Blk|Ign)|Umask|Uid|CapEff|NoNewPrivs)' /proc/self/status
  cat /proc/self/limits; ls /proc/self/fd; nice; pwd; printf '[%s]' "$@"; } >"$0/process"
cat /proc/$$/environ >"$0/environment"
"""
LISTEN = """
import json, signal, sys
numbers = json.loads(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("heard 0;", flush=True)
for _ in numbers:
    print(f"heard {signal.sigwait(numbers):d};", flush=True)
"""


@pytest.fixture(params=["run", "run --restarts 0", "wait", "wait --supervise", "wait --restarts 0"])
def launchers(request, make_job):
    """Functions that start a command without Muster, and with it."""
    job, (subcommand, *options) = make_job(1), request.param.split()
    if subcommand == "run":
        muster = ["run", "--peers", "none", "--listen", f"127.0.0.1:{job.port}", *options]
    else:
        is_the_waiters = options == ["--supervise"]
        job.start(0, "--state-dir", job.state_dir(0), *options * (not is_the_waiters)).up()
        muster = ["wait", "--state-dir", job.state_dir(0), *options * is_the_waiters]
    env = {"EMPTY": "", "ODD NAME": "a\nb", "NOT_UTF8": "\udcff", "LC_CTYPE": "C"}
    outer = ["sh", "-c", 'umask 027; ulimit -Sn 777; trap "" XCPU; exec "$@" 7</dev/null', "sh"]
    return [
        lambda *command, before=before: job.run([*outer, *before, *command], env)
        for before in ([], [*MUSTER, *muster, "--"])
    ]


def test_it_has_the_same_surroundings_and_exit_code(launchers, tmp_path):
    seen = []
    for launch in launchers:
        code = launch("sh", "-c", LOOK + "exit 7", tmp_path, "--", "", "a b").exit_code()
        entries = (tmp_path / "environment").read_bytes().split(b"\0")
        kept = {
            each
            for each in entries
            if each.split(b"=")[0].decode() not in LAUNCH_ENVIRONMENT | WATCHING
        }
        seen.append((code, (tmp_path / "process").read_text(), kept))

    assert seen[0] == seen[1]
    assert seen[0][0] == 7


@pytest.mark.faults
def test_it_gets_the_same_signals(launchers):
    heard = []
    for launch in launchers:
        process = launch(sys.executable, "-c", LISTEN, json.dumps(SIGNALS))
        for count, number in enumerate(SIGNALS, 1):
            eventually(lambda p=process, count=count: p.log.count("heard ") == count)
            process.signal(number)
        code = process.exit_code()
        heard.append((code, [line for line in process.log.splitlines() if "heard " in line]))

    assert heard[0] == heard[1]
    assert len(heard[0][1]) == len(SIGNALS) + 1
