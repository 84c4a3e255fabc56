import socket

import pytest

from colavision import ColaError
from colavision.config import ModelSpec, load_config
from colavision.models import hub
from colavision.models.runner import load_model
from colavision.records import Query


@pytest.mark.real_weights
def test_a_downloaded_model_loads_without_the_network(monkeypatch):
    spec = hub.pin(ModelSpec(kind="language", model="google/flan-t5-small"))
    hub.download(spec.model)
    monkeypatch.setattr(socket.socket, "send", lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr("huggingface_hub.utils._http.get_session", lambda: pytest.fail("it used the network"))
    assert load_model(spec).answer([Query("Is the sky blue? yes or no")])[0].text in ("yes", "no")


def test_only_one_format_of_the_weights_is_fetched():
    others = ["config.json", "1_Pooling/config.json", "onnx/model.onnx", "tf_model.h5", "pytorch_model.bin"]
    shard = "model-00001-of-00002.safetensors"
    assert hub._needed([shard, *others]) == [shard, "config.json", "1_Pooling/config.json"]
    assert hub._needed(others)[0] == "pytorch_model.bin"


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ColaError, match="gone is missing or empty"):
        hub.version(str(tmp_path / "gone"))


def test_no_model_takes_kernels_from_the_hub():
    models = load_config("tiny").models
    assert not load_model(hub.pin(models["coordinator"])).model.use_kernels
    assert not load_model(hub.pin(models["matcher"])).encoder[0].auto_model.use_kernels
