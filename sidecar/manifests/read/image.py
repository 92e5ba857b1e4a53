"""What a manifest suggests of a container's image. Nothing is pulled, so these are guesses."""

import re

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import has_accelerator, own_command

_BARE = re.compile(r"distroless|scratch|chainguard|cgr\.dev|ko\.local|(^|/)(pause|static)(:|@|$)")
_PYTHON = re.compile(
    r"python|torch|\.py\b|tensorflow|jax|paddle|xgboost|deepspeed|accelerate|horovod|conda|nemo"
    r"|vllm|sglang|\bray\b|\bpip3?\b"
)
_PLAIN_SYSTEMS = {"busybox", "alpine", "ubuntu", "debian", "bash", "cuda", "nginx", "agnhost"}
_NEEDS_A_SHELL = re.compile(r"(ba|da|a|z)?sh|.*\.sh|sleep|mpirun|mpiexec|sshd")
_SERVERS = re.compile(
    r"postgres|mysql|maria|mongo|redis|valkey|etcd|zookeeper|kafka|cassandra|scylla|cockroach|minio"
    r"|elasticsearch|opensearch|rabbitmq|nats|consul|vault|memcached|clickhouse|nginx|httpd"
    r"|prometheus|qdrant|milvus|weaviate|spilo|timescale|influx"
)
_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed|deepspeed|accelerate launch|horovodrun|mpirun|mpiexec|nnodes"
    r"|jax\.distributed|master_addr|world_size|node_rank|tf_config",
    re.IGNORECASE,
)


def has_shell(container: Field) -> bool:
    """Only on evidence, since a wrong yes would fail the pod."""
    if _NEEDS_A_SHELL.fullmatch(_program(container)):
        return not _BARE.search(_image(container)) or _program(container).endswith("sh")
    if _BARE.search(_image(container)):
        return False
    is_known = _repository(container).partition("-")[0] in _PLAIN_SYSTEMS
    return is_known or _shows_python(container) or has_accelerator(container)


def lacks_python(container: Field) -> str:
    """Why the image may have no python3; empty if nothing suggests that."""
    program = _program(container)
    if program.startswith("python2"):
        return "its command is Python 2"
    if _shows_python(container):
        return ""
    if _repository(container) in _PLAIN_SYSTEMS or _BARE.search(_image(container)):
        return f"its image is {_repository(container)}"
    return "" if program.endswith("sh") else "neither its image nor its command shows Python"


def interpreter(container: Field) -> str:
    """A command that spells out its Python may do so because that is not on the PATH."""
    command = own_command(container)
    is_path = command and re.fullmatch(r"/.*/python3[0-9.]*|/.*conda.*/python", command[0])
    return command[0] if is_path else "python3"


def is_server(container: Field) -> bool:
    return bool(_SERVERS.search(_repository(container)))


def is_trainer(container: Field) -> bool:
    names = [entry["name"].text() for entry in container["env"]]
    text = " ".join([*own_command(container), *container["args"].texts(), *names])
    return has_accelerator(container) or bool(_LAUNCHERS.search(text))


def _shows_python(container: Field) -> bool:
    words = [_image(container), *own_command(container), *container["args"].texts()]
    return bool(_PYTHON.search(" ".join(words).lower()))


def _image(container: Field) -> str:
    return container["image"].text().lower()


def _repository(container: Field) -> str:
    return re.split("[:@]", _image(container).rpartition("/")[2])[0]


def _program(container: Field) -> str:
    return next(iter(own_command(container)), "").rpartition("/")[2]
