"""Benchmarks whose answers about one image are free text."""

from collections.abc import Iterator
from dataclasses import replace

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs import tables
from colavision.inputs.benchmarks.reading import Fields, Source, each_row, file_name, is_folder, list_files, question
from colavision.records import Picture, Question

CAPTION_QUESTION = "Describe the image in one sentence."


def vqa(source: Source) -> Iterator[Question]:
    """VQAv2 and OK-VQA. Either file of the pair may be given; without annotations the split is unlabelled."""
    name = file_name(source.location)
    if "annotations" in name:
        asked = name.replace("annotations", "questions")
        official = asked.replace("mscoco", "OpenEnded_mscoco")
        if not (location := source.beside(official) or source.beside(asked)):
            raise ColaError(f"{source.location} holds only the answers. Put {official} in the same folder.")
        labels_at: str | None = source.location
        source = replace(source, location=location)
    else:
        partner = name.replace("OpenEnded_", "").replace("questions", "annotations")
        labels_at = source.beside(partner) if partner != name else None
    labels = {row.get("question_id"): row for _, row in tables.read_rows(labels_at)} if labels_at else {}

    def build(row: Fields) -> Question:
        id, image = row["question_id"], row["image_id"]
        label = labels.get(id, {})
        # VizWiz's leaderboard knows a question by its image.
        id, pictures = (image, source.find(image)) if str(image).startswith("VizWiz") else (id, source.coco(image))
        return question(id, row["question"], pictures, answers=label.get("answers"), type=label.get("answer_type"))

    return each_row(source, "question_id image_id question", build)


def vizwiz(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        pictures, answers = source.find(row["image"]), row.get("answers")
        return question(row["image"], row["question"], pictures, answers=answers, type=row.get("answer_type"))

    return vqa(source) if "vqa_format" in file_name(source.location) else each_row(source, "image question", build)


def aokvqa_direct(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Iterator[Question]:
        if not row["difficult_direct_answer"]:  # the official scorer leaves the others out
            pictures, answers = source.coco(row["image_id"]), row.get("direct_answers")
            yield question(row["question_id"], row["question"], pictures, (), None, answers, row.get("rationales"))

    return each_row(source, "question_id image_id question difficult_direct_answer", build)


def textvqa(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        pictures = source.find(f"{row['image_id']}.jpg")
        return question(row["question_id"], row["question"], pictures, answers=row.get("answers"))

    return each_row(source, "question_id image_id question image_width", build)


def gqa(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        pictures, kind = source.find(f"{row['imageId']}.jpg"), (row.get("types") or {}).get("structural")
        return question(row["id"], row["question"], pictures, answer=row.get("answer"), type=kind)

    return each_row(source, "id imageId question", build)


def clevr(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        return question(
            row["question_index"], row["question"], source.find(row["image_filename"]), (), row.get("answer")
        )

    return each_row(source, "question_index image_filename question", build)


def websrc(source: Source) -> Iterator[Question]:
    """One site's dataset.csv, or a folder of sites. Screenshots lie beside each file."""
    if is_folder(source.location):
        for name in list_files(source.location, ("dataset.csv",)):
            yield from websrc(Source(storage.absolute(name, storage.absolute(source.location))))
        return

    def build(row: Fields) -> Question:
        page = source.find(f"processed_data/{row['id'][2:-5]}.png")  # the id is domain, site and page, question
        return question(row["id"], row["question"], page, answer=row.get("answer"))

    yield from each_row(source, "id question", build)


def visdial(source: Source) -> Iterator[Question]:
    """One question for each round, after the caption and the true earlier rounds."""

    def build(file: Fields) -> Iterator[Question]:
        data, split = file["data"], file["split"]
        for dialog in data["dialogs"]:
            image = dialog["image_id"]
            pictures = source.coco(image) if "train" in split else source.find(f"VisualDialog_{split}_{image:012d}.jpg")
            history = f"Caption: {dialog['caption']}."
            for number, turn in enumerate(dialog["dialog"], 1):
                history += f" Question: {data['questions'][turn['question']]}?"
                answer = data["answers"][turn["answer"]] if "answer" in turn else None
                if "answer_options" in turn:  # the test split asks only its last round
                    yield question(f"{image}_{number}", history, pictures, answer=answer)
                history += f" Answer: {answer}."

    return each_row(source, "data split", build)


def captions(source: Source) -> Iterator[Question]:
    """COCO's layout, which NoCaps shares, or Karpathy's, which holds every split."""

    def ask(id: int, pictures: tuple[Picture, ...], texts: list[str] | None, domain: str | None = None) -> Question:
        return question(id, CAPTION_QUESTION, pictures, answers=texts, category=domain)

    def build(row: Fields) -> Iterator[Question]:
        if row.get("sentences"):
            if row["split"].replace("restval", "train") == source.split:
                id = row.get("cocoid") or int(row["filename"].partition(".")[0])
                yield ask(id, source.find(row["filename"]), [sentence["raw"] for sentence in row["sentences"]])
            return
        references: dict[int, list[str]] = {}
        for annotation in row.get("annotations") or ():
            references.setdefault(annotation["image_id"], []).append(annotation["caption"])
        for image in [row] if row.get("file_name") else row["images"]:  # a test split may be a bare list of images
            yield ask(image["id"], source.find(image["file_name"]), references.get(image["id"]), image.get("domain"))

    return each_row(source, "", build)
