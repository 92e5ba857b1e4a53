"""What a manifest shows to be in a container's image. The chart's _image.tpl follows the same rule.

Muster runs there only the shell or Python that the container itself runs. A Python launcher such
as torchrun, or one of a few images by its whole name, stands for python3.
"""

import re

from sidecar.manifests.field import Field
from sidecar.manifests.read.pod import covering_mount, own_command

_SHELL = re.compile(r"(.*/)?(ba|da|a|z)?sh")
_PYTHON = re.compile(r"(.*/)?python(3[0-9.]*)?")
_PYTHON_PROGRAM = re.compile(r"torchrun|deepspeed|accelerate|horovodrun|vllm|ray|tune")
_PYTHON_IMAGES = {"python", "pytorch", "tensorflow", "vllm-openai", "sglang", "ray"}
_IMAGES_WITHOUT_PYTHON = {"busybox", "alpine", "ubuntu", "debian", "bash", "cuda", "nginx"}
_SERVER = re.compile(
    r"postgres(ql)?|mysql|mariadb|mongo(db)?|redis|valkey|etcd|zookeeper|kafka|cassandra|scylla(db)?"
    r"|cockroach(db)?|minio|elasticsearch|opensearch|rabbitmq|nats|consul|vault|memcached|clickhouse"
    r"|nginx|httpd|prometheus|qdrant|milvus|weaviate|spilo|timescaledb|influxdb"
)


def shell(container: Field) -> str:
    """Empty if the manifest shows none."""
    program = _program(container)
    return program if _SHELL.fullmatch(program) else "/bin/sh" * program.endswith(".sh")


def python(container: Field) -> str:
    """Empty if the manifest shows none."""
    program = _program(container)
    if _PYTHON.fullmatch(program):
        return program
    is_shown = _PYTHON_PROGRAM.fullmatch(program.rpartition("/")[2])
    return "python3" if is_shown or _name(container) in _PYTHON_IMAGES else ""


def lacks_python(container: Field) -> str:
    """Why the exec gate would not work. Empty if there is Python, or a shell to look for it."""
    if _program(container).rpartition("/")[2].startswith("python2"):
        return "its command is Python 2"
    if python(container):
        return ""
    if _name(container) in _IMAGES_WITHOUT_PYTHON:
        return f"its image is {_name(container)}"
    return "" if shell(container) else "its command is neither Python nor a shell"


def harmless_command(container: Field) -> list[str]:
    """One that ends at once in this image, without the container's volumes and variables."""
    program = _program(container)
    command = [shell(container), "-c", "exit 0"] if shell(container) else [python(container), "-V"]
    if command[0].startswith("/"):
        return [] if covering_mount(container, command[0]) else command
    has_own_path = container["env"].named("PATH") or "/" in program or "$" in program
    return command if command[0] and not has_own_path else []


def is_server(container: Field) -> bool:
    return any(map(_SERVER.fullmatch, re.split("[-_.]", _name(container))))


def _name(container: Field) -> str:
    return re.split("[:@]", container["image"].text().lower().rpartition("/")[2])[0]


def _program(container: Field) -> str:
    return next(iter(own_command(container)), "")
