import itertools
import json
import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import turnloom
from support import sample
from turnloom import metrics


def of_one_order(labels):
    ranks = [rank for rank, label in enumerate(labels, 1) if label]
    found = {"MAP": np.mean([n / rank for n, rank in enumerate(ranks, 1)]), "MRR": 1 / ranks[0], "P@1": labels[0]}
    found["pairs in order"] = sum(a > b for a, b in itertools.combinations(labels, 2))
    for k in (1, 2, 5):
        found |= {f"R@{k}": sum(labels[:k]) / len(ranks), f"hit@{k}": max(labels[:k])}
    return found


def over_all_orders(group):
    orders = [
        order for order in itertools.permutations(group) if all(a[0] >= b[0] for a, b in itertools.pairwise(order))
    ]
    each = [of_one_order([label for _, label in order]) for order in orders]
    return {name: np.mean([found[name] for found in each]) for name in each[0]}


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=6), min_size=1, max_size=3)
)
def test_ties_give_the_mean_over_all_orders(groups):
    rows = sorted((score, label, f"g{number}") for number, group in enumerate(groups) for score, label in group)
    found = metrics.ranking(*zip(*rows, strict=True))
    scored = [group for group in groups if any(label for _, label in group)]
    assert (found.pop("scored"), found.pop("left_out")) == (len(scored), len(groups) - len(scored))
    assert found.pop("candidates") == pytest.approx(np.mean(list(map(len, scored)) or math.nan), nan_ok=True)
    assert not scored or [k for k in (1, 2, 5) if f"R@{k}" in found] == [
        k for k in (1, 2, 5) if k < max(map(len, scored))
    ]
    each = list(map(over_all_orders, scored))
    pairs = sum(a != b for group in scored for (_, a), (_, b) in itertools.combinations(group, 2))
    expected = {name: np.mean([own[name] for own in each]) if each else math.nan for name in found if name != "R2@1"}
    expected["R2@1"] = sum(own["pairs in order"] for own in each) / pairs if pairs else math.nan
    assert found == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_the_papers_own_values(shared):
    for case in json.loads((shared / "expected/metrics/ranking.json").read_text()).values():
        found = metrics.ranking(case["scores"], case["labels"], case["groups"])
        assert {name: found[name] for name in case["expected"]} == pytest.approx(case["expected"], abs=1e-9, rel=0)


