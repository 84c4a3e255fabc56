"""The production config with a saved expert of each class, and the MMICL application."""

from pathlib import Path

import pytest
import yaml
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema
from serving.support import client_for, clip, encoded, free_port, parrot, png, same_answers, until

import serve_apps
from colavision import Cola, examples
from colavision.inputs.pictures import as_pictures
from serve_apps import launch, mmicl

pytestmark = pytest.mark.ray

PRODUCTION = yaml.safe_load(Path(serve_apps.__file__).with_name("production.yaml").read_text())
ONE_THREAD = {"cpus": 1}


@pytest.fixture(scope="module")
def port(local_ray):
    port = free_port()
    serve.start(http_options=PRODUCTION["http_options"] | {"host": "127.0.0.1", "port": port})
    yield port
    serve.shutdown()


def test_the_production_config_serves_saved_experts_behind_a_key(port, tmp_path, photos):
    from tiny_experts import tiny_experts

    saved = tiny_experts(tmp_path)
    experts = {name: saved[name] | ONE_THREAD for name in ("ofa", "instructblip-t5", "qwen3-vl")}
    tiny = {"experts": experts, "method": "vote", "matcher": parrot("matcher")}
    (config := tmp_path / "panel.yaml").write_text(yaml.safe_dump(tiny, sort_keys=False))
    schema = ServeDeploySchema.model_validate(PRODUCTION)
    (application,) = schema.applications
    application.args["config"] = str(config)
    application.runtime_env = {"env_vars": {"COLAVISION_API_KEY": "secret"}}
    _get_global_client().deploy_apps(schema, _blocking=False)
    expected = Cola(config).ask(photos[0].location, "What is this?", ["red", "blue"]).as_row()
    try:
        with client_for(port) as client:

            def is_ready():
                status = serve.status().applications[application.name]
                assert status.status != "DEPLOY_FAILED", status
                return status.status == "RUNNING" and client.get("/readyz").status_code == 200

            until(is_ready)
            image = encoded(Path(photos[0].location).read_bytes())
            body = {"image": image, "question": "What is this?", "choices": ["red", "blue"]}
            assert client.post("/v1/answer", json=body).status_code == 401
            row = client.post("/v1/answer", json=body, headers={"authorization": "Bearer secret"}).json()
    finally:
        serve.delete(application.name)
    assert list(row["clues"]) == list(experts)
    assert same_answers(row, expected), (row, expected)


def test_a_running_serve_on_an_open_address_needs_the_key(port, monkeypatch):
    monkeypatch.delenv("COLAVISION_API_KEY", raising=False)
    monkeypatch.setattr(_get_global_client().http_config, "host", PRODUCTION["http_options"]["host"])
    with pytest.raises(launch.Mistake, match="needs an API key"):
        launch.launch({"config": "tiny"})


def test_mmicl_takes_several_images_video_and_exemplars(port, monkeypatch):
    monkeypatch.delenv("COLAVISION_API_KEY", raising=False)
    settings = {
        "experts.SmolVLM": {"model": "tiny:HuggingFaceTB/SmolVLM-256M-Instruct", "answer_tokens": 3, **ONE_THREAD},
        "matcher": parrot("never asked"),
        "precision": "fp32",
        "exemplars": str(examples.QUESTIONS),
    }
    serve.run(mmicl.app(settings | {"shots": "2"}))
    local, zero_shot = (Cola("mmicl-cpu", settings=settings | {"shots": shots}) for shots in (2, 0))
    images, video, text = [png("red"), png("blue")], clip(), "Is <image1> darker than <image0>?"
    with client_for(port) as client:
        for fields, pictures in (
            ({"images": list(map(encoded, images))}, images),
            ({"video": encoded(video)}, as_pictures(video, is_video=True)),
        ):
            row = client.post("/v1/answer", json={"question": text, "choices": ["yes", "no"], **fields}).json()
            expected = local.ask(pictures, text, ["yes", "no"]).as_row()
            assert same_answers(row, expected), (row, expected)
        assert not same_answers(row, zero_shot.ask(pictures, text, ["yes", "no"]).as_row())
        refused = client.post("/v1/answer", json={"question": "And <image5>?", "image": encoded(png())})
        assert (refused.status_code, "<image5>" in refused.json()["error"]) == (422, True)
