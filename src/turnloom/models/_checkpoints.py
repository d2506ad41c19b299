"""What a stock encoder's checkpoint holds: the encoder, and any heads that MPC-BERT has too."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from turnloom.errors import SettingsError, TokenizerError
from turnloom.processing.toolkit.tokenizing.loading import load_tokenizer


def encoder_of(name: str, options: dict[str, Any]) -> tuple[Any, list[Tensor]]:
    """The encoder without its pooler, and the pooler's weights if the checkpoint has them."""
    encoder, missing = _loaded(transformers.AutoModel, name, options)
    if encoder.config.is_encoder_decoder or any(getattr(own, "is_causal", False) for own in encoder.modules()):
        raise SettingsError(f"{name} is or has a decoder. Use one such as BERT, RoBERTa or ModernBERT.")
    if lacking := sorted(key for key in missing if not key.startswith("pooler.")):
        raise SettingsError(f"{name} lacks {len(lacking)} weights of its encoder, such as {lacking[0]}. Use another.")
    pooler = [] if missing or getattr(encoder, "pooler", None) is None else list(encoder.pooler.parameters())
    return without_pooler(encoder), pooler


def without_pooler(encoder: Any) -> Any:
    """RoBERTa's class makes one that its checkpoint lacks, and ModernBERT has none. So the models keep their own."""
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None
    return encoder


def head_of(auto_class: Any, name: str, config: Any, options: dict[str, Any]) -> list[nn.Module]:
    """The layers that a class puts on the encoder, in order. There are none unless the checkpoint has them all."""
    if type(config) not in auto_class._model_mapping:
        return []
    model, missing = _loaded(auto_class, name, options)
    of_encoder = set(model.base_model.modules())
    layers = [own for own in model.modules() if isinstance(own, nn.Linear | nn.LayerNorm) and own not in of_encoder]
    return [] if missing else [*layers]


@torch.no_grad()
def copy_layers(ours: list[nn.Module], theirs: list[nn.Module]) -> None:
    """Where they are alike. A layer with no bias leaves ours at 0."""
    if [own.weight.shape for own in ours] == [own.weight.shape for own in theirs]:
        for own, other in zip(ours, theirs, strict=True):
            own.load_state_dict(other.state_dict(), strict=False)


def cls_token_of(name: str) -> int | None:
    try:
        tokens = load_tokenizer(name, True)
    except TokenizerError:
        return None
    # For a folder with no tokenizer, `transformers` makes up one of special tokens alone.
    return tokens.find("cls") if len(tokens.ordinary_ids) else None


def _loaded(auto_class: Any, name: str, options: dict[str, Any]) -> tuple[Any, set[str]]:
    with _no_load_report():
        model, found = auto_class.from_pretrained(name, output_loading_info=True, **options)
    return model, set(found["missing_keys"])


@contextlib.contextmanager
def _no_load_report() -> Iterator[None]:
    """It would list as unused the heads that the next step reads."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
