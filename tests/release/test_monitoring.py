import json
import math
import re
import threading
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

import runnel
from tests.release.support import SPEECH_PIPELINE, free_port, run
from tests.support.command import VAD
from tests.support.server_process import ROOT, RUNNEL, eventually
from tests.support.web import open_socket, serve_http

RULES = ROOT / "deploy/prometheus/rules.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/runnel.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]


@pytest.fixture(scope="module")
def server(start):
    """Has streams of a model, a WebSocket to a pipeline, and keyed events."""
    with (
        serve_http(VAD, SPEECH_PIPELINE, "--threads=1") as server,
        open_socket(server, "speech") as call,
        runnel.connect(server.address) as client,
        ThreadPoolExecutor() as pool,
    ):
        ended = threading.Event()

        def keep_busy():
            while not ended.wait(0.2):
                client.keyed("vad").send(["a"], np.zeros((1, 320), np.float32))
                call.send(bytes(6400))
                call.recv()

        busy = pool.submit(keep_busy)
        start(RUNNEL, "load", server.address, "vad", "--streams=20", "--rate=50", "--duration=120s")
        try:
            eventually(lambda: server.metric('runnel_streams_open{model="vad"}'))
            yield server
        finally:
            ended.set()
        busy.result()


@pytest.fixture(scope="module")
def query(server, start, tmp_path_factory):
    """Asks a Prometheus that scrapes the loaded server with the Compose file's configuration."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(RULES)]
    target = {"targets": [server.metrics_address], "labels": {"namespace": "live"}}
    config["scrape_configs"][0]["static_configs"] = [target]
    (folder / "config.yml").write_text(yaml.dump(config))
    files = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"]
    start("prometheus", *files, f"--web.listen-address={address}")

    def ask(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with urllib.request.urlopen(url) as response:
                return [float(each["value"][1]) for each in json.load(response)["data"]["result"]]
        except urllib.error.URLError:
            return []

    eventually(lambda: ask("count_over_time(runnel_chunks_total[1m]) >= 3"))
    return ask


def test_alerts_fire_when_they_should():
    run("promtool", "test", "rules", RULES.with_name("rules_test.yml"))


def test_every_alert_is_tested_and_in_the_manual():
    for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
        assert f"alertname: {rule['alert']}\n" in RULES.with_name("rules_test.yml").read_text()
        assert f"`{rule['alert']}`" in (ROOT / "docs/deployment.md").read_text()


def test_alerts_use_metrics_that_the_server_has(query):
    for name in set(re.findall(r"runnel_\w+", RULES.read_text())):
        assert query(name), name


def test_metrics_pass_promtool(server):
    run("promtool", "check", "metrics", input=server.page("/metrics"))


def test_the_dashboards_variables_have_values(query):
    sources = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    assert sources
    for source in sources:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", source).groups()
        assert query(f'{metric}{{{label}!=""}}'), source


@pytest.mark.parametrize("expression", QUERIES)
def test_a_dashboard_query_returns_data(query, expression):
    chosen = {"$namespace": "live", "$job": "runnel", "$model": ".+", "$__rate_interval": "1m"}
    for variable, value in chosen.items():
        expression = expression.replace(variable, value)
    values = query(expression)
    assert values and all(map(math.isfinite, values))
