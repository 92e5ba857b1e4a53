"""From options as typed to settings that are known to make sense together."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sidecar.config.conflicts import check_conflicts
from sidecar.config.option import OptionError
from sidecar.config.options import GROUP_OPTIONS
from sidecar.config.pod import Pod
from sidecar.config.settings import Settings
from sidecar.errors import ConfigError
from sidecar.roster import Endpoint, NotListed, Roster, check_rank, check_size, parse_peers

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
    try:
        roster, rank, derived = _group(values, solo, pod, environ)
    except NotListed as error:
        if values["beyond_roster"] != "pass":
            raise
        solo, roster, rank = True, (Endpoint("127.0.0.1", values["listen"].port),), 0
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


def _group(
    values: Mapping[str, Any], solo: bool, pod: Pod, environ: Mapping[str, str]
) -> tuple[Roster, int, str]:
    peers, peers_file, listen = values["peers"], values["peers_file"], values["listen"]
    size, rank = values["size"], values["rank"]
    if size is not None:
        check_size(size, "--size")
    if peers and peers_file:
        raise ConfigError("--peers and --peers-file both name the group; give one of them")
    if solo:
        if size not in (None, 1):
            raise ConfigError(f"--peers: 'none' is this pod alone, but --size is {size}")
        roster: Roster = (Endpoint("127.0.0.1", listen.port),)
        rank = rank or 0
    elif peers and rank is not None and (size or "{rank}" not in peers):
        roster = parse_peers(peers, size, listen.port)
    else:
        from sidecar.config.group import find_group  # a pod that is told everything skips this

        may_be_outside = values["peer_check"] != "sidecar"
        return find_group(peers, peers_file, size, rank, may_be_outside, listen, pod, environ)
    check_rank(rank, len(roster), "--rank")
    return roster, rank, ""
