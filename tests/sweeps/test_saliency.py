import re

import pytest
import torch
from transformers import AutoTokenizer

from colavision.api import Cola
from colavision.config import load_config
from colavision.coordinator.language import encode_answer, model_class
from colavision.coordinator.language import load_config as architecture
from colavision.coordinator.saliency import attribute, explain
from colavision.errors import ColaError
from colavision.models.loading import load_part, load_weights
from colavision.records import Question
from ray_jobs.show_saliency import saliency

T5, LLAMA = "tiny:google/flan-t5-small", "tiny:HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("name", [T5, LLAMA])
def test_shares_follow_the_gradients_of_the_stock_loss(name):
    model = load_weights(model_class(architecture(name)), name, torch.float32).eval()
    tokenizer, seq2seq, prompt = load_part(AutoTokenizer, name), name == T5, "What is on the table?\n\nA:"
    probability, pieces = attribute(model, tokenizer, prompt, "red apple")

    ids, answer = tokenizer(prompt).input_ids, encode_answer(tokenizer, "red apple", seq2seq)[:-1]
    embedded = model.get_input_embeddings()(torch.tensor([ids if seq2seq else ids + answer])).detach().requires_grad_()
    labels = torch.tensor([answer if seq2seq else [-100] * len(ids) + answer])
    loss = model(inputs_embeds=embedded, labels=labels).loss * len(answer)
    loss.backward()
    weights = (embedded.grad * embedded).norm(dim=-1)[0, : len(ids) - seq2seq].detach()
    assert "".join(piece.text for piece in pieces) == prompt
    assert [piece.share for piece in pieces] == pytest.approx((weights / weights.sum()).tolist(), rel=1e-3)
    assert probability == pytest.approx(torch.exp(-loss.double()).item(), rel=1e-3, abs=0)


def test_it_explains_the_panels_own_answer_to_the_prompt_that_fits(scripted, data, photos):
    settings = {"coordinator": None, "coordinator.kind": "language", "coordinator.model": T5, "precision": "fp32"}
    settings |= {"shots": 6, "exemplars": data.train, "coordinator.options.max_prompt_tokens": 160}
    config = load_config(scripted.config, settings)
    explained = explain(config, Question(1, "What is it?", (photos[0],)))
    prompt = "".join(piece.text for piece in explained.pieces)
    assert explained.answer == Cola(config).ask(photos[0], "What is it?").prediction
    assert 1 < prompt.count("Q:") < 7 and prompt.endswith("A:")
    assert sum(piece.share for piece in explained.pieces) == pytest.approx(1)


def test_the_page_and_the_terminal_keep_a_question_as_text(scripted, photos, tmp_path, capsys):
    question, page = "Is <script>[red]图 </s> \x1b[2J it?", tmp_path / "page.html"
    overrides = ["coordinator=null", "coordinator.kind=language", f"coordinator.model={LLAMA}"]
    saliency([photos[0].location], question, ["a", "b"], "<i>a", str(page), scripted.config, overrides)
    printed, html = capsys.readouterr().out, page.read_text()
    assert "Is <script>[red]图" in printed and "\x1b" not in printed and "Answer: <i>a" in printed
    assert sum(map(float, re.findall(r"^ *([\d.]+)%", printed, re.MULTILINE))) == pytest.approx(100, abs=0.1)
    assert "<script" not in html and "<i>a" not in html and "background: #f58220" in html
    assert "Q: Is &lt;script&gt;[red]图" in re.sub("<[^>]*>", "", html)


def test_a_panel_with_no_local_coordinator_is_refused(photos):
    with pytest.raises(ColaError, match="needs a coordinator of kind language"):
        explain(load_config("mmicl-cpu"), Question(1, "What?", (photos[0],)))
