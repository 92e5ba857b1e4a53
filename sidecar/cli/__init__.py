"""The `muster` command. Each subcommand is imported only when it is the one being run."""

import os
import signal
import sys
import time


def main() -> None:
    if sys.argv[1:2] == ["wait"]:
        # The wait client parses its own arguments, and starts sooner without click.
        from sidecar.wait_client.main import main as wait

        sys.exit(wait(sys.argv[2:]))
    if sys.argv[1:2] in (["serve"], ["run"]):
        # Set handlers first, because a container's first process ignores a signal that has none.
        is_run = sys.argv[1] == "run"
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _: os._exit(is_run * (128 + received)))
        from sidecar.wait_client.front import hold_closed_descriptors

        hold_closed_descriptors()

    from sidecar.cli.commands import muster
    from sidecar.errors import ConfigError
    from sidecar.text import plain

    try:
        muster(prog_name="muster")
    except ConfigError as error:
        print(f"muster: {plain(str(error), 1000)}", file=sys.stderr)
        _refuse()
    except SystemExit as exit:
        if exit.code == 2:  # click has explained a bad flag
            _refuse()
        raise


def _refuse() -> None:
    gated = {"KUBERNETES_SERVICE_HOST", "MUSTER_NEEDS_WAITER"} <= os.environ.keys()
    if gated and sys.argv[1:2] == ["serve"]:
        # The kubelet starts the waiter, and so the deadline, only once it has seen us running.
        time.sleep(5)
    sys.exit(2)
