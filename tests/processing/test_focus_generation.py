"""The calls of stock models that the manual gives for FoCus. Each tiny model first learns two replies by heart."""

import pytest
import torch
import transformers

import turnloom
from support import rows_of, sample


def dialogue(persona, question, reply):
    offered = {"persona_candidates": [[persona]], "persona_grounding": [[1]]}
    return {"id": "D", "persona": [persona], "histories": [[question, reply]], **offered}


DIALOGUES = [dialogue("I sail.", "Hi", "Ahoy there"), dialogue("I bake bread all day long.", "What do you do?", "Rye")]


def small_tokenizer(folder):
    """GPT-2's, with a few hundred pieces."""
    texts = [text for row in DIALOGUES for text in [*row["persona"], *row["histories"][0]]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.train_new_from_iterator(texts, 300, show_progress=False)


def batch_of(recipe):
    (batch,) = turnloom.stream(rows_of(*DIALOGUES), recipe, batch_size=2, shuffle=False)
    return batch


def replies(kind, tokenizer, make_model, second, **more):
    torch.manual_seed(0)
    recipe = kind(tokenizer=small_tokenizer(tokenizer))
    batch, tokens, names = batch_of(recipe), recipe.tokens, ["input_ids", "attention_mask", second]
    ids = {f"{role}_token_id": tokens.id(role) for role in ("bos", "eos", "pad")}
    model = make_model(vocab_size=tokens.backend.get_vocab_size(), **ids).eval()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        model(**{name: batch[name] for name in names}, labels=batch["labels"]).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    prompts = batch_of(kind(tokenizer=recipe.tokenizer, generation=True))
    start = {"decoder_start_token_id": tokens.id("bos")} if more else {}
    said = model.generate(**{name: prompts[name] for name in names}, max_new_tokens=9, **start, **more)
    return tokens.backend.decode_batch(said[:, prompts[second].shape[1] :].tolist())


def test_gpt2_generates_in_batches():
    def make(**ids):
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, **ids))

    assert replies(turnloom.FocusGpt2, "openai-community/gpt2", make, "token_type_ids") == ["Ahoy there", "Rye"]


def test_bart_generates_from_the_prompt_that_it_was_trained_on():
    def make(**ids):
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
        both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        return transformers.BartForConditionalGeneration(transformers.BartConfig(d_model=32, **both, **ids))

    found = replies(
        turnloom.FocusBart, turnloom.FocusBart.tokenizer, make, "decoder_input_ids", forced_bos_token_id=None
    )
    assert found == ["Ahoy there", "Rye"]


@pytest.mark.parametrize("kind", [turnloom.FocusGpt2, turnloom.FocusBart])
def test_knowledge_reaches_the_input(kind):
    recipe, row = kind(knowledge_in_input=True, gold_knowledge=True), sample("focus")[0]
    gold = row["knowledge_candidates"][0][row["knowledge_answer_index"][0]]
    ids = turnloom.prepare(sample("focus"), recipe)[0]["input_ids"]
    assert f"<knowledge>{gold}<human>" in recipe.tokens.backend.decode(ids, skip_special_tokens=False)
