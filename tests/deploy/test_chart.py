"""The Helm chart, held to Kubernetes's schemas and to the real command and service."""

import json
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from tests.support.processes import Service
from tests.support.programs import require_program
from tigon.cli.main import app
from tigon_service.settings import DEFAULT_PORT, read_settings

CHART = Path(__file__).parents[2] / "deploy/helm/tigon"
MODELS = "s3://shop/models"
REQUIRED = {
    "modelDir": MODELS,
    "secretName": "keys",
    "service.image": "tigon:serve",
    "retraining.image": "tigon:train",
}
OPTIONAL = {
    "env": {"AWS_REGION": "eu-west-1", "TIGON_MAX_K": "1000000"},
    "serviceAccountName": "reader",
    "imagePullSecrets": [{"name": "registry"}],
    "service.workers": 3,
    "service.drainSeconds": 50,
    "service.nodeSelector": {"pool": "serving"},
    "retraining.tolerations": [{"key": "batch", "operator": "Exists"}],
    "retraining.extraArgs": ["--set", 'input.kinds={"a: b": "view"}'],
    "podMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
}


def helm(*command, values):
    program = require_program("helm", install="see .ci/programs.yml")
    options = [f"--set-json={name}={json.dumps(value)}" for name, value in values.items()]
    return subprocess.run([program, *command, CHART, *options], capture_output=True, text=True)


def render(values):
    result = helm("template", "shop", values=values)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}


@pytest.fixture(scope="module")
def objects():
    return render(REQUIRED | OPTIONAL)


@pytest.fixture(scope="module")
def serving(objects):
    return objects["Deployment"]["spec"]["template"]


@pytest.fixture(scope="module")
def retraining(objects):
    return objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]


def container(pod):
    [only] = pod["spec"]["containers"]
    return only


def parsed(pod):
    name, *arguments = container(pod)["args"]
    return name, get_command(app).commands[name].make_context(name, arguments).params


def variables(pod):
    """A secret's or a resource's value is the place that it comes from."""
    return {
        each["name"]: each.get("value")
        or each["valueFrom"].get("resourceFieldRef", {}).get("resource")
        or "{name}/{key}".format(**each["valueFrom"]["secretKeyRef"])
        for each in container(pod)["env"]
    }


def test_helm_finds_no_fault():
    result = helm("lint", "--strict", values=REQUIRED | OPTIONAL)
    assert result.returncode == 0, result.stdout


def test_the_objects_fit_the_oldest_and_the_newest_kubernetes(objects):
    defaults = render(REQUIRED)
    scaling = {"HorizontalPodAutoscaler", "PodDisruptionBudget"}
    assert defaults.keys() == {"Deployment", "Service", "CronJob", *scaling}
    for kind in defaults:  # the Prometheus Operator's schemas are no part of Kubernetes
        kubernetes_validate.validate(defaults[kind], "1.29", strict=True)
        kubernetes_validate.validate(objects[kind], "1.37", strict=True)


def test_the_service_takes_its_arguments_and_variables(serving, monkeypatch):
    for name, value in variables(serving).items():
        monkeypatch.setenv(name, value)
    command, given = parsed(serving)
    settings = read_settings(**given | {"host": "0.0.0.0"})
    settings.check_exposure()
    assert (command, str(settings.model_dir), settings.workers) == ("serve", MODELS, 3)
    assert (settings.store, settings.max_k) == ("keys/TIGON_STORE", 10**6)
    assert settings.api_key.get_secret_value() == "keys/TIGON_API_KEY"
    assert settings.admin_key.get_secret_value() == "keys/TIGON_ADMIN_KEY"
    pause = int(container(serving)["lifecycle"]["preStop"]["exec"]["command"][1])
    assert serving["spec"]["terminationGracePeriodSeconds"] > settings.drain_seconds + pause == 55


def test_the_job_updates_from_the_store_and_has_no_api_key(retraining):
    command, given = parsed(retraining)
    assert (command, str(given["out"]), given["keep"], given["every"]) == ("train", MODELS, 5, None)
    assert given["update"] and given["full_when_due"]
    assert list(given["assignments"]) == OPTIONAL["retraining.extraArgs"][1:]
    secrets = ("TIGON_STORE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    plain = OPTIONAL["env"] | {"OMP_NUM_THREADS": "requests.cpu"}
    assert variables(retraining) == {name: f"keys/{name}" for name in secrets} | plain


def test_the_job_s_threads_can_be_set():
    job = render(REQUIRED | {"env": {"OMP_NUM_THREADS": "8"}})["CronJob"]["spec"]["jobTemplate"]
    given = container(job["spec"]["template"])["env"]
    assert [each.get("value") for each in given if each["name"] == "OMP_NUM_THREADS"] == ["8"]


def test_probes_and_scrapes_are_answered_without_a_key(objects, serving, shop_model):
    [port], annotations = container(serving)["ports"], serving["metadata"]["annotations"]
    kinds = ("startup", "readiness", "liveness")
    asked = [container(serving)[f"{kind}Probe"]["httpGet"] for kind in kinds]
    asked += objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
    [exposed] = objects["Service"]["spec"]["ports"]
    assert {each["port"] for each in asked} == {port["name"]} == {exposed["targetPort"]}
    assert port["containerPort"] == int(annotations["prometheus.io/port"]) == DEFAULT_PORT
    with Service(shop_model, api_key="reader", admin_key="admin") as service:
        for path in (annotations["prometheus.io/path"], *(each["path"] for each in asked)):
            assert service.client.get(path, headers={"Host": "a-pod:8000"}).status_code == 200
    assert serving["metadata"]["labels"][objects["PodMonitor"]["spec"]["jobLabel"]] == "tigon"


def test_selectors_find_the_service_and_never_the_job(objects, serving, retraining):
    kinds = ("Deployment", "PodDisruptionBudget", "PodMonitor")
    selectors = [objects[kind]["spec"]["selector"]["matchLabels"] for kind in kinds]
    for selector in (objects["Service"]["spec"]["selector"], *selectors):
        assert selector.items() <= serving["metadata"]["labels"].items()
        assert not selector.items() <= retraining["metadata"]["labels"].items()
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert scaled["name"] == objects["Deployment"]["metadata"]["name"]
    assert "replicas" not in objects["Deployment"]["spec"]  # an upgrade would undo the scaling


def test_autoscaling_and_retraining_can_be_left_out():
    off = {"service.maxReplicas": 2, "retraining.enabled": False, "retraining.image": ""}
    objects = render(REQUIRED | off)
    assert objects.keys() == {"Deployment", "Service", "PodDisruptionBudget"}
    assert objects["Deployment"]["spec"]["replicas"] == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "") for name in REQUIRED),
        ("modelDir", "/data/model"),
        ("service.wrokers", 2),
        ("service.minReplicas", 11),
        ("env.TIGON_MAX_K", 10**6),  # Helm would write 1e+06
    ],
)
def test_a_missing_or_wrong_value_is_named(name, value):
    result = helm("template", "shop", values=REQUIRED | {name: value})
    assert result.returncode == 1
    assert name.split(".")[-1] in result.stderr
