import contextlib
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from chat_templates import said, source_of, tokenizer_for
from support import rows_of
from trainers import arguments, tiny_decoder
from turnloom._core.packed import ancestor_mask
from turnloom._core.ragged import Ragged
from turnloom.processing.chat.trees import trees_of


@pytest.fixture(scope="module")
def qwen():
    return tokenizer_for(source_of("qwen3"))


def reasoning(rows=3, replies=3):
    def turns(row, at):
        return [said("user", f"question {row} {at}"), said("assistant", f"answer {at}", reasoning_content=f"hm {at}")]

    records = ({"messages": [own for at in range(replies) for own in turns(row, at)]} for row in range(rows))
    return turnloom.from_dataset(rows_of(*records))


def predictions(rows):
    """Each label with all the tokens that it is predicted from."""
    found = Counter()
    for row in rows:
        path = []
        for at, token in enumerate(row["input_ids"]):
            depth = row["position_ids"][at] if "position_ids" in row else at
            if row["labels"][at] != -100 and at:
                assert depth == len(path)
                found[(*path, row["labels"][at])] += 1
            path[depth:] = [token]
    return found


def loss_and_gradients(model, batches):
    model.zero_grad()
    loss = sum(model(**batch, num_items_in_batch=1).loss for batch in batches)
    loss.backward()
    return loss, [weights.grad.clone() for weights in model.parameters()]


SAMPLES = st.lists(st.tuples(st.integers(0, 2), st.sampled_from([False, False, True])), min_size=2, max_size=8)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_the_loss_and_gradients_of_trees_are_those_of_their_samples(attention):
    torch.manual_seed(0)
    model = tiny_decoder("llama", attn_implementation=attention, initializer_range=0.3).eval()

    @settings(max_examples=40)
    @given(st.lists(SAMPLES, min_size=1, max_size=7), st.integers(0, 4), st.integers(12, 40))
    def holds(samples, stem, room):
        samples = [[(1, False)] * stem + own for own in samples]
        ids = [[token for token, _ in own] for own in samples]
        labels = [[token if is_learned else -100 for token, is_learned in own] for own in samples]
        columns = {name: Ragged.from_lists(own).to_arrow() for name, own in [("input_ids", ids), ("labels", labels)]}
        table, counts = pa.table(columns | {"source_row": np.arange(len(ids))}), Counter()
        trees = pa.concat_tables(trees_of(table, room, counts)).drop_columns("source_row").to_pylist()
        assert max(len(tree["input_ids"]) for tree in trees) <= room
        assert sum(len(tree["input_ids"]) for tree in trees) + sum(counts.values()) == sum(map(len, ids))
        assert predictions(trees) == predictions(table.to_pylist())

        apart, together = (
            [{name: torch.tensor([own]) for name, own in row.items()} for row in rows]
            for rows in (pa.table(columns).to_pylist(), trees)
        )
        together = [batch | {"attention_mask": ancestor_mask(batch["position_ids"])} for batch in together]
        torch.testing.assert_close(
            loss_and_gradients(model, together), loss_and_gradients(model, apart), atol=1e-4, rtol=1e-4
        )

    holds()


def test_every_destination_has_each_label_once_after_the_same_tokens(qwen, cli, tmp_path):
    talks, recipe = reasoning(9), turnloom.Chat(tokenizer=qwen, packing="tree", max_length=400)
    plain, trees = turnloom.prepare(talks, turnloom.Chat(tokenizer=qwen)), turnloom.prepare(talks, recipe)
    sizes = [sum(map(len, rows["input_ids"])) for rows in (plain, trees)]
    assert (len(plain), len(trees) < 9, sizes[0] > 1.5 * sizes[1]) == (27, True, True)
    assert (
        predictions(trees) == predictions(turnloom.prepare(talks.to_iterable_dataset(2), recipe)) == predictions(plain)
    )
    assert predictions(talks.map(recipe, batched=True, batch_size=4, remove_columns=talks.column_names)) == predictions(
        plain
    )

    model = tiny_decoder("llama", initializer_range=0.3).eval()
    expected = loss_and_gradients(model, turnloom.stream(talks, turnloom.Chat(tokenizer=qwen), batch_size=27))
    loaders = [
        turnloom.stream(talks, recipe, batch_size=3),
        torch.utils.data.DataLoader(trees, 3, collate_fn=recipe.collator()),
    ]
    for format in ("parquet", "tfrecord"):
        counts = turnloom.build(talks, recipe, tmp_path / format, format)["splits"]["train"]["counts"]
        assert (counts["tokens"], counts["tokens shared"]) == (sizes[0], sizes[0] - sizes[1])
        loaders.append(turnloom.stream(tmp_path / format, batch_size=3))
        assert loaders[-1].has_trees
    for batches in loaders:
        torch.testing.assert_close(loss_and_gradients(model, batches), expected, atol=1e-2, rtol=1e-3)
    assert "a branch after" in " ".join(cli("show", tmp_path / "tfrecord").out.split())


