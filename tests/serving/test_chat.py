import openai
import pytest
from serving.support import Parrot, encoded, png


@pytest.fixture
def api(client):
    with openai.OpenAI(base_url=str(client.base_url.join("v1")), api_key="unused", max_retries=0) as api:
        yield api


def turn(text, fill):
    image = {"type": "image_url", "image_url": {"url": encoded(png(fill), "image/png")}}
    return {"role": "user", "content": [image, {"type": "text", "text": text}]}


def say(api, *messages, **options):
    return api.chat.completions.create(model="parrots", messages=list(messages), **options)


def test_the_panel_is_one_model(api):
    assert [model.id for model in api.models.list()] == [api.models.retrieve("parrots").id] == ["parrots"]
    reply = say(api, {"role": "system", "content": "Be brief."}, turn("What colour?", "red"), temperature=0)
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    assert (reply.choices[0].message.content, reply.colavision["clues"]["A"]["caption"]) == ("red", "a red square")


def test_streaming(api):
    chunks = list(say(api, turn("What colour?", "blue"), stream=True, stream_options={"include_usage": True}))
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "blue"
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage is not None) == ("stop", True)


def test_a_follow_up_is_about_the_last_images(api):
    said, follow_up = {"role": "assistant", "content": "yes"}, {"role": "user", "content": "And its colour?"}
    reply = say(api, turn("A square?", "blue"), said, turn("This too?", "red"), said, follow_up)
    assert reply.choices[0].message.content == "red"
    assert ("A", "answer", ["And its colour?"]) in Parrot.batches


@pytest.mark.parametrize(
    ("text", "question", "content"),
    [
        ("Colour?\nA. blue\nB. red\nAnswer with the option's letter from the given choices directly.", "Colour?", "B"),
        ("Question: Colour?\nOptions:\n(A) blue\n(B) red", "Colour?", "B. red"),
        ("Colour?\nA. Lincoln would ask.", "Colour?\nA. Lincoln would ask.", "red"),
    ],
)
def test_lettered_options_become_choices(api, text, question, content):
    assert say(api, turn(text, "red")).choices[0].message.content == content
    assert [question] in [texts for model, _, texts in Parrot.batches if model == "A"]


def test_choices_as_an_extension(api):
    reply = say(api, turn("Colour?", "red"), extra_body={"choices": ["Blue.", "Red."]})
    assert reply.choices[0].message.content == "Red."


def test_errors_reach_the_client_as_errors(api):
    with pytest.raises(openai.UnprocessableEntityError, match="no image") as refusal:
        say(api, {"role": "user", "content": "Hello"}, stream=True)
    assert refusal.value.type == "invalid_request_error"
    with pytest.raises(openai.UnprocessableEntityError, match=r"messages\.0\.content\.0\.type"):
        say(api, {"role": "user", "content": [{"type": "input_audio"}]})
