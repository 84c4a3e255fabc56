"""The `cola-cpu` recipe as a careful script over stock transformers: the peer that the benchmarks time.

It works in batches of 8, captions each photo once, and batches BLIP's questions only with others of the same length,
since stock BLIP answers wrongly when they are padded. Usage: stock_cola.py QUESTIONS OUT PRECISION LIMIT
"""

import json
import sys
import time
from itertools import groupby
from pathlib import Path

import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer

from colavision.config import Template
from colavision.coordinator.consulting import as_label
from colavision.coordinator.prompts import build_prompt
from colavision.models.wording import CAPTION_REQUEST, short_answer
from colavision.records import Clue

BATCH = 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MATCHER = "sentence-transformers/all-mpnet-base-v2"
MODELS = {
    "captioner": ("BlipForConditionalGeneration", "Salesforce/blip-image-captioning-large"),
    "answerer": ("BlipForQuestionAnswering", "Salesforce/blip-vqa-base"),
    "chat": ("AutoModelForImageTextToText", "HuggingFaceTB/SmolVLM-500M-Instruct"),
    "coordinator": ("AutoModelForSeq2SeqLM", "google/flan-t5-large"),
}


def in_batches(function, items):
    return [result for start in range(0, len(items), BATCH) for result in function(items[start : start + BATCH])]


class StockCola:
    def __init__(self, dtype="bf16"):
        self.dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[dtype]
        self.parts = {
            role: (
                getattr(transformers, loader).from_pretrained(name, dtype=self.dtype).to(DEVICE).eval(),
                transformers.AutoProcessor.from_pretrained(name),
            )
            for role, (loader, name) in MODELS.items()
        }
        self.parts["chat"][1].tokenizer.padding_side = "left"
        self.matcher = SentenceTransformer(MATCHER)

    def generate(self, role, tokens, skip_prompt=False, **inputs):
        model, processor = self.parts[role]
        if "images" in inputs and DEVICE == "cuda":  # with torchvision installed, the card resizes them
            inputs["device"] = DEVICE
        inputs = processor(**inputs, padding=True, return_tensors="pt").to(DEVICE)
        inputs = {key: value.to(self.dtype) if value.is_floating_point() else value for key, value in inputs.items()}
        start = inputs["input_ids"].shape[1] if skip_prompt else 0
        output = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[:, start:]
        return [text.strip() for text in processor.batch_decode(output, skip_special_tokens=True)]

    def blip_captions(self, images):
        prompt = "a photography of"
        captions = self.generate("captioner", 30, images=images, text=[prompt] * len(images))
        return [caption.removeprefix(prompt).strip() for caption in captions]

    def blip_answers(self, rows):
        def length(at):
            return len(self.parts["answerer"][1].tokenizer(rows[at]["question"]).input_ids)

        def answer(batch):
            images, texts = [rows[at]["image"] for at in batch], [rows[at]["question"] for at in batch]
            return zip(batch, self.generate("answerer", 16, images=images, text=texts), strict=True)

        groups = groupby(sorted(range(len(rows)), key=length), length)
        answers = dict(pair for _, group in groups for pair in in_batches(answer, list(group)))
        return [answers[at] for at in range(len(rows))]

    def chat(self, pairs, tokens):
        turns = [
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}] for _, text in pairs
        ]
        texts = self.parts["chat"][1].apply_chat_template(turns, add_generation_prompt=True)
        images = [[image] for image, _ in pairs]
        return self.generate("chat", tokens, skip_prompt=True, text=texts, images=images, do_image_splitting=False)

    @torch.inference_mode()
    def clues(self, rows):
        photos = {id(row["image"]): row["image"] for row in rows}
        blip = dict(zip(photos, in_batches(self.blip_captions, list(photos.values())), strict=True))
        requests = [(image, CAPTION_REQUEST) for image in photos.values()]
        smol = dict(zip(photos, in_batches(lambda pairs: self.chat(pairs, 30), requests), strict=True))
        requests = [(row["image"], short_answer(row["question"])) for row in rows]
        answers = zip(
            rows, self.blip_answers(rows), in_batches(lambda pairs: self.chat(pairs, 16), requests), strict=True
        )
        return [
            {
                "BLIP": Clue(blip[id(row["image"])], first),
                "SmolVLM": Clue(smol[id(row["image"])], as_label(second.removesuffix("."))),
            }
            for row, first, second in answers
        ]

    @torch.inference_mode()
    def answer(self, rows, clues=None):
        prompts = [
            build_prompt(Template(), row["question"], row.get("choices") or (), said)
            for row, said in zip(rows, clues or self.clues(rows), strict=True)
        ]
        texts = in_batches(lambda batch: self.generate("coordinator", 16, text=batch), prompts)
        return [self.to_choice(text, row.get("choices")) for text, row in zip(texts, rows, strict=True)]

    def to_choice(self, text, choices):
        if not choices or text in choices:
            return text
        vectors = self.matcher.encode([text, *choices], normalize_embeddings=True)
        return choices[int((vectors[1:] @ vectors[0]).argmax())]


def read_rows(path, limit):
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()[:limit]]
    photos = {name: Image.open(Path(path).parent / name).convert("RGB") for name in {row["image"] for row in rows}}
    return [row | {"image": photos[row["image"]]} for row in rows]


if __name__ == "__main__":
    questions, out, precision, limit = sys.argv[1:]
    script = StockCola(precision)
    start = time.perf_counter()
    predictions = script.answer(read_rows(questions, int(limit)))
    print(f"computed in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    Path(out).write_text("".join(json.dumps({"prediction": prediction}) + "\n" for prediction in predictions))
