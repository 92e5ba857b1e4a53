"""A real Prometheus that is asked the dashboard's own queries."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

from tests.rig.job import eventually, free_port, get

FILES = Path(__file__).parents[2] / "helm" / "muster" / "files"
DASHBOARD = json.loads((FILES / "dashboard.json").read_text())
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}


class Prometheus:
    def __init__(self, job, targets):
        """`targets` are addresses by namespace. The alerts' minutes are cut to seconds."""
        self.port, self.asked, directory = free_port(), set(), job.directory
        rules = (FILES / "alerts.yaml").read_text()
        (directory / "rules").write_text(rules.replace("> 300", "> 1").replace(": 2m", ": 1s"))
        groups = [
            {"targets": each, "labels": {"namespace": name}} for name, each in targets.items()
        ]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules"],
            "scrape_configs": [{"job_name": "muster", "static_configs": groups}],
        }
        (directory / "prometheus.yaml").write_text(json.dumps(config))
        job.run(
            [
                "prometheus",
                f"--config.file={directory}/prometheus.yaml",
                f"--storage.tsdb.path={directory}/tsdb",
                f"--web.listen-address=127.0.0.1:{self.port}",
            ]
        )
        eventually(lambda: get("127.0.0.1", self.port, "/-/ready").status == 200, 60)

    def api(self, path, **parameters):
        reply = get("127.0.0.1", self.port, f"/api/v1/{path}?{urlencode(parameters)}").json
        assert reply["status"] == "success", (parameters, reply)
        return reply["data"]

    def query(self, expression):
        """{the values of its labels, in the order of their names: value}."""
        return {
            " ".join(value for _, value in sorted(row["metric"].items())): float(row["value"][1])
            for row in self.api("query", query=expression)["result"]
        }

    def variable(self, name, **variables):
        (query,) = [
            each["query"] for each in DASHBOARD["templating"]["list"] if each["name"] == name
        ]
        series, label = re.fullmatch(
            r"label_values\((.*), (\w+)\)", fill(query, variables)
        ).groups()
        return self.api(f"label/{label}/values", **{"match[]": series})

    def shows(self, expected, **variables):
        """Wait until each panel, given as `title` or `(title, refId)`, shows what is expected."""
        for panel, rows in expected.items():
            key = panel if isinstance(panel, tuple) else (panel, "A")
            self.asked.add(key)
            rows = rows if isinstance(rows, dict) else {"": rows}
            self.gives(fill(QUERIES[key], variables), rows)

    def asks(self, title):
        return self.query(fill(QUERIES[title, "A"], {}))

    def gives(self, expression, rows):
        try:
            eventually(lambda: self.query(expression) == rows, 45)
        except AssertionError:
            raise AssertionError(f"{expression} is {self.query(expression)}, not {rows}") from None

    def fires(self, *alerts):
        """Exactly these, each as `name namespace`, and each once."""
        firing = 'count by (alertname, namespace) (ALERTS{alertstate="firing"})'
        self.gives(firing, dict.fromkeys(alerts, 1))


def fill(expression, variables):
    values = {"__range": "1h", "__rate_interval": "5m"} | variables
    return re.sub(r"\$([a-z_]+)", lambda found: values[found[1]], expression)
