import json
import os
import re
import shutil
import signal
import subprocess

import pytest
import yaml

import runnel
from tests.release.support import (
    SPEECH_PIPELINE,
    assert_serves,
    free_port,
    posted,
    run,
    speech_through_websocket,
)
from tests.support.certificates import certify
from tests.support.command import VAD, shared, write_model, write_sum
from tests.support.redis import PASSWORD, Redis
from tests.support.server_process import ROOT, eventually, serve
from tests.support.triton import connect
from tests.support.web import serve_http

pytestmark = pytest.mark.usefixtures("kubernetes_tools")

CHART = ROOT / "deploy/helm/runnel"
MANIFESTS = ROOT / "deploy/kubernetes/runnel.yaml"
SECRETS = "tls.secretName=tls,tls.mutual=true,tokens.secretName=tokens"
INGRESS = "http.enabled=true,ingress.enabled=true,ingress.host=runnel.example.com"
PIPELINE = SPEECH_PIPELINE.read_text().replace("../vad", "/models")
VARIANTS = [
    "replicas=2",
    "podSecurityContext.runAsUser=null,shutdown.drainSeconds=3600",
    "autoscaling.enabled=true,autoscaling.targetStreams=500,networkPolicy.enabled=true",
    "models.volume.persistentVolumeClaim.claimName=models,podLabels.team=audio",
    "models.image=example.com/models:1,nodeSelector.pool=audio,imagePullSecrets[0].name=pull",
    "models.initContainer.image=example.com/fetch:1,serviceAccountName=fetcher",
    f"{SECRETS},redis.address=redis://redis:6379,redis.secretName=redis",
    "redis.address=rediss://redis:6379,redis.tlsSecretName=redis,redis.mutual=true",
    f"{INGRESS},ingress.className=public,ingress.tlsSecretName=site,networkPolicy.enabled=true",
    f"pipelines.{'x' * 54}=text",
]


def render(values, *flags):
    return run("helm", "template", "runnel", CHART, "--set", values, *flags)


def by_kind(manifests):
    return {each["kind"]: each for each in yaml.safe_load_all(manifests)}


def pod_of(manifests):
    return by_kind(manifests)["Deployment"]["spec"]["template"]


def files_of(pod):
    """What the kubelet would write in /etc/runnel."""
    volume = next(each for each in pod["spec"]["volumes"] if each["name"] == "config")
    return {
        item["path"]: pod["metadata"]["annotations"][item["fieldRef"]["fieldPath"].split("'")[1]]
        for item in volume["downwardAPI"]["items"]
    }


def config_of(pod):
    return files_of(pod)["runnel.yaml"]


def lay_out(template, root):
    """Makes the pod's mounts under `root`, and returns the arguments that follow `serve`."""
    (container,) = template["spec"]["containers"]
    for mount in {"/models"} | {mount["mountPath"] for mount in container["volumeMounts"]}:
        (root / mount[1:]).mkdir(parents=True)
    for name, text in files_of(template).items():
        text = re.sub(r" (?=/(models|secrets))", f" {root}", text)
        (root / "etc/runnel" / name).write_text(text.replace("0.0.0.0:8000", "127.0.0.1:0"))
    shutil.copy(VAD, root / "models")
    command, *arguments = [f"{root}{a}" if a[0] == "/" else a for a in container["args"]]
    assert command == "serve"
    return arguments


@pytest.fixture(scope="module")
def kubectl(kubernetes_tools, start, tmp_path_factory):
    """Works in a namespace that enforces the restricted level, on an API server of our own."""
    folder = tmp_path_factory.mktemp("cluster")
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    authority = certify(folder, "ca")
    (certificate, key), tokens = certify(folder, "tls", authority), folder / "tokens.csv"
    tokens.write_text("test,admin,1,system:masters\n")
    start(
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    )
    start(
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tokens}",
        f"--service-account-key-file={certificate}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=test",
        "--disable-admission-plugins=ServiceAccount",
    )

    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority[0])}
    context = {"cluster": "test", "user": "test", "namespace": "test"}
    parts = {"cluster": cluster, "user": {"token": "test"}, "context": context}
    config = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
    (folder / "kubeconfig").write_text(yaml.dump(config | {"current-context": "test"}))
    os.environ.update(KUBECONFIG=f"{folder}/kubeconfig", KUBECACHEDIR=f"{folder}/cache")

    def call(*arguments, text=""):
        command = ["kubectl", "--warnings-as-errors", *arguments]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    eventually(lambda: call("get", "--raw=/readyz").returncode == 0)
    call("create", "namespace", "test").check_returncode()
    for mode in ("pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/warn"):
        # As the oldest Kubernetes that the chart allows means it.
        level = [f"{mode}=restricted", f"{mode}-version=v1.30"]
        call("label", "namespace", "test", *level).check_returncode()
    return call


