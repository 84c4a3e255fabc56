"""Reading the beginning that several prompts share, such as a picture or the exemplars, only once."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from colavision.experts.chat.prompts import Prompt, Prompter
from colavision.models.decoding import pad

# Their positions simply count tokens, and they attend causally and without a window, so a prompt can be cut anywhere.
_CUTTABLE = {"idefics3", "smolvlm", "llava", "internvl"}
_REMEMBERED_BYTES = 2**29


class PrefixCache:
    def __init__(self, prompter: Prompter) -> None:
        self.prompter, self.model = prompter, prompter.model
        spread = len(set(getattr(self.model, "hf_device_map", {}).values())) > 1
        self._enabled = self.model.config.model_type in _CUTTABLE and not spread
        self._recent: OrderedDict[tuple, Tensor] = OrderedDict()  # [layers * 2, heads, length, size]

    def inputs(self, prompts: Sequence[Prompt], whole_ids: bool = False) -> dict[str, Any]:
        """Arguments for the model, with each row laid out as padding, its prefix, padding, and the rest.

        `generate` wants the `whole_ids`, and `forward` only those that are not in the cache.
        """
        device, filler = self.model.device, self.prompter.tokenizer.pad_token_id or 0
        prefixes = [_prefix(prompt) if self._enabled else Prompt((), ()) for prompt in prompts]
        rows = list(zip(prompts, (len(prefix.ids) for prefix in prefixes), strict=True))
        ids, mask = pad([prompt.ids[cut:] for prompt, cut in rows], "left", device, filler)
        pictures = [picture for prompt, cut in rows for end, picture in prompt.pictures if end > cut]
        inputs = {"input_ids": ids, "attention_mask": mask, **self.prompter.image_inputs(pictures, ids)}
        if any(prefix.ids for prefix in prefixes):
            cache, cached = self._cache(prefixes)
            inputs |= {"cache": cache, "attention_mask": torch.cat([cached, mask], 1)}
            if whole_ids:
                inputs["input_ids"] = torch.cat([torch.full_like(cached, filler), ids], 1)
        if self._enabled and not whole_ids:
            inputs["position_ids"] = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        return inputs

    def _cache(self, prefixes: Sequence[Prompt]) -> tuple[DynamicCache, Tensor]:
        known = {prefix: self._recent.get(_key(prefix)) for prefix in prefixes if prefix.ids}
        if new := [prefix for prefix, states in known.items() if states is None]:
            inputs = self.inputs(new)
            layers = self.model(**inputs, use_cache=True, logits_to_keep=1).cache.layers
            states = torch.stack([tensor for layer in layers for tensor in (layer.keys, layer.values)], 1)
            # Each row's positions, the real ones last. Indexing by its mask would wait for a GPU at every row.
            order = inputs["attention_mask"].argsort(dim=1, stable=True)
            known |= {prefix: states[row][:, :, order[row, -len(prefix.ids) :]] for row, prefix in enumerate(new)}
        found: dict[Prompt, Tensor] = {prefix: states for prefix, states in known.items() if states is not None}
        longest = max(found.values(), key=lambda states: states.shape[2])
        batch = longest.new_zeros(longest.shape[0], len(prefixes), *longest.shape[1:])
        mask = torch.zeros(len(prefixes), longest.shape[2], dtype=torch.long, device=longest.device)
        for row, prefix in enumerate(prefixes):
            if prefix.ids:
                batch[:, row, :, -len(prefix.ids) :] = self._recent[_key(prefix)] = found[prefix]
                self._recent.move_to_end(_key(prefix))
                mask[row, -len(prefix.ids) :] = 1
        while sum(states.nbytes for states in self._recent.values()) > _REMEMBERED_BYTES:
            self._recent.popitem(last=False)
        cache = DynamicCache(config=self.model.config)
        for depth in range(len(batch) // 2):
            cache.update(batch[2 * depth], batch[2 * depth + 1], depth)
        return cache, mask


def _prefix(prompt: Prompt) -> Prompt:
    *earlier, cut = prompt.cuts or (0,)
    return Prompt(prompt.ids[:cut], tuple(entry for entry in prompt.pictures if entry[0] <= cut), tuple(earlier))


def _key(prefix: Prompt) -> tuple:
    return prefix.ids, *(picture.digest or picture for _, picture in prefix.pictures)
