"""Loading a chat model's processor without its video part, which needs torchvision. Clips reach experts as frames."""

from typing import Any

import transformers


class StillsProcessor:
    """For `load_part`, in place of `AutoProcessor`."""

    @staticmethod
    def from_pretrained(source: str, revision: str | None = None, **options: Any) -> Any:
        config = transformers.AutoConfig.from_pretrained(source, revision=revision)
        if config.model_type == "smolvlm":  # SmolVLM2's own cannot do without that part, and adds only it to this one
            return transformers.Idefics3Processor.from_pretrained(source, revision=revision, **options)
        stock = transformers.PROCESSOR_MAPPING.get(type(config), None)
        if stock is None or "video_processor" not in stock.get_attributes():
            return transformers.AutoProcessor.from_pretrained(source, revision=revision, **options)
        parts = [part for part in stock.get_attributes() if part != "video_processor"]
        stills: Any = type(stock.__name__, (stock,), {"get_attributes": classmethod(lambda _: list(parts))})
        return stills.from_pretrained(source, revision=revision, **options)
