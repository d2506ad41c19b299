import json
import random

import numpy as np
import pytest
import torch

import turnloom
from support import assert_same_arrays, read_output, sample, write_json_lines
from trainers import arguments
from turnloom import FocusBart, FocusGpt2

RECIPES = {"gpt2": FocusGpt2, "bart": FocusBart}
OPTIONS = {"": {}, "-history3": {"max_history": 3}, "-generation": {"generation": True}}
# The toy vocabulary has 36 tokens. With these it can stand for either model's.
BOS, EOS, MACHINE, HUMAN, PERSONA, KNOWLEDGE = range(36, 42)
A, B, C, D, E, F, G = range(10, 17)


@pytest.fixture(scope="module")
def tokenizer(toy):
    from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer

    backend = load_tokenizer(toy, True).backend
    backend.add_special_tokens(["<s>", "</s>"])
    return backend


def dialogue(turns=("b", "c d"), persona=("a",), knowledge=("e",) * 5, **changes):
    entry = {"persona_candidate": ["a"] * 5, "persona_grounding": [True] * 5, "knowledge_candidates": ["f", "g"] * 5}
    entry |= {"knowledge_answer_index": 1} | changes
    rounds = [{f"dialogue{n}": turns[: 2 * n]} | entry for n in range(1, (len(turns) + 1) // 2 + 1)]
    return {"dialogID": "D", "persona": persona, "landmark_link": "", "knowledge": knowledge, "utterance": rounds}


@pytest.fixture
def run(tokenizer, tmp_path):
    def run(recipe, record, **options):
        """The last round's row, and the split's entry in the manifest."""
        rows = turnloom.load_dataset(
            "focus", data_files=write_json_lines(tmp_path / "in.json", [record]), split="train"
        )
        recipe = recipe(tokenizer=tokenizer, **options)
        manifest = turnloom.build(rows, recipe, tmp_path / "out", "arrow", overwrite=True)
        return turnloom.prepare(rows, recipe)[-1], manifest["splits"]["train"]

    return run


def in_tensors(rows, recipe, folder, names):
    turnloom.build(rows, recipe, folder, "torch")
    tensors = torch.load(folder / "data/train-00000-of-00001.pt", weights_only=True)
    assert list(tensors) == [*names, "dialogue_index", "round"]
    return {name: tensors[name] for name in names}


@pytest.mark.parametrize("variant", OPTIONS)
@pytest.mark.parametrize("model", RECIPES)
def test_the_expected_arrays_are_reproduced(model, variant, shared, tmp_path):
    rows = turnloom.load_dataset("focus", data_files=shared / "expected/focus/train_focus.json", split="train")
    expected = np.load(shared / f"expected/focus/{model}{variant}.npz")
    assert_same_arrays(
        in_tensors(rows, RECIPES[model](original=True, **OPTIONS[variant]), tmp_path, expected), expected
    )


def random_dialogue(rng):
    def text(sizes=(1, 2, 4, 7)):
        words = rng.choices(["the", "lake", "is", "old", "Tower", "é", "?", "1871"], k=rng.choice(sizes))
        return rng.choice(["", " ", "\n"]) + rng.choice([" ", " ", "  "]).join(words) + rng.choice(["", " "])

    paragraphs = [text((1, 3, 6, 130)) for _ in range(rng.randint(4, 9))]
    paragraphs += [" ".join(reversed(paragraphs[0].split())), paragraphs[1], "zebra", "yak"]  # ties and near ties
    rng.shuffle(paragraphs)
    return dialogue(
        [text() for _ in range(2 * rng.randint(1, 4))],
        [text() for _ in range(5)],
        paragraphs,
        persona_candidate=[text() for _ in range(6)],
        persona_grounding=[rng.random() < 0.5 for _ in range(6)],
        knowledge_candidates=[text((2, 99, 120)) for _ in range(10)],
        knowledge_answer_index=rng.randrange(10),
    )


@pytest.mark.parametrize(("seed", "history", "generation"), [(0, 2, False), (1, 4, True)])
@pytest.mark.parametrize("model", RECIPES)
def test_random_dialogues_give_the_originals_arrays(model, seed, history, generation, original, tmp_path):
    rng, path = random.Random(f"{model}{seed}"), tmp_path / "in.json"
    path.write_text(json.dumps({"data": [random_dialogue(rng) for _ in range(25)]}))
    original.run("focus", path, tmp_path / "theirs.npz", model=model, max_history=history, generation=generation)
    expected, rows = np.load(tmp_path / "theirs.npz"), turnloom.load_dataset("focus", data_files=path, split="train")
    recipe = RECIPES[model](max_history=history, generation=generation, original=True)
    assert_same_arrays(in_tensors(rows, recipe, tmp_path / "out", expected), expected)


def test_the_layout_for_gpt2(run):
    row, _ = run(FocusGpt2, dialogue())
    assert row["input_ids"] == [BOS, PERSONA, A, HUMAN, B, MACHINE, C, D, EOS]
    assert row["token_type_ids"] == [PERSONA] * 3 + [HUMAN] * 2 + [MACHINE] * 4
    assert (row["labels"], row["attention_mask"]) == ([-100] * 6 + [C, D, EOS], [1] * 9)
    assert (row["mc_token_ids"], row["input_eos"], row["dialogue_id"], row["round"]) == (5, 8, "D", 1)
    assert row["persona_candidates"][0] == [A, PERSONA, EOS]
    assert row["knowledge_candidates"][1] == [BOS, G, KNOWLEDGE, EOS]
    assert run(FocusGpt2, dialogue(), original=True)[0]["lm_labels"] == [-100] * 4 + [C, D, EOS]


def test_the_layout_for_bart(run):
    row, _ = run(FocusBart, dialogue())
    assert (row["input_ids"], row["decoder_input_ids"]) == ([BOS, PERSONA, A, HUMAN, B], [BOS, C, D, EOS])
    assert (row["labels"], row["reply"]) == ([C, D, EOS, -100], [C, D])
    row, _ = run(FocusBart, dialogue(), original=True)
    assert (row["lm_labels"], row["reply"]) == ([-100, C, D, EOS], [D])


@pytest.mark.parametrize("recipe", RECIPES.values())
class TestAwkwardDialogues:
    @pytest.mark.parametrize("paragraphs", [[], ["e"], ["e", "f", "e b"]])
    def test_few_paragraphs_are_filled_up(self, run, recipe, paragraphs):
        row, split = run(recipe, dialogue(knowledge=paragraphs))
        best = [[E, B], [E], [F]] if len(paragraphs) == 3 else [[E]] * len(paragraphs)
        assert row["tot_knowledge"] == best + [[]] * (5 - len(best))
        assert row["tot_knowledge_eos"] == [int(len(paragraphs) == 3), 0, 0, 0, 0]
        assert split["changed"] == {"paragraphs filled up": 1}

    def test_persona_candidates_become_five(self, run, recipe):
        row, split = run(recipe, dialogue(persona_candidate=["a"] * 3, persona_grounding=[1] * 3))
        assert (row["persona_grounding"], row["persona_candidates"][4][-2:]) == ([1, 1, 1, 0, 0], [PERSONA, EOS])
        assert row["persona_can_idx"] == [len(candidate) - 1 for candidate in row["persona_candidates"]]
        assert split["changed"] == {"persona candidates filled up": 1}
        row, split = run(recipe, dialogue(persona_candidate=["a " * 600] * 6, persona_grounding=[0] * 5 + [1]))
        assert (row["persona_grounding"], row["persona_can_idx"]) == ([0] * 5, [499] * 5)
        assert split["truncated"] == {"persona candidate cut": 1, "too many persona candidates": 1}

    def test_the_right_knowledge_candidate_is_never_lost(self, run, recipe):
        row, split = run(
            recipe, dialogue(knowledge_candidates=["f"] * 11 + ["g"], knowledge_answer_index=11), gold_knowledge=True
        )
        assert (row["knowledge_grounding"], row["knowledge_candidates"][1][1]) == (1, G)
        assert row["tot_knowledge"] == [[G], [], [], [], []]
        assert split["truncated"] == {"too many knowledge candidates": 1}

    def test_empty_texts_and_literal_special_tokens(self, run, recipe):
        row, _ = run(recipe, dialogue(["<human>", ""], [""], [""] * 5))
        assert (row["input_ids"].count(HUMAN), row["reply"]) == (1, [])
        assert [label for label in row["labels"] if label != -100] == [EOS]

    def test_one_token_too_many_drops_the_oldest_turn(self, run, recipe):
        record = dialogue(["a a", "b", "c", "d"])
        whole, _ = run(recipe, record, max_history=2)
        size = len(whole["input_ids"])
        assert run(recipe, record, max_history=2, max_length=size)[1]["truncated"] == {}
        row, split = run(recipe, record, max_history=2, max_length=size - 1)
        assert row["input_ids"] == whole["input_ids"][:3] + whole["input_ids"][6:]
        assert (row["input_eos"], row["labels"][-4:]) == (size - 4, whole["labels"][-4:])
        assert split["truncated"] == {"oldest history dropped": 1}

    def test_long_texts_are_cut_when_no_history_is_left(self, run, recipe):
        row, split = run(recipe, dialogue(["b " * 30 + "e", "c " * 30], ["a " * 30]), max_length=20)
        assert len(row["input_ids"]) == 20 >= len(row["labels"])
        assert {HUMAN, E, A} < set(row["input_ids"])
        assert [label for label in row["labels"] if label != -100][-2:] == [C, EOS]
        assert split["truncated"] == {"persona cut": 1, "question cut": 1, "reply cut": 1}

    def test_a_round_with_no_reply_serves_generation_only(self, run, recipe):
        record = dialogue(["a", "b", "c"], persona_grounding=None, knowledge_answer_index=None)
        assert run(recipe, record)[1]["skipped"] == {"no reply, which only --generation allows": 1}
        row, _ = run(recipe, record, generation=True)
        assert (row["round"], row["input_ids"][3:5], row["knowledge_grounding"]) == (2, [HUMAN, C], -1)


def test_a_corpus_without_knowledge_has_no_knowledge_columns(tokenizer, tmp_path):
    (tmp_path / "train.txt").write_text("1 your persona: a\n2 b\tc\n")
    rows = turnloom.prepare(turnloom.load_dataset("personachat", data_dir=tmp_path), FocusGpt2(tokenizer=tokenizer))[
        "train"
    ]
    assert not [name for name in rows.column_names if "knowledge" in name]
    assert rows[0]["input_ids"] == [BOS, PERSONA, A, HUMAN, B, MACHINE, C, EOS]


@pytest.mark.parametrize("model", RECIPES)
def test_a_stock_model_has_its_loss_on_the_reply_alone(model, tmp_path):
    import transformers

    talks = sample("focus")
    turnloom.build(talks, RECIPES[model](), tmp_path)
    batch = {name: torch.from_numpy(values).long() for name, values in read_output(tmp_path).items()}
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    assert saved.convert_tokens_to_ids("<machine>") == {"gpt2": 50257, "bart": 50265}[model]
    inputs = {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"]}
    if model == "gpt2":
        network = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, initializer_range=1.0)
        )
        inputs["token_type_ids"], firsts = batch["token_type_ids"], batch["mc_token_ids"]
    else:
        sizes = {f"{side}_{name}": 1 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
        network = transformers.BartForConditionalGeneration(transformers.BartConfig(d_model=8, init_std=1.0, **sizes))
        inputs["decoder_input_ids"], firsts = batch["decoder_input_ids"], batch["round"] * 0
    network.resize_token_embeddings(len(saved), mean_resizing=False)
    with torch.no_grad():
        found = network.eval()(**inputs, labels=batch["labels"])
    texts = [history[-1] for row in talks for history in row["histories"]]
    replies = [[*ids, saved.eos_token_id] for ids in saved(texts, add_special_tokens=False)["input_ids"]]
    scores = [
        logits[first : first + len(reply)] for logits, first, reply in zip(found.logits, firsts, replies, strict=True)
    ]
    expected = torch.nn.functional.cross_entropy(torch.cat(scores), torch.cat(list(map(torch.tensor, replies))))
    torch.testing.assert_close(found.loss, expected)
    trainer = turnloom.Trainer(network, arguments(tmp_path / "run"))
    scored = trainer.evaluate(turnloom.stream(talks, RECIPES[model](), batch_size=len(replies)))
    assert scored["eval_loss"] == pytest.approx(expected.item(), rel=1e-4)


def test_recipes_with_equal_settings_share_no_cache(run):
    assert ("decoder_input_ids" in run(FocusGpt2, dialogue())[0], "dialog_tti" in run(FocusBart, dialogue())[0]) == (
        False,
        False,
    )
