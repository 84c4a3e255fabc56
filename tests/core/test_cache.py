import gzip
import os
import sys

import pytest

from colavision.clues.cache import ClueCache
from colavision.clues.keys import fingerprint, query_key
from colavision.config import ModelSpec
from colavision.records import Picture, Query, Reply

SPEC = ModelSpec(kind="blip", model="a/b@1", caption_model="a/c@1", precision="auto")
QUERY = Query("What?", (Picture("one.png", digest="d1"),), ("x", "y"))


def opened(folder):
    cache = ClueCache(folder)
    cache.open("model")
    return cache


def store(folder, key, reply):
    cache = ClueCache(folder)
    cache.put("model", key, reply)
    cache.flush()


@pytest.mark.parametrize(
    "change",
    [
        {"model": "a/b@2"},
        {"precision": "fp32"},
        {"answer_tokens": 3},
        {"beams": 2},
        {"top_k": 5},
        {"seed": 1},
        {"options": {"tiling": True}},
        {"kind": "chat"},
    ],
)
def test_what_changes_an_answer_changes_its_key(change):
    assert fingerprint(SPEC.model_copy(update=change), "answer") != fingerprint(SPEC, "answer")


def test_placement_and_other_tasks_settings_keep_the_key():
    moved = SPEC.model_copy(update={"gpus": 0.5, "batch_size": 1, "caption_model": "a/c@2", "caption_tokens": 9})
    assert fingerprint(moved, "answer") == fingerprint(SPEC, "answer")
    assert fingerprint(moved, "caption") != fingerprint(SPEC, "caption")
    checking = SPEC.model_copy(update={"options": {"check_weight": 2}})
    assert fingerprint(checking, "answer") == fingerprint(SPEC, "answer")
    assert fingerprint(checking, "score") != fingerprint(SPEC, "score")


def test_a_query_is_keyed_by_content_and_not_by_file_name():
    others = [
        QUERY._replace(text="Who?"),
        QUERY._replace(choices=("y", "x")),
        QUERY._replace(pictures=(Picture("one.png", digest="d2"),)),
        QUERY._replace(shots=((QUERY, "x"),)),
    ]
    assert len({query_key("model", query) for query in [QUERY, *others]}) == 5
    assert query_key("model", QUERY._replace(pictures=(Picture("two.png", digest="d1"),))) == query_key("model", QUERY)


def test_new_weights_in_a_folder_change_the_key_and_a_report_does_not(tmp_path):
    spec = ModelSpec(kind="language", model=str(tmp_path))
    (tmp_path / "model.safetensors").write_text("old")
    before = fingerprint(spec, "answer")
    (tmp_path / "report.json").write_text("{}")
    assert fingerprint(spec, "answer") == before
    os.utime(tmp_path / "model.safetensors", (1, 1))
    assert fingerprint(spec, "answer") != before


def test_a_cache_of_format_1_opens(tmp_path):
    """These are stored bytes and keys: a change that breaks this test orphans users' caches."""
    name = fingerprint(SPEC, "answer")
    assert (name, query_key(name, QUERY)) == ("answer-a0279d53c754bf4f7a8e", "1b8cb84b132bc912791876f04cda2135")
    (tmp_path / "v1/model").mkdir(parents=True)
    line = b'{"key": "k", "text": "cat", "confidence": 0.5, "scores": [-1.0], "truncated": true, "seconds": 0.25}\n'
    (tmp_path / "v1/model/a.jsonl.gz").write_bytes(gzip.compress(line))
    assert opened(tmp_path).get("k") == Reply("cat", 0.5, (-1.0,), True, 0.25)


def test_a_users_class_is_keyed_by_its_own_code_alone(tmp_path, monkeypatch):
    def key_of(source):
        (tmp_path / "keyed_expert.py").write_text(source)
        sys.modules.pop("keyed_expert", None)
        return fingerprint(ModelSpec(kind="keyed_expert:Expert"), "answer")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "class Expert:\n    # says one thing\n    reply = 'cat'\n\n    # and no more\n"
    assert key_of(source) == "answer-e9131f4392506c41db73"  # as stored in users' caches
    assert key_of(f"import os\n\n\n{source}\n\n# another\nclass Other: ...\n") == key_of(source)
    assert key_of(source.replace("cat", "horse")) != key_of(source)


def test_failures_are_not_stored(tmp_path):
    store(tmp_path, "k", Reply(error="out of memory"))
    assert opened(tmp_path).get("k") is None


def test_a_half_written_file_loses_only_its_own_clues(tmp_path, caplog):
    store(tmp_path, "lost", Reply("a"))
    (damaged,) = (tmp_path / "v1/model").iterdir()
    damaged.write_bytes(damaged.read_bytes()[:-9])
    store(tmp_path, "kept", Reply("b"))
    cache = opened(tmp_path)
    assert (cache.get("lost"), cache.get("kept")) == (None, Reply("b"))
    assert damaged.name in caplog.text


def test_small_files_are_merged_without_loss(tmp_path):
    for number in range(70):
        store(tmp_path, str(number), Reply(f"reply {number}"))
    opened(tmp_path)
    assert len(list((tmp_path / "v1/model").iterdir())) < 10
    cache = opened(tmp_path)
    assert [cache.get(str(number)).text for number in range(70)] == [f"reply {number}" for number in range(70)]
