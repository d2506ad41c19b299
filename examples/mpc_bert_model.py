"""MPC-BERT (Gu et al., ACL 2021): BERT with speaker embeddings, its seven pretraining heads, and its three tasks."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertForPreTraining

Batch = dict[str, Tensor]

MODEL = "google/bert_uncased_L-2_H-128_A-2"
OBJECTIVES = ("MLM", "NSP", "RUR", "ISS", "PCD", "MSUR", "SND")
SPEAKERS = 16
PCD_MARGIN = 0.4


def transform(size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, size), nn.GELU(), nn.LayerNorm(size))


class TurnPairs(nn.Module):
    """Scores each turn's earlier turns, from their CLS states."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.transform, self.weight = transform(size), nn.Linear(size, size, bias=False)

    def forward(self, turns: Tensor) -> Tensor:
        turns = self.transform(turns)
        scores: Tensor = self.weight(turns) @ turns.mT
        return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(), -1e4)


class MpcBert(nn.Module):
    """It has every head, so that any task can start from a pretrained state. `forward` is that of `task`."""

    def __init__(self, name: str, task: str) -> None:
        super().__init__()
        base = BertForPreTraining.from_pretrained(name)
        size, self.task = base.config.hidden_size, task
        self.speakers = nn.Embedding(SPEAKERS, size)
        self.rur, self.iss = TurnPairs(size), TurnPairs(size)
        self.pcd, self.pointer, self.match = transform(size), nn.Linear(2 * size, size), nn.Linear(size, size, False)
        self.msur, self.msur_bias = transform(size), nn.Parameter(torch.zeros(base.config.vocab_size))
        self.snd, self.response = nn.Linear(size, 2), nn.Sequential(nn.Dropout(0.1), nn.Linear(size, 1))
        for module in self.modules():  # only the new ones so far
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
        self.bert, self.nsp = base.bert, base.cls.seq_relationship
        self.mlm, self.mlm_bias = base.cls.predictions.transform, base.cls.predictions.bias

    def forward(self, **batch: Tensor) -> Batch:
        if self.task == "pretraining":
            losses = torch.stack([each.sum() / max(len(each), 1) for each in self.objectives(batch)])
            return {"loss": losses.sum(), "losses": losses[None]}
        tokens, pooled = self.encode(*(batch[f] for f in ("input_sents", "input_mask", "segment_ids", "speaker_ids")))
        labels = batch["label_ids"]
        if self.task == "response":
            scores = self.response(pooled)[:, 0]
            return {"loss": functional.binary_cross_entropy_with_logits(scores, labels), "scores": scores}
        turns = at(tokens, batch["cls_positions"])
        scores = self.rur(turns) if self.task == "addressee" else at(self.iss(turns), batch["rsp_position"])
        labels = labels.view(scores.shape)
        return {"loss": -(scores.log_softmax(-1) * labels).sum() / labels.any(-1).sum().clamp(min=1), "scores": scores}

    def encode(self, ids: Tensor, mask: Tensor, segments: Tensor, speakers: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.bert.get_input_embeddings()(ids) + self.speakers(speakers)  # BERT's LayerNorm comes next
        output = self.bert(inputs_embeds=embedded, attention_mask=mask, token_type_ids=segments)
        return output.last_hidden_state, output.pooler_output

    def objectives(self, batch: Batch) -> list[Tensor]:
        """For each of OBJECTIVES, the loss of every one of its targets."""

        def view(name: str) -> tuple[Tensor, Tensor]:
            return self.encode(
                *(batch[f"{f}_{name}"] for f in ("input_ids", "input_mask", "segment_ids", "speaker_ids"))
            )

        def targets(states: Tensor, prefix: str, labels: str) -> tuple[Tensor, Tensor]:
            used = batch[f"{prefix}_weights"] > 0
            return at(states, batch[f"{prefix}_positions"])[used], batch[f"{prefix}_{labels}"][used]

        tokens, pooled = view("mlm_nsp")
        turns = at(view("ar_msr_pcd")[0], batch["cls_positions"])
        return [
            self.word_losses(self.mlm, self.mlm_bias, *targets(tokens, "masked_lm", "ids")),
            losses(self.nsp(pooled), batch["next_sentence_labels"][:, 0]),
            losses(*targets(self.rur(turns), "adr_recog", "labels")),
            any_label_losses(*targets(self.iss(turns), "masked_sr", "all_labels")),
            self.pointer_losses(self.pcd(turns), batch),
            self.word_losses(self.msur, self.msur_bias, *targets(view("msur")[0], "masked_sur", "ids")),
            losses(self.snd(view("snd")[1]), batch["next_thread_labels"][:, 0]),
        ]

    def word_losses(self, head: nn.Module, bias: Tensor, states: Tensor, words: Tensor) -> Tensor:
        return losses(functional.linear(head(states), self.bert.get_input_embeddings().weight, bias), words)

    def pointer_losses(self, turns: Tensor, batch: Batch) -> Tensor:
        """The first pointer must match the second, which has its speaker and addressee, better than the third."""
        pointers = []
        for number in (1, 2, 3):
            source, target = (at(turns, batch[f"pointer_cd_positions_{end}{number}"]) for end in ("spk", "adr"))
            pointers.append(self.pointer(torch.cat([source * target, source - target], -1)).relu())
        same, other = ((self.match(pointers[0]) * pointer).sum(-1).sigmoid() for pointer in pointers[1:])
        margins: Tensor = (PCD_MARGIN - same + other).relu()
        return margins[batch["pointer_cd_weights"] > 0]


def at(states: Tensor, positions: Tensor) -> Tensor:
    return states.take_along_dim(positions[..., None], dim=1)


def losses(scores: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(scores, labels, reduction="none")


def any_label_losses(scores: Tensor, are_right: Tensor) -> Tensor:
    """Any of the right answers will do."""
    return -scores.log_softmax(-1).masked_fill(are_right == 0, -torch.inf).logsumexp(-1)
