"""Loading released weights onto the right device, in the right precision."""

import json
import warnings
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.models import hub, int8
from colavision.models.attention import use_quickest_attention
from colavision.models.packing import is_x86, pack_linears
from colavision.models.sizing import refuse_oversized

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.backends.cudnn.allow_tf32 = False  # a GPU would otherwise convolve fp32 with 10 bits of mantissa
torch.backends.cuda.enable_cudnn_sdp(False)  # it builds a plan for each new shape, and nearly every pass has one

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_FEWEST_GPU_TOKENS = 8192
_TOKEN_BYTES = 64  # for each layer and unit of width: keys and values, copied for each of a dozen choices


def pick_device(spec: ModelSpec) -> torch.device:
    return torch.device("cuda" if spec.gpus != 0 and torch.cuda.is_available() else "cpu")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return sum(torch.cuda.get_device_properties(card).total_memory for card in range(torch.cuda.device_count()))
    return psutil.virtual_memory().total


def batch_tokens(model: Any, on_cpu: int) -> int:
    """How many tokens one pass may hold. On a GPU, what its free memory allows; a pass that does not fit is halved."""
    if model.device.type != "cuda":
        return on_cpu
    config, (free, _) = model.config.get_text_config(), torch.cuda.mem_get_info(model.device)
    return max(_FEWEST_GPU_TOKENS, free // (_TOKEN_BYTES * config.num_hidden_layers * config.hidden_size))


def pick_dtype(precision: str | None, device: torch.device) -> torch.dtype:
    """Unless told otherwise: bf16 where the hardware has it, since emulating it is slower than fp32."""
    if precision in _DTYPES:
        return _DTYPES[precision]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def uses_int8(spec: ModelSpec, device: torch.device) -> bool:
    """Unless told otherwise: for the kinds whose accuracy in int8 is known, on the CPUs where it is quicker."""
    possible = device.type == "cpu" and is_x86()
    if spec.precision == "int8" and not possible:
        raise SetupError(f"Precision int8 is for x86 CPUs, and {spec.model} would run on something else. Use auto.")
    by_default = spec.precision in (None, "auto") and spec.traits.int8_by_default and possible and int8.is_quicker()
    return spec.precision == "int8" or by_default


def load_part(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained`, for a config, tokenizer, processor or model."""
    source, revision = hub.locate(name)
    try:
        return loader.from_pretrained(source, revision=revision, **options)
    except (OSError, ValueError, ImportError) as error:
        raise SetupError(f"Cannot load {name}: {str(error).strip().splitlines()[0]}") from error


def load_weights(loader: Any, name: str, dtype: torch.dtype, **options: Any) -> Any:
    """A transformers model with every tensor accounted for. A peft adapter is merged into its base model."""
    if base := adapter_base(name):
        from peft import PeftModel

        model = load_weights(loader, base, dtype, **options)
        with warnings.catch_warnings(action="ignore"):  # that FLAN-T5's head is not tied, which is as it should be
            return PeftModel.from_pretrained(model, hub.locate(name)[0]).merge_and_unload()
    if dtype == torch.float16 and load_part(transformers.AutoConfig, name).get_text_config().model_type == "t5":
        raise SetupError(f"{name} is a T5 model, which overflows in fp16. Use bf16 or fp32.")
    hub.download(name)
    model, report = load_part(loader, name, dtype=dtype, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise SetupError(f"{name} lacks {len(missing)} tensors of a {type(model).__name__}, such as {missing[0]}.")
    return model


def load_for_inference(loader: Any, spec: ModelSpec, name: str | None = None, **options: Any) -> Any:
    device = pick_device(spec)
    name, in_int8 = name or spec.model, uses_int8(spec, device)
    refuse_oversized(spec.model_copy(update={"model": name, "caption_model": None}), memory_bytes(device))
    if device.type == "cuda":  # "auto" spreads a large model over the cards that this worker was given
        options["device_map"] = "auto" if torch.cuda.device_count() > 1 else device
    model = load_weights(loader, name, pick_dtype(spec.precision, device), **options)
    use_quickest_attention(model)
    return pack_linears(model.eval().requires_grad_(False), in_int8)


def adapter_base(name: str) -> str | None:
    """The model that the folder `name` adapts, if it holds a peft adapter."""
    file = Path(hub.locate(name)[0]) / "adapter_config.json"
    adapter = json.loads(file.read_bytes()) if file.is_file() else {}
    return "@".join(filter(None, map(adapter.get, ("base_model_name_or_path", "revision")))) or None
