"""Every label, column and option is used, or a message says that it is not."""

import re

import datasets
import pytest
from transformers import AutoTokenizer

import turnloom
from support import CHAT_TOKENIZER, rows_of, sample, talk

MESSAGES = turnloom.Chat(style="messages")


def judged(*labels, **more):
    return rows_of(*(talk(["q", "abcdef"[at]], [1, 2]) | {"label": label} | more for at, label in enumerate(labels)))


@pytest.mark.parametrize("labels", [(1, 0, 0), (True, False, False), (1.0, 0.0, 0.0), ("1", "0", "0")])
@pytest.mark.parametrize("column", ["label", "labels"])
def test_zero_means_false_without_a_group(labels, column, toy):
    rows = judged(*labels).rename_columns({"label": column}) if column != "label" else judged(*labels)
    pairs = turnloom.prepare(rows, turnloom.CrossEncoder(tokenizer=toy, style="transformers"))
    assert (list(pairs["labels"]), len(set(pairs["ctx_id"]))) == ([1, 0, 0], 1)
    assert [chat[-1]["content"] for chat in turnloom.prepare(rows, MESSAGES)["messages"]] == ["a"]
    assert len(turnloom.prepare(rows, turnloom.Addressee(tokenizer=toy))) == 1


@pytest.mark.parametrize("streaming", [False, True])
def test_glue_reads_a_column_named_labels(streaming, toy):
    rows = rows_of({"sentence": "a", "labels": 1}, {"sentence": "b", "labels": 2})
    prepared = turnloom.prepare(rows.to_iterable_dataset() if streaming else rows, turnloom.Glue(tokenizer=toy))
    assert [row["label_ids"] for row in prepared] == [1, 2]


def test_a_recipe_sees_tokens_that_were_added_since_its_last_run():
    tokenizer, rows = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased"), rows_of({"sentence": "turnloom"})
    recipe = turnloom.Glue(tokenizer=tokenizer, max_seq_length=5)
    assert 30522 not in turnloom.prepare(rows, recipe)[0]["input_ids"]
    tokenizer.add_tokens(["turnloom"])
    assert turnloom.prepare(rows, recipe)[0]["input_ids"] == [101, 30522, 102, 0, 0]


@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("dam", {"word_ids": [[2**32 + 5], [1]]}, "word_ids has 4294967301"),
        ("ioi", {"word_ids": [[1], [-4]]}, "word_ids has a negative id"),
        ("dam", {"label": 2**32 + 1}, "label has 4294967297"),
        ("cross-encoder", {"label": 2**32 + 1}, "label has 4294967297"),
        ("cross-encoder", {"label": -7}, "label must be 1"),
        ("glue", {"label": 2**32 + 1}, "label has 4294967297"),
    ],
)
def test_a_number_that_does_not_fit_is_refused_with_its_row(name, bad, words, toy):
    good = talk(["a", "b"], [1, 2]) | {"word_ids": [[1], [2]], "label": 1, "group": 0, "sentence": "a"}
    recipes = {"dam": turnloom.Dam(), "ioi": turnloom.Ioi(), "glue": turnloom.Glue(tokenizer=toy)}
    with pytest.raises(turnloom.InputError, match=f"Row 1: {words}"):
        turnloom.prepare(rows_of(good, good | bad), recipes.get(name, turnloom.CrossEncoder(tokenizer=toy)))


