"""MPC-BERT (Gu et al., ACL 2021) around any encoder of `transformers`. Importing this imports torch."""

from turnloom.models._base import MpcBertConfig, MpcBertOutput
from turnloom.models._pretraining import MpcBertForPreTraining
from turnloom.models._tasks import MpcBertForAddressee, MpcBertForResponseSelection, MpcBertForSpeaker

__all__ = [
    "MpcBertConfig",
    "MpcBertForAddressee",
    "MpcBertForPreTraining",
    "MpcBertForResponseSelection",
    "MpcBertForSpeaker",
    "MpcBertOutput",
]
