"""Tiny folders in the released layout of the experts whose weights are too large to test with.

`tiny_experts(folder)` gives the settings of each, by name, as a config's `experts` takes them.
"""

import json
import math
import string
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from colavision.experts.ofa.model import OfaModel
from colavision.experts.ofa.settings import OfaSettings

OFA_REFERENCE = Path(__file__).parent / "experts" / "ofa_reference"
SHORT = {"caption_tokens": 6, "answer_tokens": 4, "precision": "fp32"}
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
_CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else 'IMAGE' }}{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
_WORDS = "what does the image describe is this color shape question short answer options a photo of red blue yes no"


def tiny_experts(folder):
    def expert(kind, build, name, *arguments, **settings):
        return {"kind": kind, "model": str(build(Path(folder) / name, *arguments)), **SHORT, **settings}

    area = {"shortest_edge": 256, "longest_edge": 2048}
    return {
        "ofa": expert("ofa", build_ofa, "ofa", options={"resolution": 32}),
        "instructblip-t5": expert("instructblip", build_qformer, "instructblip-t5", "instructblip", "t5"),
        "instructblip-vicuna": expert("instructblip", build_qformer, "instructblip-vicuna", "instructblip", "llama"),
        "blip2-t5": expert("instructblip", build_qformer, "blip2-t5", "blip-2", "t5"),
        "blip2-opt": expert("instructblip", build_qformer, "blip2-opt", "blip-2", "opt"),
        "qwen3-vl": expert("chat", build_chat, "qwen3-vl", "qwen3_vl", options={"processor": {"size": area}}),
        "internvl": expert("chat", build_chat, "internvl", "internvl"),
    }


def seeded(key, shape, mean=0.0, std=1.0):
    noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    return torch.from_numpy((mean + std * noise).astype(np.float32))


@cache
def ofa_tables():
    """The integer tables that OFA's checkpoints hold."""
    offset = torch.arange(1024)[:, None] - torch.arange(1024)
    far = 128 + (127 * (offset.abs().clamp(min=128) / 128).log() / math.log(1023 / 128)).ceil().long()
    row, column = torch.arange(-1, 42 * 42) // 42, torch.arange(-1, 42 * 42) % 42
    image = (row[:, None] - row + 41) * 83 + column[:, None] - column + 41
    image[0], image[:, 0], image[0, 0] = 6889, 6890, 6891
    code_grid = (torch.arange(16)[:, None] * 42 + torch.arange(16) + 1).flatten()
    return {
        "token_rp_bucket": 255 + torch.where(offset.abs() <= 128, offset, offset.sign() * far),
        "image_rp_bucket": image,
        "image_position_idx": torch.cat([torch.tensor([0]), code_grid, torch.full((768,), 1024)]),
        "num_batches_tracked": torch.tensor(0),
    }


def ofa_tensors(vocabulary=96):
    """The weights behind the reference outputs, or the same with more tokens."""
    keys = json.loads((OFA_REFERENCE / "keys.json").read_text())
    keys["encoder.embed_tokens.weight"]["shape"][0] = vocabulary
    tensors = {}
    for key, entry in keys.items():
        if "mean" in entry:
            tensors[key] = seeded(key, entry["shape"], entry["mean"], entry["std"])
        else:
            tensors[key] = tensors[entry["tied_to"]] if "tied_to" in entry else ofa_tables()[key.rpartition(".")[2]]
    return tensors


def build_ofa(folder):
    tokenizer = _byte_bpe(folder)
    config = json.loads((OFA_REFERENCE / "config.json").read_text())
    config["vocab_size"] = tokenizer.get_vocab_size() + 200  # the rest stand for OFA's code and box tokens
    (folder / "config.json").write_text(json.dumps(config))
    torch.save(ofa_tensors(config["vocab_size"]), folder / "pytorch_model.bin")
    return folder


def empty_ofa(**settings):
    with torch.device("meta"):
        return OfaModel(OfaSettings(**settings))


def build_qformer(folder, model_type, language):
    folder.mkdir(parents=True)
    tokenizer, text = _language(folder, language)
    image_processor = transformers.BlipImageProcessorPil(size={"height": 28, "width": 28})
    if model_type == "instructblip":
        letters = string.ascii_lowercase + string.digits + string.punctuation
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
        bert = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
        processor = transformers.InstructBlipProcessor(image_processor, tokenizer, bert, num_query_tokens=4)
        family = transformers.InstructBlipForConditionalGeneration
    else:
        processor = transformers.Blip2Processor(image_processor, tokenizer, num_query_tokens=4)
        family = transformers.Blip2ForConditionalGeneration
    config = family.config_class(
        vision_config={**_SIZES, "image_size": 28, "patch_size": 14},
        qformer_config={**_SIZES, "vocab_size": 200, "encoder_hidden_size": 32},
        text_config={"model_type": language, "vocab_size": len(tokenizer), **text},
        num_query_tokens=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = _reseed(family(config))
    if language == "t5":  # FLAN-T5's head is its own tensor
        head = model.language_model.lm_head
        head.weight = torch.nn.Parameter(seeded("head", head.weight.shape, std=0.2))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if language == "llama":  # the released configs name the wrong tokens
        saved = json.loads((folder / "config.json").read_text())
        saved["text_config"] |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": -1}
        (folder / "config.json").write_text(json.dumps(saved))
    return folder


def build_chat(folder, model_type):
    """The families in the `open-vlms` preset."""
    _byte_bpe(folder)
    if model_type == "qwen3_vl":
        start, image, end, video = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"
        shown, processor = start + image + end, {"processor_class": "Qwen3VLProcessor"}
        images = transformers.Qwen2VLImageProcessorPil(patch_size=8)
    else:
        start, image, end, video = "<img>", "<IMG_CONTEXT>", "</img>", "<video>"
        shown, processor = f"{image}\n", {"processor_class": "InternVLProcessor", "image_seq_length": 4}
        images = transformers.GotOcr2ImageProcessorPil(size={"height": 32, "width": 32})
    named = {"start_image_token": start, "context_image_token": image, "end_image_token": end, "video_token": video}
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder, eos_token="<|im_end|>", extra_special_tokens=named)
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    ids = dict(
        zip(("start", "image", "end", "video"), tokenizer.convert_tokens_to_ids(list(named.values())), strict=True)
    )
    text = {**_SIZES, "num_key_value_heads": 2, "head_dim": 16, "vocab_size": len(tokenizer)}
    text["eos_token_id"] = tokenizer.eos_token_id
    if model_type == "qwen3_vl":
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
        vision = {"hidden_size": 32, "intermediate_size": 64, "out_hidden_size": 32, "depth": 2, "num_heads": 2}
        config = transformers.Qwen3VLConfig(
            text_config={**text, "rope_parameters": rope},
            vision_config={**vision, "patch_size": 8, "num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
            image_token_id=ids["image"],
            video_token_id=ids["video"],
            vision_start_token_id=ids["start"],
            vision_end_token_id=ids["end"],
        )
    else:
        config = transformers.InternVLConfig(
            text_config={**text, "model_type": "qwen3"},
            vision_config={**_SIZES, "image_size": [32, 32], "patch_size": [8, 8]},
            image_token_id=ids["image"],
            image_seq_length=4,
            tie_word_embeddings=False,
        )
    for part in (_reseed(transformers.AutoModelForImageTextToText.from_config(config)), tokenizer, images):
        part.save_pretrained(folder)
    (folder / "processor_config.json").write_text(json.dumps(processor))
    (folder / "chat_template.jinja").write_text(_CHAT.replace("IMAGE", shown))
    return folder


def _reseed(model):
    """Weights that are large enough for the output to depend on the input."""
    for key, tensor in model.named_parameters():
        if tensor.ndim > 1:
            tensor.data = seeded(key, tensor.shape, std=tensor.shape[1:].numel() ** -0.5)
    return model


def _language(folder, language):
    pieces = ["▁", *string.ascii_letters, *string.digits, *string.punctuation]
    if language == "t5":
        pieces = ["<pad>", "</s>", "<unk>", *pieces, *(f"▁{word}" for word in sorted(set(_WORDS.split())))]
        tokenizer = transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
        shape = {"d_model": 32, "d_ff": 64, "d_kv": 16, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
        return tokenizer, {**shape, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    if language == "llama":
        vocab = {piece: index for index, piece in enumerate(["<unk>", "<s>", "</s>", *pieces])}
        return transformers.LlamaTokenizer(vocab=vocab, merges=[], add_bos_token=True), _SIZES
    _byte_bpe(folder)
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(
        folder, bos_token="</s>", eos_token="</s>", unk_token="</s>", pad_token="<pad>", add_bos_token=True
    )
    newline = tokenizer.convert_tokens_to_ids("Ċ")
    shape = {"hidden_size": 32, "ffn_dim": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return tokenizer, {**shape, "eos_token_id": newline, "tie_word_embeddings": False}


def _byte_bpe(folder):
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator([f" {_WORDS}"], min_frequency=1, special_tokens=specials, show_progress=False)
    tokenizer.save_model(str(folder))
    return tokenizer
