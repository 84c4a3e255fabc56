import pytest

from colavision.config import load_config

CARDS = {"paper": 1, "paper-sampled": 1, "open-vlms": 1, "paper-instructblip": 2, "paper-vicuna": 2, "paper-mistral": 2}


@pytest.mark.parametrize(("name", "cards"), CARDS.items())
def test_a_presets_shares_fill_the_cards_that_the_docs_name(name, cards):
    config = load_config(name)
    assert (config.name, config.method) == (name, "cola")
    assert sum(spec.gpus for spec in config.models.values()) == pytest.approx(cards)
    assert len({spec.model_dump_json() for spec in config.experts.values()}) == len(config.experts) > 1
