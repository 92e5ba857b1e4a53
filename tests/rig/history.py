"""Whether this is a clone of the repository."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require_commit(commit):
    """Skips the test in a source archive or a shallow clone. Other trouble with git fails it."""
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git, and a clone of the repository")
    command = ["git", "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode == 1:
        pytest.skip(f"this clone lacks commit {commit}; run `git fetch --unshallow`")
    assert result.returncode == 0, result.stderr
