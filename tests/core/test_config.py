import subprocess
import sys

import pytest

from colavision import ColaError
from colavision.config import load_config
from colavision.config.loading import config_yaml, preset_names


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_survives_being_saved(name, tmp_path):
    config = load_config(name)
    (tmp_path / "saved.yaml").write_text(config_yaml(config))
    assert load_config(tmp_path / "saved.yaml") == config


def test_cola_cpu_is_the_papers_recipe():
    config = load_config("cola-cpu")
    assert (config.method, config.shots, config.coordinator.model) == ("cola", 0, "google/flan-t5-large")
    assert config.experts["BLIP"].caption_model == "Salesforce/blip-image-captioning-large"
    assert config.experts["SmolVLM"].model == "HuggingFaceTB/SmolVLM-500M-Instruct"
    assert config.template.captions and config.template.answers and not config.template.scores


def test_overrides_change_and_remove_nested_settings():
    config = load_config("cola-cpu", ["experts.BLIP.gpus=0.5", "experts.SmolVLM=null", "precision=fp32"], "other/model")
    assert list(config.experts) == ["BLIP"]
    assert (config.models["BLIP"].gpus, config.models["BLIP"].precision) == (0.5, "fp32")
    assert config.coordinator.model == "other/model"


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: cola-cpu\nshots: 1\nexemplars: data/train.jsonl\n")
    assert load_config(tmp_path / "mine.yaml").exemplars == str(tmp_path / "data/train.jsonl")


@pytest.mark.parametrize(
    ("source", "override", "message"),
    [
        ("cola", "seed=1", "Presets: .*cola-cpu"),
        ("missing.yaml", "seed=1", "missing.yaml does not exist"),
        ("cola-cpu", "shot=2", "shot: no such setting"),
        ("cola-cpu", "shots", "key=value"),
        ("cola-cpu", "shots=2", "needs `exemplars`"),
        ("cola-cpu", "experts.BLIP.kind=blop", "'blop' is neither"),
        ("cola-cpu", "experts.BLIP.gpus=1.5", "whole number"),
        ("cola-cpu", "experts.SmolVLM.caption_model=a/b", "only kind blip"),
    ],
)
def test_a_mistake_is_named(source, override, message):
    with pytest.raises(ColaError, match=message):
        load_config(source, [override])


def test_the_command_line_and_the_api_import_neither_torch_nor_ray():
    code = "import sys, ray_jobs.cli, colavision.api, actors.extraction; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
