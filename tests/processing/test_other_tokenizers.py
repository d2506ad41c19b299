"""Tokenizers that spell spaces, and have no segments."""

import pytest
import transformers

import turnloom
from support import rows_of, talk

ROBERTA = "FacebookAI/roberta-base"
TALKS = rows_of(
    talk(["try this", "what now", "go on", "see", "reboot it"], [1, 2, 3, 1, 2], [-1, 0, 0, 1, 2]),
    talk(["one two", "three", "four", "five", "six"], [1, 2, 3, 1, 2], [-1, 0, 0, 1, 2]),
)


@pytest.mark.parametrize("name", [ROBERTA, "FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased"])
def test_a_pair_is_what_the_tokenizer_itself_makes(name):
    row = turnloom.prepare(TALKS, turnloom.CrossEncoder(tokenizer=name, style="transformers", negatives=0))[0]
    expected = transformers.AutoTokenizer.from_pretrained(name)(
        "try this what now go on see", "reboot it", padding="max_length", max_length=230
    )
    assert {key: row[key] for key in row.keys() - {"ctx_id", "rsp_id", "speaker_ids", "labels"}} == dict(expected)


def test_a_stock_roberta_trains_on_the_rows(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.RobertaForSequenceClassification(transformers.RobertaConfig(type_vocab_size=1, **sizes))
    recipe = turnloom.CrossEncoder(tokenizer=ROBERTA, style="transformers", max_seq_length=20)
    (batch,) = turnloom.stream(TALKS, recipe, batch_size=4)
    assert model(**batch).loss > 0
    assert model.config.problem_type == "single_label_classification"


@pytest.mark.parametrize("recipe", [turnloom.MpcBert, turnloom.Addressee, turnloom.Speaker, turnloom.CrossEncoder])
def test_no_two_turns_run_together_in_any_view(recipe):
    recipe = recipe(tokenizer=ROBERTA, **{"objectives": ["nsp", "rur", "snd"]} if recipe is turnloom.MpcBert else {})
    words = {word for turns in TALKS["utterances"] for turn in turns for word in turn.split()}
    for row in turnloom.prepare(TALKS, recipe):
        for ids in (ids for name, ids in row.items() if name.startswith(("input_ids", "input_sents"))):
            text = recipe.tokens.decode([token for token in ids if token != recipe.tokens.id("pad")])
            assert set(text.replace("<s>", " ").replace("</s>", " ").split()) <= words


def test_the_original_keeps_berts_layout():
    recipe = turnloom.CrossEncoder(tokenizer=ROBERTA, style="transformers", negatives=0, original=True)
    row = turnloom.prepare(TALKS, recipe)[0]
    assert recipe.tokens.decode(row["input_ids"]).startswith("<s>try thiswhat nowgo onsee</s>reboot it</s>")
    assert (type(row["labels"]), max(row["token_type_ids"])) == (float, 1)
