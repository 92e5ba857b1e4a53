"""What the supervisor reports of the command's health. No fault here ends the command."""

import os
from typing import Any, Callable, Dict, List, Optional, Tuple

from sidecar.messages.order import Order
from sidecar.wait_client.kernel import oom_kills
from sidecar.wait_client.output import say
from sidecar.wait_client.request import Json
from sidecar.wait_client.watcher import CommandWatcher


class Diagnostics:
    def __init__(self, state_dir: Optional[str]) -> None:
        """Without a state directory this is `muster run`, whose hook is in the package."""
        self._hook = os.path.abspath(os.path.join(state_dir or os.path.dirname(__file__), "hook"))
        self._watcher: Optional[CommandWatcher] = None
        self._oom_kills = 0
        self.report: Optional[Json] = None
        # When a worker failed, and whether it lingers. The command may not have shown that.
        self.raised: Optional[Tuple[float, bool]] = None

    @property
    def pipes(self) -> List[int]:
        return [self._watcher.pipe] if self._watcher else []

    @property
    def next_step(self) -> float:
        return self._watcher.next_step if self._watcher else float("inf")

    def command_starts(self, order: Order) -> Dict[str, str]:
        """Returns the variables to set for the command, which are none without --diagnose."""
        self.report, self.raised, self._oom_kills = None, None, oom_kills()
        if order.policy.diagnose:
            self._watcher = self._safely(lambda: CommandWatcher(order.policy, self._hook))
        return self._watcher.environment(os.environ) if self._watcher else {}

    def step(self, order: Order, may_report: bool) -> None:
        watcher = self._watcher
        if watcher:
            self._safely(lambda: watcher.step(order.question, order.compare))
        if watcher and self._watcher and may_report:
            self.report, self.raised = self._safely(watcher.report), self._safely(watcher.raised)

    def may_be_saving(self) -> bool:
        return bool(self._watcher and self._safely(self._watcher.may_be_saving))

    def command_ended(self) -> None:
        watcher, self._watcher = self._watcher, None
        self.report = self._safely(watcher.close) if watcher else None
        self.raised = self._safely(lambda: watcher.raised(True)) if watcher else None
        if oom_kills() > self._oom_kills:
            self.report = dict(self.report or {}, oom_killed=True)

    def _safely(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:
            say(f"this run of the command is no longer watched, because of {error!r}")
            self._watcher = self.report = self.raised = None
            return None