def create_pod(kubectl, template):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": template["spec"]}
    return kubectl("create", "--dry-run=server", "-f-", text=json.dumps(pod))


@pytest.mark.parametrize("values", VARIANTS)
def test_the_api_server_admits_it(kubectl, values):
    manifests = render(values)
    applied = kubectl("apply", "--validate=strict", "-f-", text=manifests)
    assert applied.returncode == 0, applied.stderr
    pod = create_pod(kubectl, pod_of(manifests))
    assert pod.returncode == 0, pod.stderr
    kubectl("delete", "--cascade=background", "-f-", text=manifests).check_returncode()


def test_the_manuals_commands_install_it(kubectl, tmp_path):
    values = (ROOT / "docs/deployment.md").read_text().split("# my-values.yaml")[1].split("```")[0]
    (tmp_path / "my-values.yaml").write_text(values)
    run("helm", "install", "runnel", CHART, "-f", tmp_path / "my-values.yaml")
    kubectl("get", "horizontalpodautoscaler", "runnel").check_returncode()
    run("helm", "uninstall", "runnel")
    kubectl("apply", "-f", MANIFESTS).check_returncode()
    kubectl("delete", "--cascade=background", "-f", MANIFESTS).check_returncode()


def test_old_pods_and_their_replacements_keep_their_models_while_a_rollout_is_stuck(kubectl, start):
    """With no node, no pod ever starts."""

    def pods_of(folder):
        pods = json.loads(kubectl("get", "pods", "-ojson").stdout)["items"]
        return {pod["metadata"]["name"] for pod in pods if folder in config_of(pod)}

    controllers = start(
        "kube-controller-manager",
        f"--kubeconfig={os.environ['KUBECONFIG']}",
        "--controllers=deployment,replicaset",
        "--leader-elect=false",
        "--secure-port=0",
    )
    run("helm", "install", "runnel", CHART, "--set", "config.models={/old}")
    eventually(lambda: len(pods_of("/old")) == 2)
    old = pods_of("/old")
    run("helm", "upgrade", "runnel", CHART, "--set", "config.models={/new}")
    eventually(lambda: pods_of("/new"))
    assert pods_of("/old") == old
    kubectl("delete", "pod", old.pop()).check_returncode()
    eventually(lambda: pods_of("/old") > old)
    controllers.kill()
    run("helm", "uninstall", "runnel")


def test_the_namespace_is_restricted(kubectl):
    template = pod_of(MANIFESTS.read_text())
    del template["spec"]["securityContext"]
    assert "violates PodSecurity" in create_pod(kubectl, template).stderr


def test_plain_manifests_are_the_charts_defaults():
    rendered = render(VARIANTS[0])
    assert list(yaml.safe_load_all(MANIFESTS.read_text())) == list(yaml.safe_load_all(rendered))


def test_operator_resources_hold_the_rules_and_scrape_each_pod_once_ready_or_not():
    manifests = render("prometheusRule.enabled=true,serviceMonitor.enabled=true")
    rules = yaml.safe_load((ROOT / "deploy/prometheus/rules.yml").read_text())
    assert by_kind(manifests)["PrometheusRule"]["spec"] == rules
    monitor = by_kind(manifests)["ServiceMonitor"]["spec"]
    (service,) = [
        each
        for each in yaml.safe_load_all(manifests)
        if monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
    ]
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert service["spec"]["publishNotReadyAddresses"]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "runnel-headless"


def test_one_value_makes_a_long_drain():
    deployment = by_kind(render("shutdown.drainSeconds=3600"))["Deployment"]["spec"]
    assert yaml.safe_load(config_of(deployment["template"]))["drain_timeout"] == "3600s"
    grace = deployment["template"]["spec"]["terminationGracePeriodSeconds"]
    assert 3600 + 5 < grace < deployment["progressDeadlineSeconds"]


