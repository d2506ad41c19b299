import json

import datasets
import numpy as np
import pytest
import torch
import transformers
import trl

import turnloom
from chat_templates import source_of, tokenizer_for
from support import numbered_talks
from trainers import Masked, arguments, masked_stream


def trained(output, stream, resume=None, **settings):
    model = Masked()
    turnloom.Trainer(model, arguments(output, **settings), train_dataset=stream).train(resume)
    return model


@pytest.mark.parametrize("kind", ["cached", "raw", "grouped mixture"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(kind, toy, tmp_path):
    # 10 batches an epoch, so steps of 3, 3, 3 and 1.
    settings = {"max_steps": 10, "gradient_accumulation_steps": 3, "save_steps": 1}
    whole = trained(tmp_path / "whole", masked_stream(toy, kind), **settings)
    assert len(whole.seen) == 26
    first, second = (dict(row for batch in whole.seen[at : at + 10] for row in batch) for at in (0, 10))
    assert sum(first[number] != second[number] for number in first.keys() & second.keys()) > 20
    for step, batches in [(2, 6), (4, 10), (7, 19)]:
        checkpoint = str(tmp_path / f"whole/checkpoint-{step}")
        resumed = trained(tmp_path / "resumed", masked_stream(toy, kind), checkpoint, **settings)
        assert resumed.seen == whole.seen[batches:]
        assert all(map(torch.equal, resumed.parameters(), whole.parameters()))


def test_resuming_makes_no_skipped_batch_and_refuses_what_would_miscount(toy, tmp_path, monkeypatch):
    trained(tmp_path, masked_stream(toy), max_steps=7, save_steps=7)
    sizes, assemble = [], turnloom.MpcBert.assemble
    monkeypatch.setattr(turnloom.MpcBert, "assemble", lambda *given: sizes.append(len(given[1])) or assemble(*given))
    trained(tmp_path, masked_stream(toy), True, num_train_epochs=1, save_strategy="no")
    assert sizes == [39 - 7 * 4]
    with pytest.raises(turnloom.StateError, match=r"steps of 4 rows, .* is now 8"):
        trained(tmp_path, masked_stream(toy), True, gradient_accumulation_steps=2)
    (tmp_path / "checkpoint-7/turnloom_stream.json").unlink()
    with pytest.raises(turnloom.StateError, match="ignore_data_skip"):
        trained(tmp_path, masked_stream(toy), True)
    assert len(trained(tmp_path, masked_stream(toy), True, max_steps=9, ignore_data_skip=True).seen) == 2


def test_an_epoch_that_starts_again_is_trained_whole_at_its_learning_rates(toy, tmp_path):
    settings = {"num_train_epochs": 2, "save_steps": 1, "logging_steps": 1, "learning_rate": 0.1}
    whole = trained(tmp_path, masked_stream(toy), **settings)

    def rates(checkpoint):
        history = json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
        return {entry["step"]: entry["learning_rate"] for entry in history if "learning_rate" in entry}

    for step in (10, 14):  # the first epoch's end, and the middle of the second
        path = tmp_path / f"checkpoint-{step}/turnloom_stream.json"
        saved = json.loads(path.read_text())
        saved["stream"] |= {"release": "another", "rows": 40}
        path.write_text(json.dumps(saved))
        assert trained(tmp_path / str(step), masked_stream(toy), str(path.parent), **settings).seen == whole.seen[10:]
        assert rates(tmp_path / f"{step}/checkpoint-20") == rates(tmp_path / "checkpoint-20")


@pytest.mark.parametrize("kind", ["cached", "raw", "finished"])
def test_predictions_are_in_the_rows_order(kind, toy, tmp_path):
    batches = masked_stream(toy, kind, padding="longest", group_by_length=True, drop_last=True)
    if kind == "finished":
        recipe = turnloom.MpcBert(tokenizer=toy, objectives=["mlm", "rur"], dupe_factor=1, shuffle=False)
        turnloom.build(numbered_talks(range(39)), recipe, tmp_path / "out")
        batches = turnloom.stream(tmp_path / "out", batch_size=4, lanes=2)
    trainer = turnloom.Trainer(Masked(), arguments(tmp_path, label_names=["masked_lm_ids"]))
    assert trainer.predict(batches).predictions.tolist() == list(range(39))


def test_a_stock_model_is_evaluated_as_on_prepared_rows_and_training_is_not_disturbed(toy, tmp_path, caplog):
    talks = numbered_talks(range(11))
    recipe = turnloom.CrossEncoder(tokenizer=toy, style="transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=40, initializer_range=1.0, **sizes)
    )
    batches = turnloom.stream(talks, recipe, batch_size=5, padding="longest", group_by_length=True)
    settings = arguments(tmp_path, eval_strategy="steps", eval_steps=2, num_train_epochs=1, dataloader_num_workers=1)
    trainer = turnloom.Trainer(model, settings, None, batches, {"same": batches})
    assert "dataloader_num_workers has no effect" in caplog.text
    assert "per_device" not in caplog.text
    trainer.train()
    assert batches.state_dict()["row"] == 22
    assert sum("eval_same_loss" in entry for entry in trainer.state.log_history) == 3

    stock = transformers.Trainer(model, arguments(tmp_path)).predict(turnloom.prepare({"test": talks}, recipe)["test"])
    np.testing.assert_allclose(trainer.predict(batches).predictions, stock.predictions, atol=1e-4)
    assert trainer.evaluate(batches)["eval_loss"] == pytest.approx(stock.metrics["test_loss"], rel=1e-4)
    assert trainer.evaluate(turnloom.prepare(talks, recipe).select(range(2)))["eval_loss"] > 0


def test_the_stock_trainer_and_a_stream_of_other_ranks_are_refused(toy, tmp_path):
    with pytest.raises(turnloom.SettingsError, match=r"Use turnloom\.Trainer"):
        transformers.Trainer(Masked(), arguments(tmp_path), train_dataset=masked_stream(toy)).train()
    with pytest.raises(turnloom.SettingsError, match="shared by 2 ranks, and this run has 1"):
        trained(tmp_path, masked_stream(toy, rank=0, world_size=2))


def test_trl_trains_on_packed_rows_from_a_stream_and_from_prepare(tmp_path, caplog, monkeypatch):
    class Tuner(turnloom.StreamMixin, trl.SFTTrainer):
        pass

    def model():
        torch.manual_seed(0)
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        config = transformers.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes)
        return transformers.LlamaForCausalLM(config)

    def losses(rows, **settings):
        config = arguments(tmp_path, trl.SFTConfig, max_steps=3, learning_rate=0.05, logging_steps=1, **settings)
        trainer = Tuner(model(), config, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
        return [entry["loss"] for entry in trainer.state.log_history[:3]], trainer

    # With a real vocabulary, the logits would take most of the time.
    tokenizer, talks = tokenizer_for(source_of("qwen3")), numbered_talks(range(5))
    alone, packed = (turnloom.Chat(tokenizer=tokenizer, max_length=192, packing=packing) for packing in (False, True))
    assert 1 < len(turnloom.prepare(talks, packed)) < len(turnloom.prepare(talks, alone)) == 5
    expected, _ = losses(turnloom.stream(talks, alone, batch_size=5), save_strategy="no")
    assert expected[2] < expected[0]
    assert losses(turnloom.prepare(talks, packed), save_strategy="no")[0] == pytest.approx(expected, rel=1e-3)
    batches = turnloom.stream(turnloom.mix({"a": talks}), packed, batch_size=5)
    found, trainer = losses(batches, save_steps=3)
    assert found == pytest.approx(expected, rel=1e-3)
    assert trainer.evaluate(batches)["eval_loss"] < found[0]
    assert json.loads((tmp_path / "checkpoint-3/turnloom_stream.json").read_text())["stream"]["epoch"] == 2
    assert "no effect" not in caplog.text

    trainer.model.config._attn_implementation_internal = "flash_attention_2"
    with pytest.raises(turnloom.SettingsError, match="batches of one row"):
        trainer.train()
    trainer.train_dataset = turnloom.stream(talks, packed, batch_size=1, rank=0, world_size=2)
    monkeypatch.setattr(trl.SFTConfig, "world_size", 2)
    with pytest.raises(turnloom.SettingsError, match="drop_last=True"):
        trainer.get_train_dataloader()
    trainer.train_dataset = turnloom.stream(talks, packed, batch_size=1, rank=0, world_size=2, drop_last=True)
    assert len(next(iter(trainer.get_train_dataloader()))["input_ids"]) == 1
    trainer.model.config.use_cache = True
    with pytest.raises(turnloom.SettingsError, match="use_cache"):
        trainer.train()


def test_the_manuals_settings_for_trl_lose_no_label(tmp_path):
    tokenizer = tokenizer_for(source_of("smollm2"))
    messages = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "1 " * 800}]
    rows = turnloom.prepare(datasets.Dataset.from_list([{"messages": messages}]), turnloom.Chat(tokenizer=tokenizer))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    trainer = trl.SFTTrainer(
        model, arguments(tmp_path, trl.SFTConfig, max_length=None), train_dataset=rows, processing_class=tokenizer
    )
    [batch] = trainer.get_train_dataloader()
    assert (batch["labels"] >= 0).sum() == 1601
