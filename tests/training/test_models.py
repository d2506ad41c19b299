import itertools
import json

import pytest
import torch
import transformers

import turnloom
from support import CHAT_TOKENIZER, numbered_talks, rows_of, sample, talk
from trainers import arguments, tiny_decoder, tiny_encoder
from turnloom.models import (
    MpcBertForAddressee,
    MpcBertForPreTraining,
    MpcBertForResponseSelection,
    MpcBertForSpeaker,
)
from turnloom.models._graph import token_edges

OBJECTIVES = ["mlm", "nsp", "rur", "iss", "pcd", "msur", "snd"]
TASKS = [
    (MpcBertForAddressee, turnloom.Addressee, "P@1"),
    (MpcBertForSpeaker, turnloom.Speaker, "P@1"),
    (MpcBertForResponseSelection, turnloom.CrossEncoder, "MRR"),
]
SPEAKERS, PARENTS = [1, 2, 3, 2, 1, 2], [-1, 0, 0, 0, 1, 4]
TALKS = rows_of(
    *(
        talk([f"{a} {b} " * (1 + at % 3) + "cdefgh"[at] for at in range(6)], SPEAKERS, PARENTS)
        for a, b in ["ab", "ij", "kl", "mn", "op", "qr"]
    )
)


@pytest.fixture(scope="module")
def encoders(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    tokenizers = {"bert": toy, "roberta": "FacebookAI/roberta-base", "modernbert": toy}
    return {kind: tiny_encoder(kind, folder / kind, tokenizer) for kind, tokenizer in tokenizers.items()}


@pytest.fixture(params=["bert", "roberta", "modernbert"])
def encoder(request, encoders):
    return encoders[request.param]


def batch_of(recipe, rows=TALKS, **options):
    return next(iter(turnloom.stream(rows, recipe, batch_size=12, shuffle=False, **{"padding": "longest"} | options)))


def test_the_checkpoints_weights_are_kept_through_pretraining_and_into_a_task(encoder, tmp_path):
    model, stock = (
        MpcBertForPreTraining.from_encoder(encoder),
        transformers.AutoModelForMaskedLM.from_pretrained(encoder),
    )
    torch.testing.assert_close(model.encoder.state_dict(), stock.base_model.state_dict(), rtol=0, atol=0)

    batch = batch_of(turnloom.MpcBert(tokenizer=encoder))
    model.save_pretrained(tmp_path)
    assert MpcBertForPreTraining.from_pretrained(tmp_path)(**batch).losses == model(**batch).losses
    assert encoder not in (tmp_path / "config.json").read_text()
    for (kind, *_), head in zip(TASKS, ["rur", "iss", "pooler"], strict=True):
        weights = kind.from_pretrained(tmp_path).state_dict()
        new = {name for name in weights if name not in model.state_dict()}
        assert new <= {"edge_offsets", "response.weight", "response.bias"}
        assert any(name.startswith(head) for name in weights)
        assert all(torch.equal(weights[name], model.state_dict()[name]) for name in weights.keys() - new)

    model.speakers.weight.data.zero_()
    inputs = {"input_ids": batch["input_ids_mlm_nsp"], "attention_mask": batch["input_mask_mlm_nsp"]}
    inputs |= {"token_type_ids": batch["segment_ids_mlm_nsp"]} if stock.config.model_type == "bert" else {}
    used = batch["masked_lm_weights"] > 0
    logits = stock(**inputs).logits.take_along_dim(batch["masked_lm_positions"][..., None], 1)[used]
    expected = torch.nn.functional.cross_entropy(logits, batch["masked_lm_ids"][used])
    torch.testing.assert_close(model(**batch).losses["mlm"], expected, atol=1e-3, rtol=0)
    if stock.config.model_type == "bert":
        logits = transformers.AutoModelForNextSentencePrediction.from_pretrained(encoder)(**inputs).logits
        expected = torch.nn.functional.cross_entropy(logits, batch["next_sentence_labels"][:, 0])
        torch.testing.assert_close(model(**batch).losses["nsp"], expected)


def test_each_loss_falls_on_one_batch(encoders):
    torch.manual_seed(0)
    model, batch = (
        MpcBertForPreTraining.from_encoder(encoders["bert"]),
        batch_of(turnloom.MpcBert(tokenizer=encoders["bert"])),
    )
    optimizer, before = torch.optim.Adam(model.parameters(), 0.01), model(**batch).losses
    for _ in range(80):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    after = model(**batch).losses
    assert [name for name in OBJECTIVES if after[name] < 0.6 * before[name]] == OBJECTIVES


@pytest.mark.parametrize("objectives", [*([name] for name in OBJECTIVES), ["nsp", "pcd"]])
def test_a_subset_of_the_objectives(objectives, encoders):
    model = MpcBertForPreTraining.from_encoder(encoders["bert"])
    for original in (False, True):
        batch = batch_of(turnloom.MpcBert(tokenizer=encoders["bert"], objectives=objectives, original=original))
        found = model(**batch)
        assert list(found.losses) == objectives
        assert found.loss == sum(found.losses.values()) > 0


@pytest.mark.parametrize(("kind", "recipe", "_"), TASKS)
def test_a_tasks_scores_do_not_depend_on_padding_or_names(kind, recipe, _, encoder):
    model = kind.from_encoder(encoder)
    for graph in (False, True):
        model.edge_offsets.data.normal_()
        expected = model(**batch_of(recipe(tokenizer=encoder, graph=graph), padding=None))
        found = model(**batch_of(recipe(tokenizer=encoder, graph=graph, style="transformers")))
        torch.testing.assert_close((found.loss, found.scores), (expected.loss, expected.scores), atol=1e-4, rtol=1e-4)


def test_a_graph_scales_attention_by_its_edges(encoder, tmp_path):
    model, batch = MpcBertForSpeaker.from_encoder(encoder), batch_of(turnloom.Speaker(tokenizer=encoder, graph=True))
    plain = {name: own for name, own in batch.items() if name not in ("reply_mask_utr2word_flatten", "utr_lens")}
    expected = model(**plain).scores
    torch.testing.assert_close(model(**batch).scores, expected, atol=1e-5, rtol=0)
    model(**batch).loss.backward()
    assert model.edge_offsets.grad.all()
    model.edge_offsets.data[:, 1] = 5000
    assert not torch.allclose(model(**batch).scores, expected, atol=1e-3)
    torch.testing.assert_close(model(**plain).scores, expected, atol=1e-5, rtol=0)
    model.save_pretrained(tmp_path)
    assert MpcBertForSpeaker.from_pretrained(tmp_path)(**batch).loss == model(**batch).loss


def test_the_edges_between_tokens_are_those_of_their_turns(toy):
    batch = batch_of(turnloom.Speaker(tokenizer=toy, graph=True), TALKS.take(1))
    edges = token_edges(batch["reply_mask_utr2word_flatten"], batch["utr_lens"], batch["input_sents"].shape[1])
    starts = batch["cls_positions"][0]
    for one, other in itertools.product(range(6), repeat=2):
        expected = 3 if one == other else 1 if PARENTS[one] == other else 2 if PARENTS[other] == one else 0
        assert edges[0, starts[one] + 1, starts[other]].int().argmax() == expected


@pytest.mark.parametrize(("kind", "recipe", "figure"), TASKS)
def test_a_task_is_trained_scored_and_saved_with_no_settings(kind, recipe, figure, encoders, tmp_path):
    recipe = recipe(tokenizer=encoders["bert"])
    batches = turnloom.stream(TALKS, recipe, batch_size=4, padding="longest", group_by_length=True)
    trainer = turnloom.Trainer(
        kind.from_encoder(encoders["bert"]), arguments(tmp_path, max_steps=2), train_dataset=batches
    )
    trainer.train()
    trainer.save_model()
    rows = turnloom.prepare({"test": TALKS}, recipe)["test"]
    assert trainer.evaluate(batches)[f"eval_{figure}"] == pytest.approx(trainer.evaluate(rows)[f"eval_{figure}"])
    assert (
        turnloom.prepare(TALKS, type(recipe)(tokenizer=tmp_path)).to_list() == turnloom.prepare(TALKS, recipe).to_list()
    )

    stock = transformers.Trainer(trainer.model, trainer.args, recipe.collator(), train_dataset=rows)
    assert stock.train().training_loss > 0


def test_prepared_rows_pretrain_in_a_stock_trainer_and_accumulate_as_one_batch(encoders, tmp_path):
    rows = turnloom.prepare(TALKS, turnloom.MpcBert(tokenizer=encoders["bert"], objectives=["nsp"], dupe_factor=2))
    losses = []
    for size, steps in [(12, 1), (4, 3)]:
        torch.manual_seed(0)
        model = MpcBertForPreTraining.from_encoder(
            encoders["bert"], hidden_dropout_prob=0, attention_probs_dropout_prob=0
        )
        settings = arguments(tmp_path, max_steps=1, per_device_train_batch_size=size, gradient_accumulation_steps=steps)
        losses.append(transformers.Trainer(model, settings, train_dataset=rows).train().training_loss)
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


def test_rows_with_no_labels_get_the_same_scores(encoders, tmp_path):
    name = encoders["bert"]
    trainer = turnloom.Trainer(MpcBertForAddressee.from_encoder(name), arguments(tmp_path))
    known, unknown = (
        trainer.predict(turnloom.stream(rows, turnloom.Addressee(tokenizer=name), batch_size=4))
        for rows in (TALKS, TALKS.remove_columns(["addressees", "reply_to"]))
    )
    assert (known.predictions == unknown.predictions).all()
    assert ("test_P@1" in known.metrics, unknown.label_ids) == (True, None)


def test_more_tokens_and_half_precision(encoders, tmp_path):
    model = MpcBertForPreTraining.from_encoder(encoders["bert"], dtype="bfloat16")
    model.resize_token_embeddings(40, mean_resizing=False)
    model.save_pretrained(tmp_path)
    batch = batch_of(turnloom.MpcBert(tokenizer=encoders["bert"]))
    assert MpcBertForPreTraining.from_pretrained(tmp_path)(**batch).loss == model(**batch).loss


def test_what_does_not_fit_a_model_of_ours_is_named(encoders):
    bert, roberta = encoders["bert"], encoders["roberta"]
    many = rows_of(talk(["a", "b", "c"], [20, 1, 20]))
    for kind, name, batch, words in [
        (MpcBertForSpeaker, roberta, batch_of(turnloom.Speaker(tokenizer=bert)), f"tokenizer='{roberta}'"),
        (MpcBertForSpeaker, bert, batch_of(turnloom.Addressee(tokenizer=bert)), "for turnloom.models.MpcBertForAddr"),
        (MpcBertForSpeaker, bert, batch_of(turnloom.Addressee(tokenizer=bert, graph=True)), "MpcBertForAddressee"),
        (MpcBertForAddressee, bert, batch_of(turnloom.Speaker(tokenizer=bert, graph=True)), "MpcBertForSpeaker"),
        (MpcBertForPreTraining, bert, batch_of(turnloom.CrossEncoder(tokenizer=bert)), "MpcBertForResponseSelection"),
        (MpcBertForSpeaker, bert, batch_of(turnloom.Speaker(tokenizer=bert, max_speakers=20), many), "max_speakers"),
    ]:
        with pytest.raises(turnloom.SettingsError, match=words):
            kind.from_encoder(name)(**batch)
    with pytest.raises(turnloom.SettingsError, match=r"MpcBertForSpeaker\.from_encoder"):
        MpcBertForSpeaker.from_pretrained(bert)


def test_an_encoder_with_weights_missing_is_refused(toy, tmp_path):
    config = json.loads((tmp_path / tiny_encoder("bert", tmp_path, toy) / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(turnloom.SettingsError, match="lacks 16 weights"):
        MpcBertForSpeaker.from_encoder(tmp_path)


def test_a_decoder_is_refused(tmp_path):
    tiny_decoder("gpt2").save_pretrained(tmp_path)
    with pytest.raises(turnloom.SettingsError, match="is or has a decoder"):
        MpcBertForSpeaker.from_encoder(tmp_path)


def test_trainer_names_what_would_fit_a_stock_model(encoders, tmp_path):
    bert, talks = encoders["bert"], numbered_talks(range(4))
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(bert)
    t5 = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=49152, d_model=8, d_kv=4, d_ff=8, num_layers=1)
    )
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=32128, n_embd=8, n_layer=1, n_head=1))
    for model, rows, recipe, words in [
        (classifier, talks, turnloom.MpcBert(tokenizer=bert), "MpcBertForPreTraining"),
        (classifier, talks, turnloom.Addressee(tokenizer=bert, style="transformers"), "MpcBertForAddressee"),
        (classifier, TALKS, turnloom.Speaker(tokenizer=bert), "MpcBertForSpeaker"),
        (classifier, talks, turnloom.CrossEncoder(tokenizer=bert), 'style="transformers"'),
        (classifier, sample("glue/mrpc"), turnloom.Glue(tokenizer=bert), 'style="transformers"'),
        (classifier, talks, turnloom.CrossEncoder(style="transformers"), "the recipe (the model's )?tokenizer"),
        (classifier, sample("ubuntu-v1"), turnloom.Ioi(vocabulary=["a"]), "model of IoI"),
        (classifier, talks, turnloom.BiEncoder(), "SentenceTransformerTrainer"),
        (gpt2, sample("conversations"), turnloom.Preference(), "DPOTrainer"),
        (gpt2, TALKS, turnloom.Seq2Seq(), r"turnloom\.Chat|recipe\.collator"),
        (t5, talks, turnloom.Chat(tokenizer=CHAT_TOKENIZER), r"turnloom\.Seq2Seq|recipe\.collator"),
    ]:
        for data in (turnloom.stream(rows, recipe, batch_size=2), turnloom.prepare(rows, recipe)):
            with pytest.raises(turnloom.SettingsError, match=words):
                turnloom.Trainer(model, arguments(tmp_path, max_steps=1), train_dataset=data).train()


