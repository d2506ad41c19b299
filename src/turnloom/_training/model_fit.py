"""Whether a model can learn from some rows, and if not, the setting or the class with which it could."""

import inspect
import itertools
from collections.abc import Collection, Mapping
from typing import Any

import torch

from turnloom._core.inputs import HEAD_ROWS
from turnloom._core.options import DefaultName
from turnloom.errors import SettingsError
from turnloom.models._base import MpcBertModel
from turnloom.models._rows import RESPONSE, models_for
from turnloom.processing._shared.labels import IGNORED

_VOCABULARY_SLACK = 1024  # embeddings are often padded to a round number
# By a column that only they have, the rows that no model of `transformers` takes under this trainer.
_FOR_OTHERS = {
    "anchor": "SentenceTransformerTrainer, on the rows of turnloom.prepare",
    "chosen": "TRL's DPOTrainer or RewardTrainer, on the rows of turnloom.prepare",
    "messages": 'TRL\'s SFTTrainer, or give turnloom.Chat style="tokens"',
    "completion": 'TRL\'s SFTTrainer, or give turnloom.Chat style="tokens"',
    "response_len": "the model of IoI or DAM, which take word ids, or else turnloom.CrossEncoder",
}


def unwrapped(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "get_base_model") else model  # under PEFT


def parameters_of(model: Any) -> set[str]:
    return set(inspect.signature(unwrapped(model).forward).parameters)


def check_columns(model: Any, columns: Collection[str]) -> None:
    """Of a class of `transformers`, or one of ours. What another takes is for its author to know."""
    model, taken = unwrapped(model), parameters_of(model)
    if isinstance(model, MpcBertModel):
        model.check_columns(columns)
    elif _is_stock(model) and (remedy := _remedy(model, taken, columns)):
        raise SettingsError(f"{type(model).__name__} cannot take these rows. {remedy}.")


def _is_stock(model: Any) -> bool:
    return str(type(model).forward.__module__).startswith("transformers.")


def _remedy(model: Any, taken: set[str], columns: Collection[str]) -> str:
    if suited := models_for(columns):
        use = "Use turnloom.models." + " or ".join(suited)
        if suited != [RESPONSE]:
            return use
        return "" if "input_ids" in columns else f'{use}, or give the recipe style="transformers"'
    if "input_mask" in columns and "input_mask" not in taken:
        return 'It would lose their mask and segments. Give the recipe style="transformers"'
    if "candidate_mask" in columns and "MultipleChoice" not in type(model).__name__:
        return "Use AutoModelForMultipleChoice"
    users = [user for name, user in _FOR_OTHERS.items() if name in columns and "input_ids" not in columns]
    return f"Use {users[0]}" if users else ""


def check_tokenizer(model: Any, recipe: Any) -> None:
    """A default tokenizer that nobody chose must be that of the model's checkpoint."""
    model = unwrapped(model)
    is_known = isinstance(model, MpcBertModel) or _is_stock(model)
    if is_known and model.name_or_path and isinstance(getattr(recipe, "tokenizer", None), DefaultName):
        tokens, embedded = recipe.tokens.backend.get_vocab_size(), model.get_input_embeddings().num_embeddings
        if not 0 <= embedded - tokens < _VOCABULARY_SLACK:
            raise SettingsError(
                f"The recipe's default tokenizer, {recipe.tokenizer}, has {tokens:,} tokens, and the model has "
                f"{embedded:,}. Give the recipe tokenizer={model.name_or_path!r}. If it adds tokens, as those of "
                "FoCus do, call model.resize_token_embeddings."
            )


def check_batch(model: Any, batch: Mapping[str, Any]) -> None:
    """What only values show."""
    model, ids, labels = unwrapped(model), batch.get("input_ids"), batch.get("labels")
    if not (_is_stock(model) and isinstance(ids, torch.Tensor)):
        return
    name, embedded = type(model).__name__, model.get_input_embeddings().num_embeddings
    if (highest := int(ids.max())) >= embedded:
        raise SettingsError(
            f"A row has the token id {highest:,}, and {name} embeds {embedded:,}. Give the recipe the model's "
            "tokenizer, or call model.resize_token_embeddings for tokens that were added."
        )
    if not (isinstance(labels, torch.Tensor) and labels.ndim == 2 and model.can_generate()):
        return
    if labels.shape != ids.shape and not model.config.is_encoder_decoder:
        raise SettingsError(f"These rows are for an encoder and a decoder, and {name} has one. Use turnloom.Chat.")
    is_copy = labels.shape == ids.shape and bool(((labels == ids) | (labels == IGNORED)).all())
    if model.config.is_encoder_decoder and is_copy and bool((labels[:, 0] == IGNORED).all()):
        raise SettingsError(
            f"The inputs of these rows hold their labels, which {name} would copy. Use turnloom.Seq2Seq."
        )


def check_widths(rows: Any, taken: Collection[str]) -> None:
    """For a collator that only stacks."""
    head = list(itertools.islice(rows, HEAD_ROWS))
    for name in sorted(head[0].keys() & taken) if head else ():
        if isinstance(head[0][name], list) and len({len(row[name]) for row in head}) > 1:
            raise SettingsError(f"The rows' {name} differ in length. Pass data_collator=recipe.collator().")
