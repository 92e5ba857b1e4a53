"""A real `mpirun` over ssh, behind the gate. Each pod is a network namespace."""

import os
import shlex
import shutil
import subprocess

import pytest

from tests.rig.job import MUSTER, eventually

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(
        not (shutil.which("mpirun") and os.path.exists("/usr/sbin/sshd")),
        reason="needs Open MPI and OpenSSH",
    ),
]

PORT = 2222
ADDRESSES = {"launcher": "10.79.0.1", "worker-0": "10.79.0.10", "worker-1": "10.79.0.11"}
WORKERS = list(ADDRESSES)[1:]


def namespace(pod):
    return f"muster-mpi-{os.getpid()}-{pod}"


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


def inside(pod, command):
    """With a hostname, /run and /etc/hosts of its own, as in a container."""
    hosts = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
    prepare = (
        f"hostname {pod}; mount -t tmpfs none /run; mkdir /run/sshd; "
        f"printf %s {shlex.quote(hosts)} >/run/hosts; mount --bind /run/hosts /etc/hosts"
    )
    enter = ["ip", "netns", "exec", namespace(pod), "unshare", "--uts", "--mount"]
    return [*enter, "sh", "-ec", f'{prepare}; exec "$@"', "sh", *command]


@pytest.fixture
def job(make_job):
    made, launcher = make_job(len(WORKERS)), namespace("launcher")
    made.env["MUSTER_ETC_HOSTS"] = "/etc/hosts"
    try:
        for pod in ADDRESSES:
            ip(f"netns add {namespace(pod)}")
            ip(f"-n {namespace(pod)} link set lo up")
        ip(f"-n {launcher} link add eth0 up type bridge")
        for pod in WORKERS:
            ip(f"-n {launcher} link add {pod} type veth peer name eth0 netns {namespace(pod)}")
            ip(f"-n {launcher} link set {pod} master eth0 up")
        for pod, address in ADDRESSES.items():
            ip(f"-n {namespace(pod)} address add {address}/24 dev eth0")
            ip(f"-n {namespace(pod)} link set eth0 up")
        yield made
    finally:
        made.close()
        for pod in ADDRESSES:
            subprocess.run(["ip", "netns", "delete", namespace(pod)])


def test_mpirun_starts_once_the_last_workers_sshd_answers(job):
    key, hostfile = job.directory / "key", job.directory / "hostfile"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    hostfile.write_text("".join(f"{pod} slots=1\n" for pod in WORKERS))
    sshd = ["/usr/sbin/sshd", "-De", "-f", "/dev/null", "-p", PORT, "-h", key]
    sshd += [
        f"-oAuthorizedKeysFile={key}.pub",
        "-oStrictModes=no",
        "-oPidFile=none",
        "-oUsePAM=yes",
    ]
    ssh = f"ssh -F /dev/null -p {PORT} -i {key} -oStrictHostKeyChecking=no"
    ssh += " -oUserKnownHostsFile=/dev/null -oLogLevel=error"
    mpirun = ["mpirun", "--allow-run-as-root", "--hostfile", hostfile]
    mpirun += ["--mca", "plm_rsh_agent", ssh, "--mca", "plm_rsh_no_tree_spawn", 1, "hostname"]
    gate = [*MUSTER, "run", "--peers-file", hostfile, "--peer-check", f"tcp:{PORT}", "--"]
    home = {"HOME": str(job.directory)}
    # Worker 0 is the late one, since a launcher that took itself for rank 0 would skip it.
    job.run(inside("worker-1", sshd))
    ungated = job.run(inside("launcher", mpirun), home)
    assert ungated.exit_code() != 0
    assert "Connection refused" in ungated.log

    launcher = job.run(inside("launcher", gate + mpirun), home)
    eventually(lambda: "1/2 present; rank 0 " in launcher.log)
    job.run(inside("worker-0", sshd))

    assert launcher.exit_code(60) == 0
    assert set(WORKERS) <= set(launcher.log.splitlines())