def test_the_flag_takes_a_word_or_none(qwen, cli, tmp_path):
    qwen.save_pretrained(tmp_path / "tokenizer")
    for at, (flags, value) in enumerate(
        [(["--packing", "tree"], '"tree"'), (["--packing"], "true"), (["--no-packing"], "false")]
    ):
        done = cli("build", "chat", *flags, "--sample", "--tokenizer", tmp_path / "tokenizer", "-o", tmp_path / str(at))
        assert done.status == 0, done.err
        assert f'"packing": {value}' in (tmp_path / str(at) / "manifest.json").read_text()
    assert "one of False, True, tree" in cli("show", "chat", "--sample", "--packing", "trie").err


@pytest.mark.parametrize("is_trl", [False, True])
def test_a_trainer_has_the_loss_of_the_separate_samples(is_trl, qwen, tmp_path):
    import trl

    class Tuner(turnloom.StreamMixin, trl.SFTTrainer):
        pass

    found, plain = [], turnloom.stream(reasoning(), turnloom.Chat(tokenizer=qwen), batch_size=9)
    for batches in (plain, turnloom.stream(reasoning(), turnloom.Chat(tokenizer=qwen, packing="tree"), batch_size=9)):
        torch.manual_seed(0)
        settings = arguments(
            tmp_path, trl.SFTConfig if is_trl else transformers.TrainingArguments, max_steps=1, optim="sgd"
        )
        trainer = (Tuner if is_trl else turnloom.Trainer)(
            tiny_decoder("llama", initializer_range=0.3), settings, train_dataset=batches, processing_class=qwen
        )
        found.append([trainer.train().training_loss, *(trainer.evaluate(own)["eval_loss"] for own in (batches, plain))])
    assert found[1] == pytest.approx(found[0], rel=1e-4)


def test_stored_trees_fail_under_trls_own_collator(qwen, tmp_path):
    import trl

    rows = turnloom.prepare(reasoning(), turnloom.Chat(tokenizer=qwen, packing="tree"))
    settings = arguments(tmp_path, trl.SFTConfig, max_steps=1, max_length=None)
    with pytest.raises(RuntimeError, match="negative"):
        trl.SFTTrainer(tiny_decoder("llama"), settings, train_dataset=rows, processing_class=qwen).train()


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("qwen3_5_text", {}, "tree"),
        ("lfm2", {}, "tree"),
        ("bloom", {}, "tree"),
        ("mistral", {"sliding_window": 40}, "max_length=40"),
        ("llama", {"attn_implementation": "flex_attention"}, "flex_attention cannot"),
        ("mistral", {"sliding_window": 4000}, None),
        ("gpt2", {}, None),
        ("qwen3_moe", {}, None),
        ("llama", {"dtype": "bfloat16"}, None),
    ],
)
def test_a_model_that_cannot_take_the_mask_is_refused(kind, options, words, qwen, tmp_path):
    torch.manual_seed(0)
    batches = turnloom.stream(reasoning(1), turnloom.Chat(tokenizer=qwen, packing="tree"), batch_size=1)
    trainer = turnloom.Trainer(tiny_decoder(kind, **options), arguments(tmp_path, max_steps=1), train_dataset=batches)
    with pytest.raises(turnloom.SettingsError, match=words) if words else contextlib.nullcontext():
        trainer.train()
    assert trainer.state.global_step == (not words)


def test_a_model_that_does_not_name_position_ids_still_gets_the_mask(qwen, tmp_path):
    class Wrapped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.inner = tiny_decoder("llama", initializer_range=0.3)

        def forward(self, input_ids, labels=None, **others):
            return self.inner(input_ids=input_ids, labels=labels, **others)

    def loss(**packing):
        batches = turnloom.stream(reasoning(), turnloom.Chat(tokenizer=qwen, **packing), batch_size=9)
        return (
            turnloom.Trainer(Wrapped(), arguments(tmp_path, max_steps=1), train_dataset=batches).train().training_loss
        )

    assert loss(packing="tree") == pytest.approx(loss(), rel=1e-4)