def test_a_constant_scorer_gets_chance_though_the_truth_comes_first():
    found = metrics.ranking(np.ones(30), ([1] + [0] * 9) * 3, np.arange(30) // 10)
    assert (found["R@1"], found["R@5"], found["R2@1"]) == pytest.approx((0.1, 0.5, 0.5))


@pytest.mark.parametrize("scores", [[[0.1], [0.9]], [[5, 6], [-4, -2]], torch.tensor([0.0, 1.0], requires_grad=True)])
def test_scores_as_models_give_them(scores):
    assert metrics.ranking(scores, [0.0, 1.0], [7, 7])["P@1"] == 1


def test_addressee_pools_turns_and_ignores_later_ones():
    labels = np.zeros((3, 3, 3), int)
    labels[0, 1, 0] = labels[0, 2, 0] = labels[1, 2, :2] = 1
    scores = np.tile([0, 0, 9], (3, 3, 1))
    expected = {"P@1": (1 + 0.5 + 1) / 3, "Acc": (0.5 + 1) / 2, "scored": 2, "left_out": 1}
    assert metrics.addressee(scores, labels.reshape(3, 9)) == pytest.approx(expected)


def test_scores_that_are_ignored_may_be_nan():
    scores = torch.zeros(1, 3, 3).masked_fill(torch.ones(3, 3).triu().bool(), -math.inf).softmax(-1)
    assert metrics.addressee(scores, [[0, 0, 0, 1, 0, 0, 0, 1, 0]])["P@1"] == 0.75
    assert metrics.speaker([[1, 0, math.nan]], [[1, 0, 0]], [2])["P@1"] == 1
    assert metrics.focus([[2, math.nan]], [[1, -1]]) == {"persona_accuracy": 1}


def test_large_group_ids_in_a_tensor_stay_apart():
    assert metrics.ranking([1, 0, 0, 1], [1, 0, 1, 0], 2**60 + torch.tensor([0, 0, 1, 1]))["scored"] == 2


def test_one_answer_for_each_conversation():
    arrays = [[1, 2, 9, 9], [3, 3, 0, 9]], [[1, 0, 0, 0], [0, 1, 1, 0]], [[2], [3]]
    assert metrics.speaker(*arrays) == {"P@1": 0.25, "scored": 2, "left_out": 0}
    assert metrics.addressee(*arrays) == {"P@1": 0.25, "Acc": 0.25, "scored": 2, "left_out": 0}


def test_focus(caplog):
    persona, knowledge = ([[2, -1, 3], [1, 1, 1]], [[1, 0, 0], [-1, -1, -1]]), ([[0, 5, 5], [9, 0, 0]], [1, -1])
    expected = {"persona_accuracy": pytest.approx(2 / 3), "knowledge_accuracy": 0.5}
    assert metrics.focus(*persona, *knowledge) == expected
    assert metrics.focus(transformers.EvalPrediction(*zip(persona, knowledge, strict=True))) == expected
    assert metrics.focus([[0.9, 0.2]], [[1, 0]], threshold=0.5) == {"persona_accuracy": 1}
    assert not caplog.text
    metrics.focus([[0.9, 0.2]], [[1, 0]])
    assert "threshold=0.5" in caplog.text


@pytest.mark.parametrize(
    ("metric", "arguments", "words"),
    [
        (metrics.ranking, ([math.nan, 1], [1, 0], [0, 0]), "NaN"),
        (metrics.speaker, ([[1, math.nan, 0]], [[1, 0, 0]], [2]), "NaN"),
        (metrics.focus, ([[math.nan]], [[1]]), "NaN"),
        (metrics.ranking, ([1, 0], [0.3, 0.6], [0, 0]), "Pass the scores first"),
        (metrics.ranking, ([1, 2, 3], [1, 0], [0, 0]), "one for each"),
        (metrics.ranking, ([1, 2], [1, 0], [0]), "each candidate's group"),
        (metrics.ranking, (transformers.EvalPrediction(np.ones(2), np.ones(2)),), "ctx_id or group, to label_names"),
        (metrics.addressee, (np.ones((1, 7)), np.ones((1, 7))), "pass rsp_position"),
        (metrics.addressee, (np.ones((1, 4)), [[1, 0, 0, 0]]), "not earlier"),
        (metrics.speaker, (np.ones((1, 4)), [[1, 0, 0, 0]]), "rsp_position"),
        (metrics.focus, ([[1]], [[1]], [[1, 2]], [2]), "index of one candidate"),
    ],
)
def test_arrays_that_would_be_misread_are_refused(metric, arguments, words):
    with pytest.raises(turnloom.InputError, match=words):
        metric(*arguments)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_stock_model_is_ranked_among_ten_whatever_the_split_is_called(streaming, toy, tmp_path):
    recipe = turnloom.CrossEncoder(tokenizer=toy, style="transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=40, **sizes))
    arguments = transformers.TrainingArguments(tmp_path, label_names=["labels", "ctx_id"], report_to="none")
    trainer = turnloom.Trainer(model, arguments, compute_metrics=metrics.ranking)
    talks = sample("ubuntu-irc").train_test_split(12, seed=0)["test"]
    batches = turnloom.stream(talks.to_iterable_dataset() if streaming else talks, recipe, batch_size=16)
    found = trainer.evaluate(batches)
    assert (found["eval_scored"], found["eval_candidates"], len(trainer.predict(batches).predictions)) == (12, 10, 120)
    assert model.config.problem_type == "single_label_classification"
    assert sum(len(batch["labels"]) for batch in batches) == 24


def test_links_and_conversations():
    true = [-1, 0, None, 2, [0, 1], 5, 5]
    found = turnloom.metrics.links(np.array([-1, 0, 1, 2, 1, -1, 5]), true)
    assert found == pytest.approx(
        {
            "accuracy": 6 / 7,
            "link_precision": 6 / 7,
            "link_recall": 6 / 8,
            "link_f1": 0.8,
            "reply_precision": 0.8,
            "reply_recall": 0.8,
            "reply_f1": 0.8,
            "conversation_precision": 1 / 2,
            "conversation_recall": 1 / 3,
            "conversation_f1": 0.4,
            "scored": 7,
        }
    )
    # Two scored messages are of one conversation through one that is not.
    assert turnloom.metrics.links([-1, 0, 0], [-1, 0, 1], scored=[0, 1, 1])["conversation_f1"] == 1


@pytest.mark.parametrize("predicted", [[-1], [1, 0], [-1, "0"], [-1, 0.5]])
def test_links_that_cannot_be_scored(predicted):
    with pytest.raises(turnloom.InputError, match="Give"):
        turnloom.metrics.links(predicted, [-1, 0])