def test_a_batch_with_no_target_does_not_lower_an_objectives_loss(encoders, tmp_path):
    model, recipe = (
        MpcBertForPreTraining.from_encoder(encoders["bert"]),
        turnloom.MpcBert(tokenizer=encoders["bert"], objectives=["msur"]),
    )
    trainer = turnloom.Trainer(model, arguments(tmp_path))
    alone, both = (
        trainer.evaluate(turnloom.stream(rows_of(*rows), recipe, batch_size=1))["eval_msur_loss"]
        for rows in ([TALKS[0]], [TALKS[0], talk(["a", "b"], [1, 2])])
    )
    assert both == pytest.approx(alone)


def test_a_model_that_learnt_from_a_finished_output_is_saved_with_its_tokenizer(encoders, tmp_path):
    turnloom.build(TALKS, turnloom.Speaker(tokenizer=encoders["bert"]), tmp_path / "out")
    model, batches = MpcBertForSpeaker.from_encoder(encoders["bert"]), turnloom.stream(tmp_path / "out", batch_size=2)
    turnloom.Trainer(model, arguments(tmp_path), train_dataset=batches).save_model(tmp_path / "saved")
    assert (tmp_path / "saved/tokenizer.json").read_bytes() == (tmp_path / "out/tokenizer/tokenizer.json").read_bytes()
