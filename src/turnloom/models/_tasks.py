"""The three tasks."""

from collections.abc import Collection
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from turnloom import metrics
from turnloom.errors import SettingsError
from turnloom.models._base import MpcBertModel, MpcBertOutput
from turnloom.models._graph import EDGE_KINDS, attend_by_graph, token_edges
from turnloom.models._heads import TurnPairs, at
from turnloom.models._rows import ADDRESSEE, SPEAKER, taking
from turnloom.processing._shared.fine_tuning import NAMES
from turnloom.processing._shared.graphs import EDGES, LENGTHS

_Batch = dict[str, Tensor]

_DROPOUT = 0.1
_OWN, _USUAL = NAMES["mpc-bert"], NAMES["transformers"]
# Trainer keeps `label_ids` anyway. If it were listed, an evaluation would wait for both names of the labels.
_COLUMNS = dict.fromkeys([*_OWN[:4], *_USUAL, "cls_positions", "rsp_position", EDGES, LENGTHS])


class _Task(MpcBertModel):
    _metric_column: ClassVar[str]  # what the metric takes beside scores and labels
    _keys_to_ignore_on_load_missing = ["edge_offsets"]

    def _add_heads(self, size: int) -> None:
        # GIFT's scales less 1, so that weight decay draws them towards no effect.
        self.edge_offsets = nn.Parameter(torch.zeros(self.config.encoder_config.num_hidden_layers, EDGE_KINDS))

    def label_columns(self, columns: Collection[str]) -> list[str]:
        labels = [name for name in (_OWN.label, _USUAL.label) if name in columns][:1]
        return labels + [self._metric_column] * (bool(labels) and self._metric_column in columns)

    @taking(_COLUMNS)
    def forward(self, **batch: Tensor) -> MpcBertOutput:
        self.check_columns(batch)
        ids, mask, segments, speakers, labels = (
            batch.get(own, batch.get(usual)) for own, usual in zip(_OWN, _USUAL, strict=True)
        )
        assert ids is not None and mask is not None and speakers is not None  # noqa: PT018
        self._check_start(ids)
        graph: dict[str, Any] = {}
        if EDGES in batch:
            attend_by_graph(self.encoder)
            graph["reply_graph"] = token_edges(batch[EDGES], batch[LENGTHS], ids.shape[1]), self.edge_offsets
        scores = self._scores(self._encode(ids, mask, segments, speakers, **graph), batch)
        return MpcBertOutput(None if labels is None else self._loss(scores, labels.float()), scores)

    def _scores(self, tokens: Tensor, batch: _Batch) -> Tensor:
        raise NotImplementedError

    def _loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError


class _TurnTask(_Task):
    _metric_column = "rsp_position"

    def _turn_scores(self, head: TurnPairs, tokens: Tensor, batch: _Batch, hides_responder: bool) -> Tensor:
        scores: Tensor = head(at(tokens, batch["cls_positions"]))
        if "rsp_position" not in batch:
            return scores
        response = batch["cls_positions"][0, int(batch["rsp_position"][0])]
        if bool(batch["speaker_ids"][0, response] == 0) != hides_responder:
            raise SettingsError(f"These rows are for turnloom.models.{ADDRESSEE if hides_responder else SPEAKER}.")
        return at(scores, batch["rsp_position"])[:, 0]

    def _loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """For each turn that has labels, the sum over them."""
        labels = labels.reshape(scores.shape)
        return -(scores.log_softmax(-1) * labels).sum() / labels.any(-1).sum().clamp(min=1)


class MpcBertForAddressee(_TurnTask):
    """Takes the rows of `turnloom.Addressee`, and scores each turn's earlier turns with the head of RUR.

    With a graph, it scores only those of the response.

    Example:
        model = MpcBertForAddressee.from_pretrained("pretrained")
    """

    recipe = "Addressee"

    def _add_heads(self, size: int) -> None:
        super()._add_heads(size)
        self.rur = TurnPairs(size)

    def metric(self, found: transformers.EvalPrediction) -> dict[str, float]:
        return metrics.addressee(found)

    def _scores(self, tokens: Tensor, batch: _Batch) -> Tensor:
        return self._turn_scores(self.rur, tokens, batch, hides_responder=False)


class MpcBertForSpeaker(_TurnTask):
    """Takes the rows of `turnloom.Speaker`, and scores the response's earlier turns with the head of ISS.

    Example:
        model = MpcBertForSpeaker.from_pretrained("pretrained")
    """

    recipe = "Speaker"

    def _add_heads(self, size: int) -> None:
        super()._add_heads(size)
        self.iss = TurnPairs(size)

    def metric(self, found: transformers.EvalPrediction) -> dict[str, float]:
        return metrics.speaker(found)

    def _scores(self, tokens: Tensor, batch: _Batch) -> Tensor:
        return self._turn_scores(self.iss, tokens, batch, hides_responder=True)


class MpcBertForResponseSelection(_Task):
    """Takes the rows of `turnloom.CrossEncoder`, and gives each the logit of its response being the true one.

    Example:
        model = MpcBertForResponseSelection.from_pretrained("pretrained")
    """

    recipe = "CrossEncoder"
    _metric_column = "ctx_id"

    def _add_heads(self, size: int) -> None:
        super()._add_heads(size)
        self.pooler, self.dropout, self.response = nn.Linear(size, size), nn.Dropout(_DROPOUT), nn.Linear(size, 1)

    def metric(self, found: transformers.EvalPrediction) -> dict[str, float]:
        if not isinstance(found.label_ids, tuple):
            raise SettingsError("Responses are ranked within their ctx_id. Keep that column, and set no label_names.")
        labels, groups = found.label_ids
        return metrics.ranking(*(own[labels >= 0] for own in (found.predictions, labels, groups)))

    def _scores(self, tokens: Tensor, batch: _Batch) -> Tensor:
        scores: Tensor = self.response(self.dropout(self.pooler(tokens[:, 0]).tanh()))
        return scores[:, 0].float()

    def _loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """A test file has -1 for a label that is not known."""
        losses = functional.binary_cross_entropy_with_logits(scores, labels, labels >= 0, reduction="sum")
        return losses / (labels >= 0).sum().clamp(min=1)
