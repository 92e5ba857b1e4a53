"""From options as typed to settings that are known to make sense together."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sidecar.config.conflicts import check_conflicts
from sidecar.config.discovery.facts import PlatformFacts
from sidecar.config.group import alone, find_group
from sidecar.config.option import OptionError
from sidecar.config.options import GROUP_OPTIONS
from sidecar.config.pod import Pod
from sidecar.config.settings import Settings
from sidecar.roster import Endpoint, NotListed

# The group options by `Option.key`, each from its flag or else its variable.
Options = dict[str, Any]

# A setting has the name of its option, except for these.
_PLURALS = {"require": "requirements", "check": "checks", "expect_port": "expected_ports"}


def make_settings(options: Options, pod: Pod, environ: Mapping[str, str]) -> Settings:
    values = {
        _PLURALS.get(option.key, option.key): option.read(options.get(option.key))
        for option in GROUP_OPTIONS
    }
    values["peer_check"], peer_port = values["peer_check"]
    is_asked = values["diagnose"] and options.get("diagnose") is not None
    values["has_diagnose"] = is_asked or values["stall_after"] is not None
    values["diagnose"] |= values["has_diagnose"]
    solo = (values["peers"] or "").strip().lower() == "none"
    facts = PlatformFacts(environ, pod, values["size"], values["rank"])
    given = values["peers"], values["peers_file"], values["listen"]
    try:
        roster, rank, derived = find_group(facts, *given, values["peer_check"] != "sidecar")
    except NotListed as error:
        if values["beyond_roster"] != "pass":
            raise
        solo, roster, rank = True, alone(values["listen"]), 0
        derived = f"this pod is beyond the roster, so it waits for no peer ({error.fact})"
    if peer_port:
        roster = tuple(Endpoint(peer.host, peer_port) for peer in roster)
    if values["leader_first"] and options.get("master_port") is None:
        raise OptionError(
            "leader-first",
            "--leader-first: waiting for the wrong port would hang the job; "
            "set --master-port to the one that the leader's trainer listens on",
        )
    values |= {"roster": roster, "rank": rank, "solo": solo, "derived": derived, "pod": pod}
    values["has_stop_grace"] = options.get("stop_grace") is not None
    values["may_finish"] = "JOB_COMPLETION_INDEX" in environ
    settings = Settings(**{each.name: values[each.name] for each in fields(Settings)})
    check_conflicts(settings, environ)
    return settings
