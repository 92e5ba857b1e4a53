"""Python imports this at its start, because --diagnose puts this directory on PYTHONPATH.

It runs the image's own `sitecustomize`, which it has hidden, and then installs the hook. Any
Python in the image may import it, so it uses only syntax that Python 2 accepts.
"""

import os
import sys

_directory, _this = os.path.dirname(__file__), sys.modules.pop(__name__)
try:
    _hook = __import__("_muster_hook") if sys.hexversion >= 0x03060000 else None
except Exception:
    _hook = None
sys.path[:] = [entry for entry in sys.path if entry != _directory]
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
    if _hook:
        _hook.install()
