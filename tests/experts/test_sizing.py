import json
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import save_file

from colavision import storage
from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.models.loading import batch_tokens
from colavision.models.sizing import refuse_oversized, weight_bytes

COMMIT = "0" * 40


def spec(model, **settings):
    return ModelSpec(kind="blip", model=str(model), **settings)


def save(folder, *shards, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    for shard in shards:
        save_file({"weight": np.zeros((10, 100), np.float16)}, folder / shard)
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hugging Face cache that holds one model's config, and a stand-in for the Hub's listing of it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    hub = SimpleNamespace(name=f"some/{tmp_path.name}@{COMMIT}", asked=0, safetensors=None, siblings=[])
    hub.folder = save(tmp_path / f"models--some--{tmp_path.name}" / "snapshots" / COMMIT)

    def model_info(*arguments, **options):
        hub.asked += 1
        return hub

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    return hub


def test_folders_adapters_and_uris_are_measured_at_the_precision_asked_for(tmp_path):
    shards = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "consolidated.safetensors"]
    folder = save(tmp_path / "base", *shards)
    assert [weight_bytes(spec(folder, precision=name)) for name in ("fp32", "bf16", "auto")] == [8000, 4000, 4000]
    assert weight_bytes(spec(folder, caption_model=str(save(tmp_path / "other", "model.safetensors")))) == 6000
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(folder)}))
    assert weight_bytes(spec(tmp_path)) == 4000
    store, path = storage.filesystem(f"memory://{tmp_path.name}")
    store.put(str(folder), path, recursive=True)
    assert weight_bytes(spec(f"memory://{tmp_path.name}")) == 4000


def test_weights_on_disk_need_no_network(hub):
    save(hub.folder, "model.safetensors")
    assert (weight_bytes(spec(hub.name)), hub.asked) == (2000, 0)


def test_a_model_too_large_is_refused_before_it_downloads(hub):
    save(hub.folder, "model-00001-of-00005.safetensors")  # an interrupted download
    hub.safetensors = SimpleNamespace(total=11_000_000_000)
    refuse_oversized(spec(hub.name), 24e9)
    with pytest.raises(SetupError, match=r"needs 44\.0 GB .* there is 24\.0 GB\. Use precision=bf16"):
        refuse_oversized(spec(hub.name, precision="fp32"), 24e9)
    with pytest.raises(SetupError, match=r"needs 22\.0 GB .* Use a smaller model"):
        refuse_oversized(spec(hub.name), 16e9)


def test_pickled_weights_are_measured_by_their_files(hub):
    save(hub.folder, torch_dtype="float16")
    hub.siblings = [SimpleNamespace(rfilename=name, size=600) for name in ("pytorch_model.bin", "tf_model.h5")]
    assert weight_bytes(spec(hub.name, precision="fp32")) == 1200


def test_an_unknown_size_is_not_refused(hub, tmp_path):
    quantised = save(tmp_path / "quantised", "model.safetensors", quantization_config={})
    for name in (hub.name, tmp_path / "missing", quantised, "tiny:some/model"):
        assert weight_bytes(spec(name)) is None
        refuse_oversized(spec(name), 1)
    assert weight_bytes(ModelSpec(kind="endpoint", model="some/model")) == 0


@pytest.mark.parametrize(
    ("device", "free", "tokens"), [("cpu", 0, 100), ("cuda", 2**30, 8192), ("cuda", 48 * 2**30, 32768)]
)
def test_a_gpu_takes_as_many_tokens_as_its_free_memory_holds(device, free, tokens, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 2**40))
    model = SimpleNamespace(device=torch.device(device), config=transformers.T5Config(d_model=1024, num_layers=24))
    assert batch_tokens(model, on_cpu=100) == tokens
