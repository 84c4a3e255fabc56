"""Instructions for the paper's eight kinds of task. `{images}` becomes a reference to the row's pictures."""

from typing import Literal

from colavision.records import Question

Task = Literal[
    "caption",
    "knowledge",
    "question",
    "video-question",
    "video-caption",
    "reasoning",
    "classification",
    "dialogue",
    "plain",
]

# Each kind has the bare question too, because that is what `ask` and `answer` send.
TEMPLATES: dict[Task, tuple[str, ...]] = {
    "caption": (
        "{question}",
        "Put {images} into words.",
        "Write a caption for {images}.",
        "What does {images} show?",
        "Say in one sentence what is in {images}.",
        "Sum up the scene in {images}.",
        "Write alt text for {images}.",
        "Tell someone who cannot see {images} what it shows.",
        "Give a short, factual description of {images}.",
        "Which sentence would you print under {images}?",
    ),
    "knowledge": (
        "{question}",
        "Use {images} and what you know of the world. {question}",
        "The answer is not written in {images}, so draw on general knowledge. {question}",
        "{question} Start from {images} and add common sense.",
        "Recognise what {images} shows, then recall what you know about it. {question}",
        "Here is a general-knowledge question about {images}. {question}",
        "{question} {images} gives a hint, and the rest is everyday knowledge.",
        "Combine {images} with facts that you know, and answer briefly. {question}",
        "Think beyond what is visible in {images}. {question}",
        "What would a well-read person say about {images}? {question}",
    ),
    "question": (
        "{question}",
        "Look at {images}. {question}",
        "{question} Answer from {images}.",
        "Answer in a few words, going by {images}. {question}",
        "This question is about {images}. {question}",
        "Check the details of {images} before you answer. {question}",
        "{question} Use only what {images} shows.",
        "Find the answer in {images}. {question}",
        "Someone points at {images} and asks: {question}",
        "With {images} in view, give a short answer. {question}",
    ),
    "video-question": (
        "{question}",
        "{images} are frames of one video, in order. {question}",
        "Watch the clip in {images}. {question}",
        "{question} Answer from the video in {images}.",
        "Follow what happens through {images}. {question}",
        "These frames are evenly spaced through a clip. {question}",
        "{question} Take every frame into account.",
        "Compare the earlier and later frames of {images}. {question}",
        "Answer briefly about the video that {images} come from. {question}",
        "Time runs through {images}. {question}",
    ),
    "video-caption": (
        "{question}",
        "Describe the video in one sentence.",
        "{images} are frames of one video. What happens in it?",
        "Write a caption for the clip in {images}.",
        "Sum up the action through {images}.",
        "Say who does what in this video.",
        "Tell someone who missed this clip what it showed.",
        "Read {images} in order and describe the event.",
        "Give a one-line summary of these frames.",
        "What is going on in the video that {images} come from?",
    ),
    "reasoning": (
        "{question}",
        "Reason about {images}. {question}",
        "Work out the answer from {images}. {question}",
        "{question} Consider how the things in {images} relate.",
        "Weigh the evidence in {images}, then answer. {question}",
        "Mind the positions, counts and actions in {images}. {question}",
        "{question} Give only the conclusion that {images} can support.",
        "What follows from {images}? {question}",
        "Take each part of the question back to {images}. {question}",
        "Solve this using {images}. {question}",
    ),
    "classification": (
        "{question}",
        "Classify {images}. {question}",
        "{question} Give the label that fits {images}.",
        "Put {images} in one category. {question}",
        "Name the class of {images}. {question}",
        "{question} Reply with one label and nothing else.",
        "Sort {images} by the main subject. {question}",
        "Tag {images}. {question}",
        "Decide which kind of thing is in {images}. {question}",
        "{question} Pick the closest match for {images}.",
    ),
    "dialogue": (
        "{question}",
        "Let us talk about {images}. {question}",
        "I have some questions about {images}. {question}",
        "Keep {images} in mind as we chat. {question}",
        "Help me understand {images}. {question}",
        "We are both looking at {images}. {question}",
        "I cannot see {images}, so be my eyes. {question}",
        "Answer each of my questions from {images}. {question}",
        "Here is {images}. {question}",
        "Talk me through {images}. {question}",
    ),
    "plain": ("{question}",),
}

_BY_DATASET: dict[Task, tuple[str, ...]] = {
    "caption": ("caption", "flickr", "nocaps"),
    "knowledge": ("okvqa", "scienceqa"),
    "reasoning": ("vcr", "nlvr", "gqa", "clevr", "vsr", "snli", "winoground", "raven", "bongard"),
    "dialogue": ("llava", "visdial"),
}


def guess_task(dataset: str | None, question: Question) -> Task:
    name = (dataset or "").lower().replace("-", "").replace("_", "")
    task = next((task for task, marks in _BY_DATASET.items() if any(mark in name for mark in marks)), None)
    if question.pictures[0].frame is not None:
        return "video-caption" if task == "caption" else "video-question"
    return task or ("reasoning" if len(question.pictures) > 1 else "question")


def fill(template: str, question: str, pictures: int) -> str:
    last = f"<image{pictures - 1}>"
    images = {1: last, 2: f"<image0> and {last}"}.get(pictures, f"<image0> to {last}")
    return template.format(question=question, images=images)
