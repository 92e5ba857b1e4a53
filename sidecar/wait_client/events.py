"""The probe's side of Events. The kubelet makes an Event of whatever a failing probe prints.

The sidecar lists the recent failures and stalls in a file, and the probe prints each of them once.
The kubelet allows a pod only 25 Events in a burst, so a repeat could cost a later one its place.
"""

import os
from typing import Optional

from sidecar.wait_client.kernel import read_text
from sidecar.wait_client.output import printable

EVENTS_NAME = "events"
# A manifest sets this where the probe runs often: the seconds for which a wait is still ordinary.
EXPLAIN_AFTER = "MUSTER_EXPLAIN_AFTER"


def print_new_events(state_dir: Optional[str]) -> bool:
    if not state_dir:
        return False
    path = os.path.join(state_dir, EVENTS_NAME)
    lines, printed = read_text(path).splitlines(), read_text(path + ".printed").splitlines()
    news = [line for line in lines if line not in printed]
    if not news:
        return False
    try:
        with open(path + ".printed", "w", encoding="utf-8") as file:
            file.write("\n".join([*printed, *news][-64:]))
    except OSError:
        return False  # Otherwise every probe from now on would fail.
    print(" | ".join(map(printable, news)))  # `kubectl get events` shows only the first line.
    return True
