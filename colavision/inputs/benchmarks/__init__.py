"""Each benchmark's own files, as questions. What its metric needs is in `Question.extra`."""

from collections.abc import Callable, Iterator
from functools import partial

from colavision.errors import ColaError
from colavision.inputs.benchmarks import choosing, open_ended, several_images, videos
from colavision.inputs.benchmarks.open_ended import CAPTION_QUESTION
from colavision.inputs.benchmarks.reading import Source
from colavision.inputs.columns import plain
from colavision.records import Question

__all__ = ["CAPTION_QUESTION", "READERS", "benchmark_name", "read_benchmark"]

READERS: dict[str, Callable[[Source], Iterator[Question]]] = {
    "aokvqa": choosing.aokvqa,
    "aokvqa-direct": open_ended.aokvqa_direct,
    "bongard-hoi": several_images.bongard_hoi,
    "bongard-rwr": several_images.bongard_rwr,
    "clevr": open_ended.clevr,
    "coco-captions": open_ended.captions,
    "esnlive": choosing.esnlive,
    "flickr30k": open_ended.captions,
    "gqa": open_ended.gqa,
    "hateful-memes": choosing.hateful_memes,
    "iconqa-img": partial(several_images.iconqa, kind="choose_img"),
    "iconqa-text": partial(several_images.iconqa, kind="choose_txt"),
    "ivqa": videos.ivqa,
    "mmbench": choosing.mmbench,
    "mme": choosing.mme,
    "msrvtt-qa": videos.msrvtt_qa,
    "msvd-captions": videos.msvd_captions,
    "msvd-qa": videos.msvd_qa,
    "nextqa": videos.nextqa,
    "nextqa-open": videos.nextqa_open,
    "nlvr2": several_images.nlvr2,
    "nocaps": open_ended.captions,
    "okvqa": open_ended.vqa,
    "pope": choosing.pope,
    "raven": several_images.raven,
    "scienceqa": choosing.scienceqa,
    "textvqa": open_ended.textvqa,
    "vcr": choosing.vcr,
    "visdial": open_ended.visdial,
    "vizwiz": open_ended.vizwiz,
    "vqav2": open_ended.vqa,
    "vsr": choosing.vsr,
    "websrc": open_ended.websrc,
    "winoground": several_images.winoground,
}
WITH_SPLITS = ("coco-captions", "flickr30k", "iconqa-img", "iconqa-text", "scienceqa")
_SPELLINGS = {plain(name): name for name in READERS} | {
    "aokvqamc": "aokvqa",
    "aokvqada": "aokvqa-direct",
    "nextqamc": "nextqa",
    "nextqaoe": "nextqa-open",
    "raveniq": "raven",
    "scienceqaimg": "scienceqa",
}


def benchmark_name(dataset: str) -> str:
    """The key of READERS that `NAME` or `NAME:SPLIT` means, however it is cased or hyphenated."""
    if name := _SPELLINGS.get(plain(dataset.partition(":")[0])):
        return name
    raise ColaError(f"There is no dataset named {dataset!r}. Use one of {', '.join(READERS)}.")


def read_benchmark(name: str, source: str, images: str | None = None) -> Iterator[Question]:
    """`images` is searched to any depth. Without it, names are taken from the folder of `source`."""
    known, split = benchmark_name(name), name.partition(":")[2]
    if split and known not in WITH_SPLITS:
        raise ColaError(f"{known} has a file for each split. Give that file, and leave out `:{split}`.")
    found = False
    for question in READERS[known](Source(str(source), images and str(images), split or "test")):
        found = True
        yield question
    if not found:
        where = f" in the split {split or 'test'}; choose one as {known}:val" if known in WITH_SPLITS else ""
        raise ColaError(f"{source} holds no {known} questions{where}. docs/datasets.md gives each layout.")