def test_negatives_are_drawn_where_every_row_is_true(toy, caplog):
    rows = sample("ubuntu-v1").filter(lambda row: row["label"] == 1)
    recipe = turnloom.CrossEncoder(tokenizer=toy, style="transformers", negatives=9)
    assert list(turnloom.prepare(rows, recipe)["labels"]) == [1, *[0] * 9] * len(rows)
    assert len(turnloom.prepare(rows, turnloom.CrossEncoder(tokenizer=toy))) == len(rows)
    assert "pass --negatives to draw some" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "kind", "settings", "flag"),
    [
        ("ubuntu-v1", turnloom.CrossEncoder, {"negatives": 9}, "--negatives"),
        ("ubuntu-irc", turnloom.MpcBert, {"objectives": ["rur"], "masked_lm_prob": 0.3}, "--masked-lm-prob"),
        ("ubuntu-irc", turnloom.Speaker, {"do_lower_case": False}, "--do-lower-case"),
        ("ubuntu-irc", turnloom.Chat, {"style": "messages", "max_length": 9}, "--max-length"),
        ("ubuntu-irc", turnloom.Chat, {"tokenizer": CHAT_TOKENIZER, "knowledge": "ranked"}, "--knowledge"),
        ("ubuntu-v1", turnloom.Dam, {"min_count": 2, "vocabulary": None}, None),
    ],
)
def test_an_option_with_no_effect_gets_a_warning(corpus, kind, settings, flag, caplog):
    turnloom.prepare(sample(corpus, split=None), kind(**settings))
    assert (f"({flag}) has no effect" in caplog.text) if flag else ("no effect" not in caplog.text)


def test_an_argument_of_stream_with_no_effect_gets_a_warning(toy, caplog):
    turnloom.stream(sample("ubuntu-irc"), turnloom.MpcBert(tokenizer=toy, dupe_factor=3), batch_size=2, config_name="a")
    assert caplog.text.count("has no effect") == 2


@pytest.mark.parametrize(("column", "words"), [("Label", "rename it to label"), ("gold", "no column label, so 0")])
def test_labels_under_another_name_get_a_warning(column, words, toy, caplog):
    turnloom.prepare(rows_of({"sentence": "a", column: 1}), turnloom.Glue(tokenizer=toy, original=True))
    assert words in caplog.text


def test_a_persona_needs_no_histories():
    (chat,) = turnloom.prepare(rows_of(talk(["q", "a"], [1, 2]) | {"persona": ["I sail."]}), MESSAGES)["messages"]
    assert (chat[0]["role"], "I sail." in chat[0]["content"]) == ("system", True)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("other", ["messages", "ubuntu-v1", "focus"])
@pytest.mark.parametrize("name", ["mpc-bert", "cross-encoder", "chat"])
def test_joined_corpora_give_the_rows_of_each(name, other, streaming, toy, tmp_path):
    (tmp_path / "chat.csv").write_text("id,user,text,reply_to\n1,ann,a,\n2,bob,b,1\n3,cy,c,1\n")
    chat = turnloom.load_dataset("messages", data_dir=tmp_path, split="train", streaming=streaming)
    parts = [
        sample("ubuntu-irc", streaming=streaming),
        chat if other == "messages" else sample(other, streaming=streaming),
    ]
    recipe = {"mpc-bert": turnloom.MpcBert(tokenizer=toy, objectives=["nsp", "rur"]), "chat": MESSAGES}.get(name)
    recipe = recipe or turnloom.CrossEncoder(tokenizer=toy)
    apart = [row for part in parts for row in turnloom.prepare(part, recipe)]
    joined = list(turnloom.prepare(datasets.concatenate_datasets(parts), recipe))
    assert joined == apart if name == "chat" else len(joined) == len(apart)
    assert list(turnloom.prepare(datasets.interleave_datasets(parts), recipe))


@pytest.mark.parametrize("streaming", [False, True])
def test_a_default_tokenizer_that_loses_the_text_is_refused_and_a_chosen_one_gets_a_warning(streaming, caplog):
    def run(text, **settings):
        caplog.clear()
        rows = rows_of({"sentence": text, "label": 1})
        list(turnloom.prepare(rows.to_iterable_dataset() if streaming else rows, turnloom.Glue(**settings)))
        return "--tokenizer suits the language" in caplog.text

    chinese = "这个软件怎么安装呢"
    with pytest.raises(turnloom.TokenizerError, match="multilingual") as raised:
        run(chinese)
    assert not run("The cat sat.")
    assert not run(chinese, tokenizer=re.search(r"google-bert/\S+", str(raised.value))[0])
    assert run(chinese, tokenizer="google-bert/bert-base-uncased")
    assert run(chinese, original=True)
