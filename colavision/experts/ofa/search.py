"""OFA's decoder in the form that `generate` from transformers drives."""

from typing import Any

from torch import Tensor
from transformers import GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from colavision.experts.ofa.model import Decoder, Memory
from colavision.experts.ofa.settings import EOS, PAD


class Search(PreTrainedModel, GenerationMixin):
    """Says only the first `vocabulary` tokens.

    It poses as a decoder-only model because `generate` would otherwise copy the encoder's output for every beam.
    """

    def __init__(self, decoder: Decoder, vocabulary: int) -> None:
        config = PreTrainedConfig(vocab_size=vocabulary, num_hidden_layers=len(decoder.layers))
        super().__init__(config)
        self.decoder = decoder
        self.generation_config.update(eos_token_id=EOS, pad_token_id=PAD)

    def forward(self, input_ids: Tensor, memory: Memory, cache: Any = None, **unused: Any) -> Any:
        logits = self.decoder(input_ids, memory, cache)
        return CausalLMOutputWithPast(logits=logits[..., : self.config.vocab_size], cache=cache)
