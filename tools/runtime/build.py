"""`python3 build.py CLIENT.py DIRECTORY`: builds what Muster's image gives to a trainer's pod.

    provide     copies the rest into the pod's shared volumes
    wait        the program that the trainer's containers run
    runtime/    this Python, cut down to what the wait client imports, with its own C library

Nothing here names an architecture, since every part comes from the system that runs this script.
It needs gcc, the static C library, and glibc 2.34 or later.
"""

import marshal
import py_compile
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.util import MAGIC_NUMBER
from modulefinder import ModuleFinder
from pathlib import Path

HERE = Path(__file__).parent
MOST_BYTES = 20 << 20

# The standard library can import these, but needs none of them for what the wait client does.
_LEFT_OUT = [
    *["_bz2", "_decimal", "_hashlib", "_lzma", "_ssl", "readline", "ssl", "zlib"],
    *["asyncio", "doctest", "email", "pdb", "pydoc", "test", "tkinter", "unittest", "xml"],
]
# Python loads codecs by name, so no import statement shows them.
_CODECS = ["ascii", "idna", "latin_1", "punycode", "unicode_escape", "utf_8", "utf_8_sig"]


def build(client: Path, directory: Path) -> None:
    runtime = directory / "runtime"
    # As deep as in a real Python, since an extension may look for libraries two levels up.
    extensions = runtime / "lib/standard/extensions"
    extensions.mkdir(parents=True)
    (runtime / "bin").mkdir()

    binaries = {Path(sys.executable): runtime / "bin/interpreter"}
    with zipfile.ZipFile(runtime / "lib/standard.zip", "w") as archive:
        for path, name in _modules(client).items():
            if path.suffix == ".py":
                archive.writestr(name, _bytecode(path, name))
            else:
                binaries[path] = extensions / path.name
    py_compile.compile(str(client), str(runtime / "client.pyc"), "muster-wait.py", doraise=True)
    (runtime / "bin/interpreter._pth").write_text(
        "../lib/standard.zip\n../lib/standard/extensions\n"
    )

    loader, libraries = _linked(list(binaries))
    binaries |= {path: runtime / "lib" / path.name for path in libraries}
    for source, target in binaries.items():
        _run("strip", "--strip-unneeded", "-o", target, source)
    # The loader would force the libraries that an image lists in this file into our Python too.
    harmless = loader.read_bytes().replace(b"/etc/ld.so.preload\0", b"/dev/null/no-files\0")
    (runtime / "loader").write_bytes(harmless)

    _run("gcc", "-static", "-Os", "-s", "-Wall", "-o", directory / "wait", HERE / "wait.c")
    shutil.copy(HERE / "provide", directory)
    for path in [directory / "wait", directory / "provide", runtime, *runtime.rglob("*")]:
        path.chmod(0o755)  # The trainer may run as any user.

    size = sum(path.stat().st_size for path in [directory / "wait", *runtime.rglob("*")])
    print(f"the runtime takes {size / (1 << 20):.1f} MiB")
    if size > MOST_BYTES:
        sys.exit(f"that is over the limit of {MOST_BYTES >> 20} MiB; import less in the client")


def _modules(client: Path) -> dict[Path, str]:
    """The file of each module that the client may import, and its name in the archive."""
    standard = Path(sysconfig.get_path("stdlib"))
    finder = ModuleFinder([str(standard), str(standard / "lib-dynload")], excludes=_LEFT_OUT)
    finder.run_script(str(client))
    for codec in _CODECS:
        finder.import_hook(f"encodings.{codec}")
    files = (vars(module)["__file__"] for module in finder.modules.values())
    paths = sorted({Path(file) for file in files if file} - {client})
    return {path: f"{path.relative_to(standard)}c" for path in paths}


def _bytecode(source: Path, name: str) -> bytes:
    code = compile(source.read_bytes(), name.removesuffix("c"), "exec", optimize=2)
    return MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _linked(binaries: list[Path]) -> tuple[Path, list[Path]]:
    """The dynamic loader, and the libraries that these need."""
    listing = _run("ldd", *binaries)
    loader = Path(re.findall(r"(/\S*/ld-linux\S*) \(0x", listing)[0])
    found = {Path(path).name: Path(path) for path in re.findall(r"=> (/\S+)", listing)}
    found.pop(loader.name, None)
    # glibc opens this one when a thread is still running as Python exits.
    unwinder = Path(_run("gcc", "-print-file-name=libgcc_s.so.1").strip())
    return loader, list((found | {unwinder.name: unwinder}).values())


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    build(Path(sys.argv[1]), Path(sys.argv[2]))
