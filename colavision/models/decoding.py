"""Generation and choice scoring, shared by every model that is built on transformers."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList
from transformers.modeling_outputs import BaseModelOutput

from colavision.config import ModelSpec
from colavision.errors import ColaError
from colavision.records import Query, Reply

_CHOICES_AT_ONCE = 12


def in_length_order[Item, Result](
    items: Sequence[Item], length: Callable[[Item], int], run: Callable[[list[Item]], Sequence[Result]], tokens: int
) -> list[Result]:
    """Run batches of similar length, each of at most `tokens` once padded. Results come in the order of `items`."""
    batches: list[list[int]] = []
    for index in sorted(range(len(items)), key=lambda index: length(items[index])):
        if not batches or (len(batches[-1]) + 1) * length(items[index]) > tokens:
            batches.append([])
        batches[-1].append(index)
    results: dict[int, Result] = {}
    for batch in batches:
        results.update(zip(batch, run([items[index] for index in batch]), strict=True))
    return [results[index] for index in range(len(items))]


def pad(rows: Sequence[Any], side: str = "right", device: Any = None, value: int = 0) -> tuple[Tensor, Tensor]:
    """Rows of ids or vectors as one tensor, with its attention mask."""
    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, rows)), True, value, side).to(device)
    mask = torch.arange(padded.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]
    return padded, (mask if side == "right" else mask.flip(1)).to(padded.device, torch.long)


def log_probabilities(logits: Tensor) -> Tensor:
    logprobs = logits.float().log_softmax(-1)
    if logprobs.isnan().any():
        raise ColaError("The model's output is not finite. Use precision bf16 or fp32.")
    return logprobs


class TokenPicker(LogitsProcessor):
    """Picks each row's next token and notes its log-probability. Sampling is seeded by row, not by batch."""

    def __init__(self, spec: ModelSpec, queries: Sequence[Query]) -> None:
        self.top_k = spec.top_k
        self.logprobs: list[Tensor] = []
        if self.top_k:
            seeds = [repr((spec.seed, query.text, [picture.digest for picture in query.pictures])) for query in queries]
            self.generators = [torch.Generator().manual_seed(zlib.crc32(seed.encode())) for seed in seeds]

    def pick(self, logits: Tensor, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        logprobs = log_probabilities(logits)
        if not self.top_k:
            best = logprobs.max(-1)
            return best.indices, best.values
        top = logprobs.topk(self.top_k)
        weights = top.values.softmax(-1).cpu()
        draws = [torch.multinomial(weights[at], 1, generator=self.generators[row]) for at, row in enumerate(rows)]
        drawn = torch.stack(draws).to(logits.device)
        return top.indices.gather(1, drawn)[:, 0], top.values.gather(1, drawn)[:, 0]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        tokens, logprobs = self.pick(scores, range(len(scores)))
        self.logprobs.append(logprobs)
        return torch.full_like(scores, -math.inf).scatter_(1, tokens[:, None], 0.0) if self.top_k else scores


def generate(
    model: Any, tokenizer: Any, spec: ModelSpec, queries: Sequence[Query], max_tokens: int, **inputs: Any
) -> list[Reply]:
    """`model.generate(**inputs)` with the spec's decoding. Decoder-only inputs must be padded on the left."""
    picker = TokenPicker(spec, queries)
    stops = inputs.pop("eos_token_id", model.generation_config.eos_token_id)
    stops = stops if isinstance(stops, list) else [stops]
    beams = spec.beams > 1 and not spec.top_k
    output = model.generate(
        **inputs,
        max_new_tokens=max_tokens,
        do_sample=False,
        num_beams=spec.beams if beams else 1,
        eos_token_id=stops,
        pad_token_id=stops[0],
        logits_processor=LogitsProcessorList([] if beams else [picker]),
        output_scores=beams,
        return_dict_in_generate=True,
    )
    if beams:
        logprobs = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    else:
        logprobs = torch.stack(picker.logprobs, 1)
    tokens = output.sequences[:, -logprobs.shape[1] :]
    return [to_reply(tokenizer, *row, stops) for row in zip(tokens.tolist(), logprobs.tolist(), strict=True)]


def to_reply(tokenizer: Any, tokens: list[int], logprobs: list[float], stops: Sequence[int]) -> Reply:
    end = next((at for at, token in enumerate(tokens) if token in stops), len(tokens))
    text = tokenizer.decode(tokens[:end], skip_special_tokens=True).strip()
    return Reply(text, math.exp(sum(logprobs[: end + 1])), truncated=end == len(tokens))


def score_continuations(
    model: Any, embeddings: Sequence[Tensor], continuations: Sequence[Sequence[list[int]]]
) -> list[Reply]:
    """The log-likelihood of each prompt's continuations under a language model. Each prompt is read once.

    `embeddings` holds one unpadded [length, width] tensor for each prompt.
    """
    return few_at_a_time(continuations, lambda rows, some: _score(model, [embeddings[row] for row in rows], some))


def few_at_a_time[Item](
    choices: Sequence[Sequence[Item]], score: Callable[[list[int], list[Sequence[Item]]], list[Reply]]
) -> list[Reply]:
    """Each choice takes a copy of its prompt's states, so `score` gets some rows and a few of their choices."""
    scores: list[tuple[float, ...]] = [() for _ in choices]
    for start in range(0, max(map(len, choices)), _CHOICES_AT_ONCE):
        rows = [row for row, options in enumerate(choices) if len(options) > start]
        replies = score(rows, [choices[row][start : start + _CHOICES_AT_ONCE] for row in rows])
        for row, reply in zip(rows, replies, strict=True):
            scores[row] += reply.scores
    return [Reply(scores=each) for each in scores]


def _score(model: Any, embeddings: Sequence[Tensor], continuations: Sequence[Sequence[list[int]]]) -> list[Reply]:
    device = embeddings[0].device
    owners = torch.tensor([row for row, options in enumerate(continuations) for _ in options])
    targets, target_mask = pad([ids for options in continuations for ids in options], device=device)
    if model.config.is_encoder_decoder:
        inputs, mask = pad(embeddings)
        states = model.get_encoder()(inputs_embeds=inputs, attention_mask=mask).last_hidden_state
        start = model.prepare_decoder_input_ids_from_labels(targets.new_zeros(len(states), 1))
        prompt = model(
            encoder_outputs=BaseModelOutput(states), attention_mask=mask, decoder_input_ids=start, use_cache=True
        )
        rest = {
            "encoder_outputs": BaseModelOutput(states[owners]),
            "attention_mask": mask[owners],
            "decoder_input_ids": targets,
        }
    else:
        inputs, mask = pad(embeddings, "left")
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        prompt = model(
            inputs_embeds=inputs, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1
        )
        rest = {
            "input_ids": targets,
            "attention_mask": torch.cat([mask[owners], target_mask], 1),
            "position_ids": positions[owners, -1:] + target_mask.cumsum(1),
        }
    prompt.cache.batch_select_indices(owners)
    logits = torch.cat([prompt.logits[owners], model(**rest, cache=prompt.cache, use_cache=True).logits[:, :-1]], 1)
    return sum_scores(logits, targets, target_mask, [len(options) for options in continuations])


def sum_scores(logits: Tensor, targets: Tensor, mask: Tensor, counts: list[int]) -> list[Reply]:
    """Teacher-forced logits as one reply for each run of `counts` rows."""
    sums = (log_probabilities(logits).gather(2, targets[..., None])[..., 0] * mask).sum(1)
    return [Reply(scores=tuple(scores.tolist())) for scores in sums.cpu().split(counts)]
