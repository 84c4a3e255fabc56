"""Which tokens of its prompt move the coordinator's answer: gradient times input (the Cola paper, section 3.6)."""

from typing import Any, NamedTuple

import torch

from colavision import storage
from colavision.clues.session import Session
from colavision.config import COORDINATOR, Config, ModelSpec
from colavision.coordinator.language import LanguageModel, encode_answer, encode_prompt, load_config, model_class
from colavision.coordinator.panel import Panel
from colavision.coordinator.prompts import with_shots
from colavision.errors import ColaError
from colavision.models.loading import load_weights, pick_device, pick_dtype
from colavision.models.runner import Runner
from colavision.models.text import as_text
from colavision.records import Call, Query, Question


class Piece(NamedTuple):
    text: str
    share: float


class Saliency(NamedTuple):
    model: str
    answer: str
    probability: float  # of the answer's tokens
    pieces: list[Piece]  # they spell the prompt, and their shares add up to 1


def explain(
    config: Config, question: Question, answer: str | None = None, cache: storage.Location | None = None
) -> Saliency:
    """The saliency for `answer`, by default the one that the coordinator writes."""
    if COORDINATOR not in config.models or config.models[COORDINATOR].kind != "language":
        raise ColaError(f"Saliency needs a coordinator of kind language, and {config.name} has none. Give --config.")
    panel = Panel(config)
    spec = panel.models[COORDINATOR]
    ((_, outcome),) = Session(panel.models, cache).run([question], panel.coordinator_query)
    if isinstance(outcome, ColaError):
        raise outcome
    tokenizer, prompt, answer = _ask(spec, outcome[0], answer)
    # Loaded a second time, since the layers that inference uses pass no gradients.
    device = pick_device(spec)
    options = {"device_map": "auto"} if device.type == "cuda" else {}
    model = load_weights(
        model_class(load_config(spec.model)), spec.model, pick_dtype(spec.precision, device), **options
    )
    probability, pieces = attribute(model.eval().requires_grad_(False), tokenizer, prompt, answer)
    return Saliency(config.models[COORDINATOR].model, answer, probability, pieces)


def attribute(model: Any, tokenizer: Any, prompt: str, answer: str) -> tuple[float, list[Piece]]:
    """A token's weight is the length of its embedding times the gradient there of the answer's log-probability."""
    seq2seq, prompt = model.config.is_encoder_decoder, as_text(tokenizer, prompt)
    encoded = tokenizer(prompt, return_offsets_mapping=True)
    target = torch.tensor([encode_answer(tokenizer, answer, seq2seq)], device=model.device)
    target = target[:, :-1] if target.shape[1] > 1 else target  # the end token counts only for an empty answer
    embed = model.get_input_embeddings()
    inputs = embed(torch.tensor([encoded.input_ids], device=model.device)).detach().requires_grad_()  # 1, tokens, width
    if seq2seq:
        logits = model(inputs_embeds=inputs, labels=target, use_cache=False).logits
    else:
        whole = torch.cat([inputs, embed(target[:, :-1])], dim=1)
        logits = model(inputs_embeds=whole, use_cache=False, logits_to_keep=target.shape[1]).logits
    chosen = torch.nn.functional.one_hot(target, logits.shape[-1]).bool().to(logits.device)
    # In double precision, since the gradient of a near-certain answer would otherwise round to noise.
    log_probability = logits.double().log_softmax(-1)[chosen].sum()
    (gradient,) = torch.autograd.grad(log_probability, inputs)
    weights = (gradient.double() * inputs.detach().double()).norm(dim=-1)[0].tolist()
    return log_probability.exp().item(), _pieces(prompt, encoded.offset_mapping, weights)


def _ask(spec: ModelSpec, query: Query, answer: str | None) -> tuple[Any, str, str]:
    """The tokenizer, the prompt with those of its exemplars that fit, and the answer."""
    runner = Runner(spec)
    coordinator = runner.model
    assert isinstance(coordinator, LanguageModel)
    ids = coordinator.prompt_ids(query)
    prompts = (with_shots(query.text, query.shots[dropped:]) for dropped in range(len(query.shots) + 1))
    prompt = next(it for it in prompts if encode_prompt(coordinator.tokenizer, it, coordinator.seq2seq) == ids)
    if answer is None:
        (reply,) = runner([Call(COORDINATOR, "answer", query)])
        if reply.error:
            raise ColaError(reply.error)
        answer = reply.text
    return coordinator.tokenizer, prompt, answer


def _pieces(prompt: str, spans: list[tuple[int, int]], weights: list[float]) -> list[Piece]:
    """Start and end tokens spell nothing, and are left out. Tokens that share a character become one piece."""
    pieces: list[Piece] = []
    reached = 0
    for (_, end), weight in zip(spans, weights, strict=True):
        if end > reached:
            pieces.append(Piece(prompt[reached:end], weight))
            reached = end
        elif end and pieces:
            pieces[-1] = Piece(pieces[-1].text, pieces[-1].share + weight)
    total = sum(piece.share for piece in pieces) or 1
    return [Piece(text, weight / total) for text, weight in pieces]
