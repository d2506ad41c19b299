"""`bi-encoder`, `seq2seq`, and the grounding that they share with `cross-encoder`."""

import ast
import importlib
import json

import datasets
import pytest
import torch
import transformers

import turnloom
from support import ROOT, numbered_talks, rows_of, sample, talk
from trainers import arguments, tiny_encoder
from turnloom import BiEncoder, CrossEncoder, Seq2Seq
from turnloom.processing import toolkit

BART = "facebook/bart-base"
FORK = talk(["a", "b", "c", "d"], [1, 2, 3, 1], [-1, 0, 0, 1])
GROUNDED = talk(["a", "b", "c", "d"], [1, 2, 1, 2]) | {
    "persona": ["p.", "q."],
    "knowledge": ["x a", "y c"],
    "histories": [["a", "b"], ["a", "b", "c", "d"]],
    "knowledge_candidates": [["k", "l"], ["m"]],
    "knowledge_answer_index": [1, -1],
}


def decoded(rows, recipe, column="input_ids"):
    return [recipe.tokens.decode(ids) for ids in turnloom.prepare(rows, recipe)[column]]


@pytest.mark.parametrize(
    "path", ["bi_encoder.py", "seq2seq.py", "preference/recipe.py", "preference/answers.py", "preference/pairing.py"]
)
def test_the_recipes_use_only_public_names(path):
    public = [getattr(module, name) for module in (turnloom, toolkit) for name in module.__all__]
    for node in ast.walk(ast.parse((ROOT / "processing" / path).read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("turnloom") and "preference" not in node.module:
            assert all(getattr(importlib.import_module(node.module), own.name) in public for own in node.names)
        assert not (isinstance(node, ast.Attribute) and node.attr[0] == "_") or ast.unparse(node.value) == "self"


def test_an_anchor_starts_with_the_turn_that_is_answered():
    rows = turnloom.prepare(rows_of(FORK, talk([" Tea? ", "@user, yes"], [1, 2])), BiEncoder())
    assert rows.to_list() == [
        {"anchor": "speaker 2: b\nspeaker 3: c\nspeaker 1: a", "positive": "d"},
        {"anchor": "Tea?", "positive": "yes"},
    ]
    assert turnloom.prepare(rows_of(FORK), BiEncoder(max_utr_num=2))[0]["anchor"] == "b"


def test_all_three_have_the_persona_and_each_rounds_knowledge(toy):
    rows = rows_of(GROUNDED)
    assert list(turnloom.prepare(rows, BiEncoder())["anchor"]) == [
        "speaker 1: a\npersona: p. q.\nknowledge: l",
        "speaker 1: c\npersona: p. q.\nspeaker 2: b\nspeaker 1: a",
    ]
    assert decoded(rows, Seq2Seq(tokenizer=BART))[0] == (
        "<s>persona: p. q.\nknowledge: l\nspeaker 1: a\nspeaker 2 to speaker 1:</s>"
    )
    first, second = turnloom.prepare(rows, CrossEncoder(tokenizer=toy, negatives=0, graph=True))
    assert first["input_sents"][:15] == [2, 1, 1, 25, 8, 26, 8, 1, 1, 21, 10, 3, 11, 3, 0]
    assert (first["speaker_ids"][:14], first["utr_lens"][:3]) == ([0] * 10 + [1, 0, 2, 2], [12, 2, 0])
    assert sum(second["input_mask"]) == 13
    for off in ({"grounding": False}, {"original": True}):
        assert turnloom.prepare(rows, CrossEncoder(tokenizer=toy, negatives=0, **off))[0]["input_sents"][:3] == [
            2,
            10,
            3,
        ]

    unmarked = rows.remove_columns("knowledge_answer_index")
    assert [text.splitlines()[2] for text in turnloom.prepare(unmarked, BiEncoder())["anchor"]] == [
        "knowledge: x a",
        "knowledge: y c",
    ]
    plain = rows_of(talk(["a", "b"], [1, 2]) | {"persona": "p", "knowledge": ["k", "l"]})
    assert turnloom.prepare(plain, BiEncoder())[0]["anchor"] == "speaker 1: a\npersona: p\nknowledge: k l"


def test_long_knowledge_leaves_room_for_the_turns(toy):
    rows = rows_of(FORK | {"knowledge": "k " * 900})
    [row] = turnloom.prepare(rows, CrossEncoder(tokenizer=toy, negatives=0))
    assert row["input_sents"][-6:] == [10, 11, 12, 3, 13, 3]
    [text] = decoded(rows, Seq2Seq(tokenizer=BART, max_length=40))
    assert text.startswith("<s>knowledge: k k")
    assert text.endswith("speaker 3: c\nspeaker 1 to speaker 2:</s>")


@pytest.mark.parametrize("recipe", [BiEncoder(), Seq2Seq()])
def test_what_is_no_response_is_counted(recipe, tmp_path):
    texts = [["a", "b"], ["a", "b"], ["a", " [url] "], ["[no text]", "b"], ["b"]]
    rows = rows_of(*(talk(own, [1, 2][: len(own)]) | {"label": int(at != 1)} for at, own in enumerate(texts)))
    split = turnloom.build(rows, recipe, tmp_path)["splits"]["train"]
    assert (split["written"], split["skipped"]) == (1, {"false response": 1, "no reply": 1, "no context": 2})


def test_negatives_are_other_responses_and_hard_ones_share_words_with_the_anchor():
    rows = rows_of(*(talk([f"about w{n} and w{n + 1}", f"Yes, w{n}"], [1, 2]) for n in range(30)))
    found = turnloom.prepare(rows, BiEncoder(negatives=3, hard_negatives=1))
    assert found.column_names == ["anchor", "positive", "negative_1", "negative_2", "negative_3"]
    assert all(len(set(row.values())) == 5 for row in found)
    assert list(found["negative_1"])[:-1] == list(found["positive"])[1:]
    assert turnloom.prepare(rows, BiEncoder(negatives=1)).column_names == ["anchor", "positive", "negative"]
    with pytest.raises(turnloom.InputError, match="all are the same"):
        turnloom.prepare(rows_of(talk(["a", "Yes!"], [1, 2]), talk(["b", "yes"], [1, 2])), BiEncoder(negatives=1))


def test_a_long_input_loses_its_oldest_turns_and_a_long_response_its_end():
    rows = rows_of(talk(["old " * 30, "new", "x " * 9], [1, 2, 1]), talk(["q " * 99, "a"], [1, 2]))
    recipe = Seq2Seq(tokenizer=BART, max_length=32, max_target_length=4)
    dropped, cut = decoded(rows, recipe)
    assert dropped == "<s>speaker 2: new\nspeaker 1 to speaker 2:</s>"
    assert cut.startswith("<s>speaker 1: q q")
    assert cut.endswith("speaker 2 to speaker 1:</s>")
    assert len(turnloom.prepare(rows, recipe)[1]["input_ids"]) == 32
    assert decoded(rows, recipe, "labels") == ["<s>x x x", "<s>a</s>"]


def test_the_turn_that_is_answered_outlasts_later_ones():
    rows = rows_of(talk(["post", "other " * 30, "last", "reply"], [1, 2, 3, 4], [-1, 0, 0, 0]))
    assert decoded(rows, Seq2Seq(max_length=32)) == ["speaker 1: post speaker 3: last speaker 4 to speaker 1:</s>"]


def test_with_no_addressees_the_response_addresses_its_parents_speaker():
    rows = rows_of(FORK).remove_columns("addressees")
    assert decoded(rows, Seq2Seq())[0].endswith("c speaker 1 to speaker 2:</s>")
    assert decoded(rows.remove_columns("reply_to"), Seq2Seq())[0].endswith("c speaker 1:</s>")


def test_a_system_message_opens_the_input():
    rows = turnloom.from_dataset(rows_of({"system": "Be brief.", "instruction": "Tea?", "output": "Yes."}))
    assert decoded(rows, Seq2Seq()) == ["system: Be brief. speaker 1: Tea? speaker 2 to speaker 1:</s>"]


def test_the_default_tokenizer_refuses_what_it_cannot_spell():
    with pytest.raises(turnloom.TokenizerError, match="does not know"):
        turnloom.prepare(rows_of(talk(["你喝茶吗", "我喝茶"], [1, 2])), Seq2Seq())


def test_sentence_transformers_trains_on_the_rows(toy, tmp_path):
    import sentence_transformers as st

    model = st.SentenceTransformer(tiny_encoder("bert", tmp_path / "encoder", toy))
    rows = turnloom.prepare(numbered_talks(range(8)), BiEncoder(negatives=2, hard_negatives=1))
    settings = arguments(tmp_path, st.SentenceTransformerTrainingArguments, max_steps=12, learning_rate=0.01)
    loss = st.sentence_transformer.losses.MultipleNegativesRankingLoss(model)
    trainer = st.SentenceTransformerTrainer(model, settings, rows, loss=loss)
    before = trainer.evaluate(rows)["eval_loss"]
    trainer.train()
    assert trainer.evaluate(rows)["eval_loss"] < 0.9 * before


@pytest.mark.parametrize("tokenizer", ["google-t5/t5-small", BART])
def test_t5_and_bart_learn_to_generate_the_response(tokenizer, tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "dropout": 0, "dropout_rate": 0}
    sizes |= {
        "num_decoder_layers": 1,
        "d_ff": 16,
        "decoder_layers": 1,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 16,
        "decoder_ffn_dim": 16,
    }
    config = transformers.AutoConfig.from_pretrained(tokenizer, **sizes)
    model, recipe = transformers.AutoModelForSeq2SeqLM.from_config(config), Seq2Seq(tokenizer=tokenizer)
    batches = turnloom.stream(rows_of(*[talk(["Tea?", "Yes please"], [1, 2])] * 60), recipe, batch_size=1)
    settings = arguments(
        tmp_path, num_train_epochs=1, learning_rate=0.03, lr_scheduler_type="constant", save_strategy="no"
    )
    turnloom.Trainer(model, settings, train_dataset=batches).train()
    [asked] = turnloom.stream(
        rows_of(talk(["Tea?", ""], [1, 2])), Seq2Seq(tokenizer=tokenizer, predict=True), batch_size=1
    )
    ids = model.eval().generate(**asked, max_new_tokens=9, num_beams=1, do_sample=False)
    assert recipe.tokens.decode(ids[0, 1:]).removeprefix("<s>") == "Yes please</s>"


@pytest.mark.parametrize(
    ("recipe", "corpus", "labels", "outputs"),
    [
        (
            turnloom.Addressee(max_seq_length=999),
            "ubuntu-irc",
            ["addressees", "reply_to"],
            ["label_ids", "label_weights"],
        ),
        (
            turnloom.MpcBert(objectives=["mlm"], shuffle=False, dupe_factor=1, masked_lm_prob=0),
            "ubuntu-irc",
            ["addressees", "reply_to"],
            None,
        ),
        (CrossEncoder(), "ubuntu-v1", ["label"], ["label_ids"]),
        (turnloom.Ioi(vocabulary=["the"]), "ubuntu-v1", ["label"], ["y_label"]),
        (
            turnloom.FocusGpt2(),
            "focus",
            ["persona_grounding", "knowledge_answer_index"],
            ["persona_grounding", "knowledge_grounding"],
        ),
        (turnloom.Parent(), "irc-disentanglement", ["reply_to", "link_kind"], ["labels"]),
    ],
)
def test_a_recipe_runs_without_its_label_columns(recipe, corpus, labels, outputs, cli, tmp_path):
    talks = sample(corpus)
    expected, found = (turnloom.prepare(rows, recipe) for rows in (talks, talks.remove_columns(labels)))
    inputs = [name for name in expected.column_names if name not in outputs] if outputs else ["input_mask_mlm_nsp"]
    assert found.select_columns(inputs).to_list() == expected.select_columns(inputs).to_list()
    for name in set(outputs or ()).intersection(found.column_names):
        assert torch.tensor(list(found[name])).max() <= 0
    turnloom.build(talks.remove_columns(labels), recipe, tmp_path / "out")
    assert cli("show", tmp_path / "out", "--html", tmp_path / "page.html").status == 0
    assert turnloom.check(talks.remove_columns(labels), recipe)["rows"] == {"train": len(talks)}


def test_rows_whose_response_is_still_open(toy):
    known, unknown = (rows_of(talk(["a", "b", "c"], [1, 2, last])) for last in (1, -1))
    [expected], [found] = (turnloom.prepare(rows, turnloom.Speaker(tokenizer=toy)) for rows in (known, unknown))
    assert found == expected | {"label_ids": [0] * 7}
    unlinked = turnloom.prepare(known.remove_columns("addressees"), turnloom.Addressee(tokenizer=toy, graph=True))
    assert (len(unlinked), "label_ids" in unlinked.column_names) == (1, False)
    assert turnloom.prepare(rows_of(talk(["Tea?", ""], [1, 2])), BiEncoder(predict=True)).to_list() == [
        {"anchor": "Tea?"}
    ]


def test_a_round_that_is_not_answered_yet_keeps_its_question():
    asked = rows_of(talk(["a"], [1]) | {"histories": [["Tea?", "Yes.", "Milk?"]]})
    [row] = turnloom.prepare(asked, BiEncoder(predict=True))
    assert row["anchor"] == "speaker 1: Milk?\nspeaker 2: Yes.\nspeaker 1: Tea?"


@pytest.mark.parametrize(
    "texts", [("How tall is it?", "Built in 1900.", "It is tall."), ("塔有多高", "建于去年", "这座塔很高")]
)
def test_with_no_right_candidate_the_knowledge_is_the_best_paragraph(texts):
    question, *paragraphs = texts
    dialogue = {"histories": [[question, "b"]], "knowledge": paragraphs, "knowledge_candidates": [["x", "y"]]}
    [row] = turnloom.prepare(rows_of(talk(["a"], [1]) | dialogue | {"knowledge_answer_index": [-1]}), BiEncoder())
    assert row["anchor"].endswith(f"knowledge: {paragraphs[1]}")


def test_a_last_batch_of_one_row_does_not_stop_a_map():
    talks = numbered_talks(range(3))
    rows = talks.map(BiEncoder(negatives=1), batched=True, batch_size=2, remove_columns=talks.column_names)
    assert list(rows["negative"]) == rows["positive"][::-1]


def test_each_reply_of_a_model_that_has_the_loss_is_a_response(tmp_path):
    def turns(*texts, **marks):
        said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        return {
            "messages": [
                {"role": "system", "content": "Be kind."},
                *(own | marks.get(own["content"], {}) for own in said),
            ]
        }

    records = [
        turns("a", "b", "c", "d", "e", "f", "g", d={"weight": 0}),
        turns("h", "i"),
        turns(*"jklm") | {"label": False},
    ]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
    talks = turnloom.load_dataset("conversations", data_dir=tmp_path, split="train")
    pairs = turnloom.prepare(talks, turnloom.BiEncoder(keep_columns=["id"]))
    assert list(zip(pairs["id"], pairs["positive"], strict=True)) == [("0", "b"), ("0", "f"), ("1", "i")]
    assert pairs["anchor"][:2] == ["a", "speaker 1: e\nspeaker 2: d\nspeaker 1: c\nspeaker 2: b\nspeaker 1: a"]
    recipe = turnloom.Seq2Seq()
    first = recipe.tokens.decode(turnloom.prepare(talks, recipe)[0]["input_ids"])
    assert first == "system: Be kind. speaker 1: a speaker 2 to speaker 1:</s>"
    assert len(turnloom.prepare(talks, turnloom.BiEncoder(predict=True))) == len(talks)


def test_the_earlier_replies_of_a_long_conversation_see_only_its_latest_turns():
    said = [{"role": ("user", "assistant")[at % 2], "content": f"t{at}"} for at in range(100)]
    talks = turnloom.from_dataset(datasets.Dataset.from_dict({"messages": [said]}))
    pairs = turnloom.prepare(talks, turnloom.BiEncoder(max_utr_num=200))
    assert pairs["positive"][:] == [f"t{at}" for at in range(1, 100, 2)]
    assert [own.count("t") for own in pairs["anchor"]] == [*(min(at, 63) for at in range(1, 99, 2)), 99]
