"""The functions of FoCus's `data_utils.py`. `args` is the trainer's own namespace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from turnloom._catalog.loading import load_dataset
from turnloom._core.columns import padded
from turnloom._engine.encoding import encode_split, warn_of
from turnloom._engine.rows import OrderedRows
from turnloom._engine.splits import splits_of
from turnloom.errors import SettingsError
from turnloom.processing import FocusBart, FocusGpt2
from turnloom.processing.focus.recipe import PAD_TOKEN, SPECIAL_TOKENS, FocusRecipe

__all__ = ["add_special_tokens_", "get_data_loaders", "get_testdata_loaders"]

_MODELS: dict[str, type[FocusRecipe]] = {
    "GPT2": FocusGpt2,
    "transformer-decoder": FocusGpt2,
    "BART": FocusBart,
    "transformer-encdec": FocusBart,
}
_OUR_OWN_COLUMNS = ("dialogue_index", "round")


def add_special_tokens_(model: Any, tokenizer: Any) -> None:
    """Add FoCus's four tokens, and a padding token where there is none, and resize the model's embeddings.

    Args:
        model, tokenizer: Those of `transformers`. Both are changed.

    Example:
        add_special_tokens_(model, tokenizer)
    """
    tokenizer.add_special_tokens({"additional_special_tokens": list(SPECIAL_TOKENS)})
    if tokenizer.pad_token in (None, tokenizer.eos_token):
        tokenizer.add_special_tokens({"pad_token": PAD_TOKEN})
    model.resize_token_embeddings(new_num_tokens=len(tokenizer))


def get_data_loaders(args: Any, tokenizer: Any, generation: bool = False) -> tuple[Any, Any, Any, Any]:
    """The training and validation loaders, and their samplers.

    Args:
        args: With `model_name`, `max_history`, `inference`, `device`, `distributed`, paths and batch sizes.
        tokenizer: After `add_special_tokens_`.
        generation: End the input where the reply would start.

    Example:
        train, valid, train_sampler, valid_sampler = get_data_loaders(args, tokenizer)
    """
    recipe = _recipe(args, tokenizer, generation, args.inference)
    train, train_sampler = _loader(args, recipe, args.train_dataset_path, args.train_batch_size, shuffle=True)
    valid, valid_sampler = _loader(args, recipe, args.dev_dataset_path, args.valid_batch_size)
    return train, valid, train_sampler, valid_sampler


def get_testdata_loaders(args: Any, tokenizer: Any, generation: bool = True) -> tuple[Any, Any]:
    """`get_data_loaders` for the test split alone. As in the original, BART's ignores `args.inference`."""
    recipe = _recipe(args, tokenizer, generation, _MODELS.get(args.model_name) is FocusGpt2 and args.inference)
    return _loader(args, recipe, args.test_dataset_path, args.test_batch_size)


def _recipe(args: Any, tokenizer: Any, generation: bool, is_gold: bool) -> FocusRecipe:
    if args.model_name not in _MODELS:
        raise SettingsError(f"model_name must be one of {', '.join(_MODELS)}, not {args.model_name!r}.")
    kind = _MODELS[args.model_name]
    settings = {"max_history": args.max_history, "generation": bool(generation), "gold_knowledge": bool(is_gold)}
    return kind(tokenizer=tokenizer, original=True, **settings)


def _loader(args: Any, recipe: FocusRecipe, path: str, batch_size: int, shuffle: bool = False) -> tuple[Any, Any]:
    rows = _Rows(recipe, path, args.device)
    sampler: Any = DistributedSampler(rows) if args.distributed else None
    return DataLoader(rows, batch_size, shuffle and sampler is None, sampler), sampler


class _Rows(Dataset[tuple[torch.Tensor, ...]]):
    """Stands for the original's TensorDataset. Rows stay on disk, and are padded to the split's longest when read."""

    def __init__(self, recipe: FocusRecipe, path: str, device: Any) -> None:
        (split,) = splits_of(load_dataset("focus", data_files={"train": path}), recipe)
        encoded = encode_split(split)
        warn_of(encoded.counts, split)
        self._rows, self._device = OrderedRows.stored([encoded]), device
        self._widths = self._rows.widths()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        return self.__getitems__([range(len(self))[index]])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[torch.Tensor, ...]]:
        return list(zip(*self._read(indices), strict=True))

    @property
    def tensors(self) -> tuple[torch.Tensor, ...]:
        """All rows in memory, for code that asks a TensorDataset for them."""
        return self._read(range(len(self)))

    def _read(self, indices: Sequence[int]) -> tuple[torch.Tensor, ...]:
        arrays = padded(self._rows.columns, self._rows.assemble(np.array(indices))[0], self._widths)
        wanted = (array for name, array in arrays.items() if name not in _OUR_OWN_COLUMNS)
        return tuple(torch.from_numpy(array.astype(np.int64)).to(self._device) for array in wanted)
