import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

ROOT = Path(__file__).parents[2]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_cluster_yaml_meets_rays_schema_scales_from_zero_and_exposes_only_ssh():
    config = read("cluster.yaml")
    jsonschema.validate(config, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text()))
    workers = {name: node for name, node in config["available_node_types"].items() if name != config["head_node_type"]}
    assert {node["min_workers"] for node in workers.values()} == {0}
    spot = {name for name, node in workers.items() if "InstanceMarketOptions" in node["node_config"]}
    training = {name for name, node in workers.items() if "training" in node["resources"]}
    assert spot and training and not spot & training
    assert [rule["ToPort"] for rule in config["provider"]["security_group"]["IpPermissions"]] == [22]
    assert "0.0.0.0" not in json.dumps(config)


@pytest.mark.parametrize(("name", "key"), [("ray-job", "rayClusterSpec"), ("ray-service", "rayClusterConfig")])
def test_kuberay_runs_the_tested_ray(name, key):
    cluster = read(f"deploy/{name}.yaml")["spec"][key]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert [group["minReplicas"] for group in cluster["workerGroupSpecs"]] == [0]


def test_the_image_runs_the_tested_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}-slim" in (ROOT / "deploy/Dockerfile").read_text().splitlines()


def test_the_services_config_meets_serves_schema():
    config = ServeDeploySchema.model_validate(yaml.safe_load(read("deploy/ray-service.yaml")["spec"]["serveConfigV2"]))
    assert config.applications[0].import_path == "serve_apps.cola:app"
