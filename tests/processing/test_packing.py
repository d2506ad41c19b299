import contextlib
import itertools

import datasets
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from chat_templates import source_of, tokenizer_for
from support import CHAT_TOKENIZER, numbered_talks, read_output, sample
from trainers import arguments, tiny_decoder
from turnloom._engine.packing import pack

SETTINGS = {"tokenizer": CHAT_TOKENIZER, "max_length": 256, "train_on": "all"}
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def conversations(rows):
    """Each one's ids and labels, found by the positions."""
    found = []
    for row in rows:
        starts = [*np.flatnonzero(np.equal(row["position_ids"], 0)), len(row["position_ids"])]
        for start, stop in itertools.pairwise(starts):
            assert list(row["position_ids"][start:stop]) == list(range(stop - start))
            if stop - start > 1:  # and not padding
                found.append((list(row["input_ids"][start:stop]), list(row["labels"][start:stop])))
    return sorted(found)


@settings(max_examples=150)
@given(st.integers(1, 40).flatmap(lambda room: st.tuples(st.just(room), st.lists(st.integers(1, room), min_size=1))))
def test_any_lengths_are_packed_whole_once_and_so_that_no_two_packs_would_fit_in_one(case):
    room, lengths = case[0], np.array(case[1])
    packs = pack(lengths, room)
    filled = np.sort(packs.sums(lengths[packs.values]))
    assert sorted(packs.values) == list(range(len(lengths)))
    assert filled[-1] <= room
    assert len(filled) == 1 or filled[0] + filled[1] > room


def test_every_destination_has_each_conversation_once(tmp_path, cli):
    talks, recipe = numbered_talks(range(40)), turnloom.Chat(packing=True, **SETTINGS)
    expected = sorted((row["input_ids"], row["labels"]) for row in turnloom.prepare(talks, turnloom.Chat(**SETTINGS)))
    packed = turnloom.prepare(talks, recipe)
    assert packed.column_names == ["input_ids", "labels", "position_ids", "seq_lengths", "attention_mask"]
    assert conversations(packed) == conversations(turnloom.prepare(talks.to_iterable_dataset(2), recipe)) == expected
    assert all(len(row["input_ids"]) == sum(row["seq_lengths"]) <= 256 for row in packed)
    assert len(packed) < 15

    counts = turnloom.build(talks, recipe, tmp_path / "parquet")["splits"]["train"]
    assert (counts["read"], counts["written"], counts["counts"]["conversations packed"]) == (40, len(packed), 40)
    assert datasets.load_dataset(str(tmp_path / "parquet"), split="train").to_dict() == packed.to_dict()
    turnloom.build(talks, recipe, tmp_path / "tfrecord", "tfrecord")
    assert list(read_output(tmp_path / "tfrecord")) == [*packed.column_names[:3], "attention_mask"]
    for source in [(talks, recipe), (tmp_path / "parquet",), (tmp_path / "tfrecord",)]:
        batches = list(turnloom.stream(*source, batch_size=4))
        assert [batch.pop("attention_mask").ndim for batch in batches] == [4] * len(batches)
        batches = [{name: rows.tolist() for name, rows in batch.items()} for batch in batches]
        assert list(batches[0]) == packed.column_names[:3]
        assert conversations(row for batch in batches for row in datasets.Dataset.from_dict(batch)) == expected
    assert cli("show", tmp_path / "tfrecord", "--html", tmp_path / "page.html").out.count("Speaker 1") >= 6


