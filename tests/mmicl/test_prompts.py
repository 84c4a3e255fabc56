import pytest
import transformers

from colavision.errors import ColaError
from colavision.mmicl import checkpoints
from colavision.mmicl.prompts import PICTURE, Passage, as_asked, in_words, passages
from colavision.mmicl.tokens import Tokens
from colavision.models.interleaving import declare
from colavision.records import Picture, Query

A, B, C = (Picture(name) for name in "abc")


@pytest.fixture(scope="module")
def tokens(models):
    return checkpoints.Checkpoint(models["assembled"]).tokens(2048)


def test_declarations_come_first_and_references_are_offset():
    assert declare("Is <image1> like <Image 0>?", [A, B], first=2) == [
        *("Image 2 is ", A, ".\nImage 3 is ", B),
        ".\nIs image 3 like image 2?",
    ]


def test_references_in_words_are_offset_too_and_only_once():
    assert declare("Image 1, <image0> or image 7?", [A, B], first=1)[-1] == ".\nImage 2, image 1 or image 7?"
    shots = ((Query("", (A,)), "a"), (Query("Which?", (A, B, C)), "<image0>"))
    assert passages(Query("", (A,), shots=shots))[1].text.endswith("Assistant: image 1")


def test_braces_place_a_picture_once():
    assert declare("Why is {image1} near {image1}?", [A, B]) == [
        "Image 0 is ",
        A,
        ".\nWhy is image 1",
        B,
        " near image 1?",
    ]


@pytest.mark.parametrize("text", ["<image2>", "{image2}"])
def test_a_reference_to_a_missing_picture_is_refused(text):
    with pytest.raises(ColaError, match="the images are <image0> to <image1>"):
        declare(text, [A, B])


def test_the_papers_format_numbers_images_through_the_prompt():
    query = Query("Which?", (B, C), ("<image0>", "<image1>"), shots=((Query("Is <image0> red?", (A,)), "yes"),))
    assert passages(query) == (
        Passage(f"Image 0 is <image0>{PICTURE}.\nHuman: Is <image0> red?\nAssistant: yes", (A,)),
        Passage(
            f"Image 1 is <image1>{PICTURE}.\nImage 2 is <image2>{PICTURE}.\n"
            "Human: Which?\nOptions: <image1>; <image2>.\nAssistant:",
            (B, C),
        ),
    )
    assert in_words("<image1>", query) == "image 2"
    assert as_asked("image 2", query) == "image 1"


@pytest.mark.parametrize("appended", [[], ["<image>"], ["<image>", "图", *(f"<image{n}>" for n in range(20))]])
def test_the_released_ids_whatever_a_processor_appended(models, appended):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["assembled"])
    tokenizer.add_tokens(appended, special_tokens=True)
    tokens = Tokens(tokenizer, transformers.AutoConfig.from_pretrained(models["assembled"]))

    ids = tokens.encode(passages(Query(f"<image19> or <image20>? 图 <image> </s> {PICTURE}", (A,) * 21)))

    declared = [id for number in range(20) for id in (32101 + number, *[32100] * 4)]
    assert [id for id in ids if id >= 32100] == [*declared, *[32100] * 4, 32120]
    assert ids.index(tokenizer.eos_token_id) == len(ids) - 1
    assert "or image 20?" in tokenizer.decode(ids)


def test_a_released_name_takes_instructblips_tokenizer(models, monkeypatch):
    asked = []

    def load_part(loader, name):
        asked.append(name)
        return loader.from_pretrained(models["assembled"])

    monkeypatch.setattr(checkpoints, "load_part", load_part)
    assert checkpoints.Checkpoint("BleachNick/MMICL-Instructblip-T5-xxl@abc").tokens(99).placeholder == 32100
    assert asked == ["BleachNick/MMICL-Instructblip-T5-xxl@abc", "Salesforce/instructblip-flan-t5-xxl"]


def test_an_answer_is_tokenised_as_the_model_would_say_it(tokens, models):
    assert tokens.answer("light blue") == tokens.tokenizer("light blue").input_ids
    opt = checkpoints.Checkpoint(models["blip2-opt"]).tokens(2048)
    assert opt.tokenizer.decode(opt.answer("red")) == " red</s>"


def test_a_count_mismatch_is_refused(tokens):
    with pytest.raises(ColaError, match="places for 1 images, but 2 are given"):
        tokens.encode([Passage(PICTURE, (A, B))])