@pytest.mark.parametrize(
    ("values", "openshift", "ids"),
    [
        ("replicas=2", False, {"runAsUser": 65532, "runAsGroup": 65532, "fsGroup": 65532}),
        ("podSecurityContext.runAsUser=null", False, {"runAsGroup": 65532, "fsGroup": 65532}),
        ("replicas=2", True, {}),
        ("podSecurityContext.fsGroup=1000680000", True, {"fsGroup": 1000680000}),
    ],
)
def test_ids_can_be_left_to_the_cluster(values, openshift, ids):
    flags = ["--api-versions=security.openshift.io/v1"] if openshift else []
    context = pod_of(render(values, *flags))["spec"]["securityContext"]
    assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, **ids}


def test_models_are_copied_from_an_image_that_holds_nothing_else(tmp_path):
    """This machine stands in for Runnel's image, which is Debian 12 too."""
    lend, copy = pod_of(render("models.image=models:1"))["spec"]["initContainers"]
    mounts = {each["name"]: tmp_path / each["mountPath"][1:] for each in copy["volumeMounts"]}
    for folder in (*mounts.values(), tmp_path / "vad/2", tmp_path / "proc"):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    tmp_path.chmod(0o755)
    files = {"a b.onnx", "vad/2/model.onnx"}
    for name in files:
        (tmp_path / name).write_bytes(VAD.read_bytes())
        (tmp_path / name).chmod(0o444)
    for _ in range(2):  # A node's restart runs them again.
        run(*lend["command"], cwd=mounts["tools"])
        run("chroot", "--userspec=65532:65532", tmp_path, *copy["command"])
    assert {each.name for each in mounts["models"].iterdir()} == {"a b.onnx", "vad"}
    assert all((mounts["models"] / name).read_bytes() == VAD.read_bytes() for name in files)


@pytest.mark.parametrize(
    "entry",
    ["output: [y]", "output: N", "name: on", "set: {y: 1}", "state: {x: n}", "shape: {off: [1]}"],
)
def test_a_name_that_helm_has_made_a_boolean_is_refused(entry, tmp_path):
    (tmp_path / "values.yaml").write_text(f"config: {{models: [{{path: /models, {entry}}}]}}")
    command = ["helm", "template", CHART, "-f", tmp_path / "values.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0 and "Put it in quotes, or write `models: |`" in done.stderr


@pytest.mark.parametrize(
    "models",
    ['[{path: FILE, output: ["y"], set: {b: true}}]', "|\n    - {path: FILE, output: [y]}"],
)
def test_each_way_that_the_refusal_offers_keeps_the_name(models, tmp_path):
    model = write_model(
        tmp_path / "two.onnx",
        """two (float[1,2] x, bool[1] b) => (float[1,2] y, float[1,2] unwanted) {
            unwanted = Neg(x)
            y = Where(b, x, unwanted)
        }""",
    )
    (tmp_path / "values.yaml").write_text(
        f"config:\n  models: {models}".replace("FILE", str(model))
    )
    config = config_of(pod_of(render("replicas=2", "-f", tmp_path / "values.yaml")))
    (tmp_path / "runnel.yaml").write_text(config)
    with serve("--config", tmp_path / "runnel.yaml") as server, connect(server) as client:
        assert [output.name for output in client.get_model_metadata("two").outputs] == ["y"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replica=3", "replica"),
        ("config.listen=0.0.0.0:9000", "listen"),
        ("config.drain_timeout=90s", "shutdown.drainSeconds"),
        ("tls.mutual=true", "tls.secretName"),
        ("config.http_listen=0.0.0.0:8000", "http.enabled"),
        ("http.origins={https://a.example/page}", "origins"),
        ("ingress.enabled=true,ingress.host=a.example", "http.enabled"),
        ("ingress.enabled=true,http.enabled=true", "ingress.host"),
        ("pipelines.a/b=text", "a/b"),
        ("pipelines.call.stages=text", "call"),
        ("redis.mutual=true", "redis.tlsSecretName"),
        ("redis.address=redis://redis:6379,redis.tlsSecretName=redis", "rediss://"),
        ("models.image=a,models.initContainer.image=b", "only one"),
        ("autoscaling.enabled=true,autoscaling.targetCpu=0", "targetStreams"),
    ],
)
def test_wrong_values_are_refused(values, cause):
    command = ["helm", "template", CHART, "--set", values]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0 and cause in done.stderr


