"""The seven objectives."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from turnloom.models._base import MpcBertModel, MpcBertOutput
from turnloom.models._checkpoints import copy_layers, head_of
from turnloom.models._heads import Pointers, TurnPairs, Words, at
from turnloom.models._rows import taking
from turnloom.processing.mpc_bert.views import ALL_ISS_LABELS, POINTERS, SEQUENCES, VIEWS

_Batch = dict[str, Tensor]

_PCD_MARGIN = 0.4
# The column that shows whether the rows have an objective.
_MARKS = {
    "mlm": "masked_lm_weights",
    "nsp": "next_sentence_labels",
    "rur": "adr_recog_weights",
    "iss": "masked_sr_weights",
    "pcd": "pointer_cd_weights",
    "msur": "masked_sur_weights",
    "snd": "next_thread_labels",
}
_COLUMNS = [
    *(f"{kind}_{view}" for view in VIEWS for kind in SEQUENCES),
    *(f"masked_{name}_{kind}" for name in ("lm", "sur") for kind in ("positions", "ids")),
    *(f"{name}_{kind}" for name in ("adr_recog", "masked_sr") for kind in ("positions", "labels")),
    *("cls_positions", ALL_ISS_LABELS, *POINTERS, *_MARKS.values()),
]


class MpcBertForPreTraining(MpcBertModel):
    """Takes the rows of `turnloom.MpcBert`. Its loss is the sum over the objectives that they have.

    Example:
        model = MpcBertForPreTraining.from_encoder("google-bert/bert-base-uncased")
        print(model(**batch).losses["rur"])
    """

    recipe = "MpcBert"

    def _add_heads(self, size: int) -> None:
        self.mlm, self.msur = (Words(size, self.get_input_embeddings()) for _ in range(2))
        self.pooler, self.nsp, self.snd = nn.Linear(size, size), nn.Linear(size, 2), nn.Linear(size, 2)
        self.rur, self.iss, self.pcd = TurnPairs(size), TurnPairs(size), Pointers(size)

    @torch.no_grad()
    def _take_heads(self, name: str, options: dict[str, Any]) -> None:
        config = self.config.encoder_config
        copy_layers([self.nsp], head_of(transformers.AutoModelForNextSentencePrediction, name, config, options))
        layers = head_of(transformers.AutoModelForMaskedLM, name, config, options)
        for head in (self.mlm, self.msur) if len(layers) == 3 else ():
            copy_layers([head.transform.dense, head.transform.norm], layers[:2])
            if (bias := layers[2].bias) is not None:
                head.bias.copy_(bias)  # type: ignore[arg-type]

    def resize_token_embeddings(self, *arguments: Any, **options: Any) -> nn.Embedding:
        """Also for the two heads that predict tokens."""
        words = super().resize_token_embeddings(*arguments, **options)
        for head in (self.mlm, self.msur):
            head.bias = nn.Parameter(functional.pad(head.bias.detach(), (0, words.num_embeddings - len(head.bias))))
        return words

    def label_columns(self, columns: Collection[str]) -> list[str]:
        return [name for name in _MARKS.values() if name in columns][:1]

    def metric(self, found: transformers.EvalPrediction) -> dict[str, float]:
        known = {name: losses[~np.isnan(losses)] for name, losses in found.predictions.items()}
        return {f"{name}_loss": float(losses.mean()) for name, losses in known.items() if len(losses)}

    @taking(_COLUMNS)
    def forward(self, **batch: Tensor) -> MpcBertOutput:
        self.check_columns(batch)
        by_target = dict(self._objectives(batch))
        loss = torch.stack([each.sum() / max(len(each), 1) for each in by_target.values()]).sum()
        return MpcBertOutput(loss=loss, losses={name: each.mean() for name, each in by_target.items()})

    def _objectives(self, batch: _Batch) -> Iterator[tuple[str, Tensor]]:
        """Each with the loss of every one of its targets."""
        wanted = {name for name, mark in _MARKS.items() if mark in batch}
        if wanted & {"mlm", "nsp"}:
            tokens = self._view(batch, "mlm_nsp")
        if "mlm" in wanted:
            yield "mlm", self._word_losses(self.mlm, *_targets(batch, "masked_lm", "ids", tokens))
        if "nsp" in wanted:
            yield "nsp", self._pair_losses(self.nsp, tokens, batch[_MARKS["nsp"]])
        if wanted & {"rur", "iss", "pcd"}:
            turns = at(self._view(batch, "ar_msr_pcd"), batch["cls_positions"])
        if "rur" in wanted:
            yield "rur", _losses(*_targets(batch, "adr_recog", "labels", self.rur(turns)))
        if "iss" in wanted and ALL_ISS_LABELS in batch:  # any earlier turn by the hidden speaker will do
            scores, are_right = _targets(batch, "masked_sr", "all_labels", self.iss(turns))
            yield "iss", -scores.log_softmax(-1).masked_fill(are_right == 0, -torch.inf).logsumexp(-1)
        elif "iss" in wanted:
            yield "iss", _losses(*_targets(batch, "masked_sr", "labels", self.iss(turns)))
        if "pcd" in wanted:
            ends = [
                (batch[source], batch[target]) for source, target in zip(POINTERS[::2], POINTERS[1::2], strict=True)
            ]
            same, other = self.pcd(turns, ends)
            yield "pcd", (_PCD_MARGIN - same + other).relu()[batch[_MARKS["pcd"]] > 0]
        if "msur" in wanted:
            yield "msur", self._word_losses(self.msur, *_targets(batch, "masked_sur", "ids", self._view(batch, "msur")))
        if "snd" in wanted:
            yield "snd", self._pair_losses(self.snd, self._view(batch, "snd"), batch[_MARKS["snd"]])

    def _view(self, batch: _Batch, view: str) -> Tensor:
        ids, mask, segments, speakers = (batch[f"{kind}_{view}"] for kind in SEQUENCES)
        if view != "msur":  # which may mask the first CLS
            self._check_start(ids)
        return self._encode(ids, mask, segments, speakers)

    def _word_losses(self, head: Words, states: Tensor, words: Tensor) -> Tensor:
        return _losses(head(states, self.get_input_embeddings().weight), words)

    def _pair_losses(self, head: nn.Linear, tokens: Tensor, labels: Tensor) -> Tensor:
        return _losses(head(self.pooler(tokens[:, 0]).tanh()), labels[:, 0])


def _targets(batch: _Batch, prefix: str, labels: str, states: Tensor) -> tuple[Tensor, Tensor]:
    used = batch[f"{prefix}_weights"] > 0
    return at(states, batch[f"{prefix}_positions"])[used], batch[f"{prefix}_{labels}"][used]


def _losses(scores: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(scores.float(), labels.long(), reduction="none")