def test_a_first_token_has_no_label():
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_TOKENIZER)
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }}<|im_end|>{% endfor %}"
    talks = datasets.Dataset.from_dict(
        {"messages": [[{"role": role, "content": "Hi"} for role in ("assistant", "user", "assistant")]] * 2}
    )
    alone, [packed] = (turnloom.prepare(talks, turnloom.Chat(tokenizer=tokenizer, packing=on)) for on in (False, True))
    assert alone[0]["labels"][0] != -100
    assert [label for label, at in zip(packed["labels"], packed["position_ids"], strict=True) if not at] == [-100] * 4


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_the_loss_of_packed_rows_is_that_of_their_conversations_alone(attention):
    config = transformers.LlamaConfig(vocab_size=49152, initializer_range=0.5, attn_implementation=attention, **SIZES)
    torch.manual_seed(0)
    model, talks = transformers.LlamaForCausalLM(config).eval(), numbered_talks(range(7))

    def loss(packing, **options):
        (batch,) = turnloom.stream(talks, turnloom.Chat(packing=packing, **SETTINGS), batch_size=7)
        assert len(batch["labels"]) == (2 if packing else 7)
        with torch.no_grad():
            return model(**batch, **options).loss.item()

    assert loss(True) == pytest.approx(loss(False), rel=1e-5)
    assert loss(True, use_cache=False) == pytest.approx(loss(False), rel=1e-5)


@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("pads", [False, True])
def test_stored_rows_fail_under_a_stock_trainer(pads, batch_size, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_TOKENIZER)
    rows = turnloom.prepare(numbered_talks(range(7)), turnloom.Chat(packing=True, **SETTINGS))
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=49152, **SIZES))
    collator = transformers.DataCollatorForSeq2Seq(tokenizer) if pads else None
    settings = arguments(tmp_path, max_steps=1, per_device_train_batch_size=batch_size)
    with pytest.raises((RuntimeError, ValueError), match=r"(?i)mask|size|tensor|length"):
        transformers.Trainer(model, settings, collator, rows).train()


@pytest.mark.parametrize(
    ("kind", "leaks"),
    [("qwen3_5_text", True), ("lfm2", True), ("bloom", True), ("llama", False), ("gpt2", False), ("qwen3_moe", False)],
)
def test_a_model_is_asked_whether_it_keeps_conversations_apart(kind, leaks, tmp_path):
    torch.manual_seed(0)
    recipe = turnloom.Chat(tokenizer=tokenizer_for(source_of("qwen3")), packing=True, max_length=256)
    batches = turnloom.stream(numbered_talks(range(4)), recipe, batch_size=1)
    trainer = turnloom.Trainer(tiny_decoder(kind), arguments(tmp_path, max_steps=1), train_dataset=batches)
    for run in (lambda: trainer.evaluate(batches), trainer.train):
        with pytest.raises(turnloom.SettingsError, match="see each other") if leaks else contextlib.nullcontext():
            run()
    assert trainer.state.global_step == (not leaks)


@pytest.mark.parametrize(("method", "words"), [("get_cp_size", "Context parallelism"), ("get_sp_size", "DeepSpeed")])
def test_parallelism_along_a_row_is_refused(method, words, tmp_path, monkeypatch):
    batches = turnloom.stream(numbered_talks(range(4)), turnloom.Chat(packing=True, **SETTINGS), batch_size=1)
    trainer = turnloom.Trainer(tiny_decoder("llama"), arguments(tmp_path), train_dataset=batches)
    monkeypatch.setattr(transformers.Trainer, method, lambda self: 2)
    monkeypatch.setattr(transformers.TrainingArguments, "world_size", 2)
    with pytest.raises(turnloom.SettingsError, match=words):
        trainer.get_train_dataloader()


def test_rows_of_2048_are_98_percent_real(shared):
    (talks,) = turnloom.load_dataset("molweni", data_dir=shared / "data/molweni").values()
    packed = turnloom.prepare(talks, turnloom.Chat(tokenizer=CHAT_TOKENIZER, packing=True))
    assert sum(map(sum, packed["seq_lengths"])) / (2048 * len(packed)) >= 0.98


def test_the_command_packs_and_messages_are_refused(cli):
    assert cli("show", "chat", "--sample", "--packing", "--tokenizer", CHAT_TOKENIZER).out.count("About the user") > 3
    with pytest.raises(turnloom.SettingsError, match="--style messages has none"):
        turnloom.prepare(sample("focus"), turnloom.Chat(packing=True, style="messages"))
