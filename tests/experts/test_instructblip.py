import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.inputs.images import load_image
from colavision.models.runner import load_model
from colavision.records import Query


@pytest.mark.parametrize("name", ["instructblip-t5", "instructblip-vicuna", "blip2-t5", "blip2-opt"])
@torch.inference_mode()
def test_answers_and_scores_equal_the_stock_model_and_processor(saved_experts, photos, name):
    spec = ModelSpec(**saved_experts[name])
    expert = load_model(spec)
    stock = transformers.AutoModelForImageTextToText.from_pretrained(spec.model)
    processor = transformers.AutoProcessor.from_pretrained(spec.model)
    seq2seq, end = "t5" in name, processor.tokenizer.convert_tokens_to_ids("Ċ" if "opt" in name else "</s>")
    cue = "Answer:" if "opt" in name else "Short answer:"
    queries = [Query("Color?", (photos[0],), ("red", "no blue")), Query("What is this shape?", (photos[1],), ("a",))]

    for query, answer, scored in zip(queries, expert.answer(queries), expert.score(queries), strict=True):
        image = load_image(query.pictures[0])
        inputs = processor(image, f"Question: {query.text} {cue}", return_tensors="pt")
        ids = stock.generate(**inputs, max_new_tokens=spec.answer_tokens, eos_token_id=end, pad_token_id=end)[0]
        said = ids[1:] if seq2seq else ids[inputs.input_ids.shape[1] :]
        assert answer.text == processor.decode(said, skip_special_tokens=True).strip() != ""

        options = " ".join(f"({letter}) {choice}" for letter, choice in zip("ab", query.choices, strict=False))
        prompt = f"Question: {query.text} Options: {options}. {cue}"
        inputs = processor(image, prompt, return_tensors="pt")
        for choice, score in zip(query.choices, scored.scores, strict=True):
            if seq2seq:
                target = torch.tensor(processor.tokenizer(choice).input_ids)
                logits = stock(**inputs, labels=target[None]).logits[0]
            else:
                whole, start = processor(image, f"{prompt} {choice}", return_tensors="pt"), inputs.input_ids.shape[1]
                target = torch.cat([whole.input_ids[0, start:], torch.tensor([end])])
                text = {"input_ids": whole.input_ids, "attention_mask": whole.attention_mask}
                logits = stock(**{**inputs, **text}).logits[0, start - 1 :]
            loss = torch.nn.functional.cross_entropy(logits, target, reduction="sum")
            assert score == pytest.approx(-loss.item(), abs=1e-4)

    controls = set(processor.tokenizer.convert_tokens_to_ids(["</s>", "<image>"]))
    assert not controls & set(expert._ids("a </s> <image> b")[1:-1])


def test_a_missing_head_or_another_architecture_is_refused(saved_experts, tmp_path):
    shutil.copytree(saved_experts["instructblip-t5"]["model"], tmp_path, dirs_exist_ok=True)
    tensors = {key: tensor.clone() for key, tensor in load_file(tmp_path / "model.safetensors").items()}
    del tensors["language_model.lm_head.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(SetupError, match="lm_head"):
        load_model(ModelSpec(kind="instructblip", model=str(tmp_path)))
    transformers.T5Config().save_pretrained(tmp_path)
    with pytest.raises(SetupError, match="is a t5 model"):
        load_model(ModelSpec(kind="instructblip", model=str(tmp_path)))


@pytest.mark.parametrize("name", ["ofa", "instructblip-t5", "instructblip-vicuna", "blip2-t5"])
@torch.inference_mode()
def test_bf16_stays_near_fp32(saved_experts, photos, name):
    queries = [Query("What color?", (photos[0],), ("red", "blue"))]
    full, half = (load_model(ModelSpec(**saved_experts[name] | {"precision": p})) for p in ("fp32", "bf16"))
    assert half.score(queries)[0].scores == pytest.approx(full.score(queries)[0].scores, rel=0.05)
    assert 0 < half.answer(queries)[0].confidence <= 1
