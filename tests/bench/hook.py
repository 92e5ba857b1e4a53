"""What watching costs, and that it crashes nothing: `python -m tests.bench.hook [PYTHON...]`

A Python that has torch gets a real process group, so that the hook reads real counters.
"""

import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from sidecar.messages.order import Policy
from sidecar.wait_client.trainer import COUNT, LOOK
from sidecar.wait_client.watcher import CommandWatcher
from tests.rig.job import MUSTER, free_port
from tests.rig.watched import HOOK, WatchedCommand

JOIN = """
import os, sys, time
def step(): sorted(range(50), key=lambda x: -x)
if os.environ.get("WITH_TORCH"):
    import torch, torch.distributed as dist
    torch.set_num_threads(1)
    def join():
        global step
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        def step(): dist.all_reduce(torch.ones(8))
else:
    def join(): pass
"""
# Each exit is a fork that joins and then shuts Python down in full, so torch is loaded only once.
EXITS_AND_FORKS = f"""{JOIN}
import multiprocessing
exec(compile("def fork(): return os.fork()", "multiprocessing", "exec"))  # so it gets a thread
def work():
    for _ in range(20): step(); time.sleep(0.0005)
def exits():
    if not fork():
        join(); work(); sys.exit(0)
    return os.wait()[1] == 0
def forks():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(0.002,))
    child.start(); work(); child.join()
    return child.exitcode == 0
count = int(os.environ["COUNT"])
exited = sum([exits() for _ in range(count)])
join()
print("survived", exited, sum([forks() for _ in range(count)]))
"""
TRAINS = f"""{JOIN}
join()
print("ready", flush=True)
while True:
    step(); time.sleep(0.05)
"""
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def exits_and_forks(python, count, directory, with_torch=False):
    """How many exits and forks went well, and how many requests were answered meanwhile."""
    env = OFFLINE | {"COUNT": str(count), "WITH_TORCH": "yes" * with_torch}
    command = WatchedCommand(EXITS_AND_FORKS, directory, [python], env=env)
    trainers, latest, answers = command.watcher._trainers, {}, 0
    while command.popen.poll() is None:
        select.select([command.watcher.pipe], [], [], 0.001)
        trainers.read()
        trainers.by_pid = {each.pid: each for each in trainers.living}
        for trainer in trainers.living:
            if latest.get(trainer) is not trainer.sample:
                answers += bool(trainer.sample)
                latest[trainer], trainer.stacks = trainer.sample, []
                trainer.ask(LOOK if answers % 8 == 0 else COUNT)
    words = command.ending()[1].split()
    assert words[0] == "survived", words
    return tuple(map(int, words[1:])), answers


def start_cost(python, directory):
    """In CPU time, with no cached bytecode, as on the read-only volume of a pod."""
    (hook := directory / "hook").mkdir()
    for source in Path(HOOK).glob("*.py"):
        (hook / source.name).write_bytes(source.read_bytes())
    watcher = CommandWatcher(Policy(), str(hook))

    def start(env):
        usage = os.wait4(os.posix_spawn(python, [python, "-B", "-c", "pass"], env), 0)[2]
        return usage.ru_utime + usage.ru_stime

    return median(start(watcher.environment({})) - start({}) for _ in range(41))


def cpu_of(pid, thread):
    return int(Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()[0]) / 1e9


def family_of(pid):
    listed = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).split()
    parents, found = dict(zip(listed[::2], listed[1::2], strict=True)), [str(pid)]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return found


def is_the_hooks(pid, thread):
    """It is the one that blocks every signal."""
    return "SigBlk:\tfffffffc7ffbfeff" in Path(f"/proc/{pid}/task/{thread}/status").read_text()


def pod_cost(directory, options, seconds, workers=8):
    """The millicores of Muster's own processes, and of the hook's thread in each worker."""
    (directory / "train.py").write_text(TRAINS)
    script = f'for n in $(seq {workers}); do "$0" train.py & done; wait'
    address = f"127.0.0.1:{free_port()}"
    group = ["--peers", address, "--rank", "0", "--listen", address]
    argv = [*MUSTER, "run", *group, *options, "--", "sh", "-c", script, sys.executable]
    env = os.environ | OFFLINE | {"WITH_TORCH": "yes"}
    pod = subprocess.Popen(
        argv, cwd=directory, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        said = b""
        while said.count(b"ready") < workers and pod.poll() is None:
            said += os.read(pod.stdout.fileno(), 999)
        time.sleep(5)
        own, hooks = [], []
        for pid in family_of(pod.pid):
            threads = [(pid, thread) for thread in os.listdir(f"/proc/{pid}/task")]
            if b"\0run\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                own += threads
            else:
                hooks += [each for each in threads if is_the_hooks(*each)]
        before = {each: cpu_of(*each) for each in own + hooks}
        time.sleep(seconds)
        used = {each: (cpu_of(*each) - cpu) * 1000 / seconds for each, cpu in before.items()}
        return sum(used[each] for each in own), [used[each] for each in hooks]
    finally:
        for pid in reversed(family_of(pod.pid)):
            subprocess.run(["kill", "-9", pid], capture_output=True)
        pod.communicate()


def main(pythons):
    count, seconds = (
        int(os.environ.get("EXITS", "1000")),
        float(os.environ.get("COST_SECONDS", "60")),
    )
    is_safe = True
    for python in pythons:
        with tempfile.TemporaryDirectory() as name:
            has_torch = not subprocess.call(
                [python, "-c", "import torch"], stderr=subprocess.DEVNULL
            )
            version = subprocess.check_output([python, "-V"], text=True).strip()
            print(version + " with torch" * has_torch, flush=True)
            (exits, forks), answers = exits_and_forks(python, count, Path(name), has_torch)
            print(
                f"  {exits} exits and {forks} forks of {count} went well, under {answers} samples"
            )
            print(f"  a start: {start_cost(python, Path(name)) * 1000:+.1f} ms", flush=True)
            is_safe &= exits == forks == count
    if seconds:
        with tempfile.TemporaryDirectory() as name:
            bare, _ = pod_cost(Path(name), ["--restarts", "0", "--no-diagnose"], seconds)
            own, hooks = pod_cost(Path(name), ["--restarts", "0", "--diagnose"], seconds)
        print(f"A pod with {len(hooks)} workers: {own - bare + sum(hooks):.1f} millicores more")
        print(f"  Muster's processes: {own:.1f} against {bare:.1f}; the threads: {sum(hooks):.1f}")
        print(f"  a step: at most {max(hooks) / 10:.3f}%, the share of the time that a thread runs")
    return 0 if is_safe else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [sys.executable]))