@pytest.mark.parametrize("values", [VARIANTS[0], SECRETS])
def test_the_binary_runs_as_the_pod_would(values, tmp_path):
    template = pod_of(render(values))
    pod, arguments = template["spec"], lay_out(template, tmp_path)
    container = pod["containers"][0]
    flags = []
    if values == SECRETS:
        tls, tokens = tmp_path / "secrets/tls", tmp_path / "secrets/tokens/tokens"
        certify(tls, "tls", certify(tls, "ca"))
        tokens.write_text("a-token-for-this-test\n")
        flags = [f"--tls-ca={tls}/ca.crt", f"--tls-certificate={tls}/tls.crt"]
        flags += [f"--tls-key={tls}/tls.key", f"--token-file={tokens}"]

    with serve(*arguments) as server:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert server.page(container[probe]["httpGet"]["path"])
        assert_serves(server.address, *flags)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(pod["terminationGracePeriodSeconds"]) == 0


def test_the_http_port_is_everywhere_or_nowhere():
    assert "http" not in re.sub("httpGet", "", render("networkPolicy.enabled=true"))
    peer = (
        "networkPolicy.enabled=true,networkPolicy.httpClients[0].podSelector.matchLabels.app=edge"
    )
    manifests = render(f"{INGRESS},{peer}")
    pod, kinds = pod_of(manifests), by_kind(manifests)
    assert yaml.safe_load(config_of(pod))["http_listen"] == "0.0.0.0:8000"
    assert {"name": "http", "containerPort": 8000} in pod["spec"]["containers"][0]["ports"]
    port = {"name": "http", "port": 8000, "targetPort": "http", "appProtocol": "http"}
    services = [each for each in yaml.safe_load_all(manifests) if each["kind"] == "Service"]
    offering = [each["metadata"]["name"] for each in services if port in each["spec"]["ports"]]
    assert offering == ["runnel", "runnel-headless"]
    (path,) = kinds["Ingress"]["spec"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"] == {"name": "runnel", "port": {"name": "http"}}
    allowed = {
        "ports": [{"port": "http"}],
        "from": [{"podSelector": {"matchLabels": {"app": "edge"}}}],
    }
    assert allowed in kinds["NetworkPolicy"]["spec"]["ingress"]


def test_a_pipeline_among_the_values_is_served_over_http_to_the_origins_given(tmp_path):
    origins = ["https://a.example", "https://b.example:8443"]
    values = {"pipelines": {"speech": PIPELINE}, "config": {"models": []}}
    values["http"] = {"enabled": True, "origins": origins}
    (tmp_path / "values.yaml").write_text(yaml.dump(values))
    template = pod_of(render("replicas=2", "-f", tmp_path / "values.yaml"))
    with serve(*lay_out(template, tmp_path)) as server:
        speech = posted(server, "speech")["outputs"]["speech"]
        assert len(speech) == 3
        for origin in origins:
            assert speech_through_websocket(server, origin) == speech


def test_the_manuals_recipe_and_pipeline_are_served(tmp_path):
    manual = (ROOT / "docs/deployment.md").read_text()
    (tmp_path / "values.yaml").write_text(manual.split("# pipelines.yaml")[1].split("```")[0])
    arguments = lay_out(pod_of(render("replicas=2", "-f", tmp_path / "values.yaml")), tmp_path)
    shutil.copy(shared("zoo/silero_v6/model.onnx"), tmp_path / "models/silero_vad.onnx")
    with serve_http(*arguments) as server:
        for model in ("silero_vad", "speech"):
            assert posted(server, model)["outputs"]["speech"]


def test_pods_share_keys_through_a_redis_that_wants_a_password_and_a_certificate(tmp_path):
    port = free_port()
    secrets = "redis.secretName=redis,redis.tlsSecretName=redis,redis.mutual=true"
    values = f"redis.address=rediss://127.0.0.1:{port},{secrets},config.key_expiry=90d"
    arguments = lay_out(pod_of(render(values)), tmp_path)
    write_sum(tmp_path / "models/sum.onnx")
    (tmp_path / "secrets/redis/password").write_text(PASSWORD)
    authority = certify(tmp_path / "secrets/redis-tls", "ca")
    certify(tmp_path / "secrets/redis-tls", "tls", authority)
    certificate, key = certify(tmp_path, "redis", authority)
    flags = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis(tmp_path, *flags, "--tls-ca-cert-file", authority[0]):
        for total in (1, 2):
            with serve(*arguments) as server, runnel.connect(server.address) as client:
                (result,) = client.keyed("sum").send(["pump"], [[1.0, 1.0]])
                assert result.value.tolist() == [[total, total]]


def test_the_compose_file_is_valid_and_its_files_exist():
    compose = ROOT / "deploy/compose/compose.yaml"
    services = json.loads(run("docker-compose", "-f", compose, "config", "--format=json"))
    for service in services["services"].values():
        for volume in service["volumes"]:
            assert (ROOT / volume["source"]).exists()
