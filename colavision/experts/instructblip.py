"""InstructBLIP and BLIP-2 as experts, over FLAN-T5, Vicuna or OPT.

The image's vectors go straight in front of the text's embeddings, so old and new processor files work alike.
"""

from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from PIL.Image import Image
from torch import Tensor
from transformers import AutoTokenizer, BlipImageProcessorPil

from colavision.config import ModelSpec
from colavision.errors import ColaError
from colavision.experts.qformer import QFormerLoader, image_vectors, vision_states
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, score_continuations
from colavision.models.features import FeatureCache
from colavision.models.loading import batch_tokens, load_for_inference, load_part
from colavision.models.text import as_text
from colavision.records import Query, Reply

MAX_TOKENS = 1024  # of one prompt or choice


class InstructBlip(Model):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.model = load_for_inference(QFormerLoader, spec)
        self.language, self.device = self.model.language_model, self.model.device
        if len(set(getattr(self.model, "hf_device_map", {}).values())) > 1:  # logits come back to the first card
            add_hook_to_module(self.language, AlignDevicesHook(io_same_device=True), append=True)
        self.tokenizer = load_part(AutoTokenizer, spec.model)
        self.image_processor = load_part(BlipImageProcessorPil, spec.model)
        self.instructed = self.model.config.model_type == "instructblip"
        if self.instructed:
            self.qformer_tokenizer = load_part(AutoTokenizer, spec.model, subfolder="qformer_tokenizer")
        # BLIP-2 taught OPT to stop at a newline, which its config records. Vicuna's config names the wrong token.
        opt = self.language.config.model_type == "opt"
        self.end = self.language.config.eos_token_id if opt else self.tokenizer.eos_token_id
        self.cue = "Answer:" if opt else "Short answer:"
        self._tokens = batch_tokens(self.language, on_cpu=4096)
        self.features = FeatureCache(self._pixels, self._see, self.device)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        prompt = "A short image description:" if self.instructed else "a photo of"
        return self._run(queries, [prompt] * len(queries), partial(self._generate, self.spec.caption_tokens))

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        prompts = [f"Question: {query.text} {self.cue}" for query in queries]
        return self._run(queries, prompts, partial(self._generate, self.spec.answer_tokens))

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        prompts = [f"Question: {query.text} {_options(query.choices)}{self.cue}" for query in queries]
        return self._run(queries, prompts, self._score)

    def _pixels(self, image: Image) -> Tensor:
        return self.image_processor(image, return_tensors="pt").pixel_values[0]

    def _see(self, pixels: list[Tensor]) -> list[Tensor]:
        """As much as no text affects: for BLIP-2, that includes the Q-Former."""
        states = vision_states(self.model, torch.stack(pixels))
        return list(states if self.instructed else image_vectors(self.model, states))

    def _ids(self, text: str) -> list[int]:
        ids = self.tokenizer(as_text(self.tokenizer, text)).input_ids
        if len(ids) > MAX_TOKENS:
            raise ColaError(f"The text has {len(ids):,} tokens, and this expert reads {MAX_TOKENS:,}. Shorten it.")
        return ids

    def _run(
        self, queries: Sequence[Query], prompts: list[str], decode: Callable[[list[Query], list[Tensor]], list[Reply]]
    ) -> list[Reply]:
        def run(rows: list[int]) -> list[Reply]:
            vectors = torch.stack([features[row] for row in rows])
            if self.instructed:
                vectors = self._instruct(vectors, [prompts[row] for row in rows])
            embed = self.language.get_input_embeddings()
            words = [embed(torch.tensor(ids[row], device=self.device)).to(self.device) for row in rows]
            embeddings = [torch.cat([image.to(text), text]) for image, text in zip(vectors, words, strict=True)]
            return decode([queries[row] for row in rows], embeddings)

        ids = [self._ids(prompt) for prompt in prompts]
        features = self.features([query.pictures[0] for query in queries])
        image_tokens = self.model.config.num_query_tokens
        return in_length_order(range(len(queries)), lambda row: image_tokens + len(ids[row]), run, self._tokens)

    def _instruct(self, states: Tensor, prompts: list[str]) -> Tensor:
        limit = self.model.config.qformer_config.max_position_embeddings
        rows = self.qformer_tokenizer(prompts, truncation=True, max_length=limit, split_special_tokens=True).input_ids
        return image_vectors(self.model, states, *pad(rows, device=self.device))

    def _generate(self, max_tokens: int, queries: list[Query], embeddings: list[Tensor]) -> list[Reply]:
        vectors, mask = pad(embeddings, "right" if self.language.config.is_encoder_decoder else "left")
        stops = [self.end, self.tokenizer.eos_token_id]
        inputs = {"inputs_embeds": vectors, "attention_mask": mask, "eos_token_id": stops}
        return generate(self.language, self.tokenizer, self.spec, queries, max_tokens, **inputs)

    def _score(self, queries: list[Query], embeddings: list[Tensor]) -> list[Reply]:
        continuations = [[self._continuation(choice) for choice in query.choices] for query in queries]
        return score_continuations(self.language, embeddings, continuations)

    def _continuation(self, choice: str) -> list[int]:
        if self.language.config.is_encoder_decoder:
            return self._ids(choice)
        return [*self._ids(f"{self.cue} {choice}")[len(self._ids(self.cue)) :], self.end]


def _options(choices: Sequence[str]) -> str:
    """As InstructBLIP's paper lists them. A list too long for letters is left out."""
    listed = " ".join(f"({letter}) {choice}" for letter, choice in zip(ascii_lowercase, choices, strict=False))
    return f"Options: {listed}. " if len(choices) <= len(ascii_lowercase) else ""
