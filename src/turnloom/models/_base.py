"""What the four models share: an encoder that also embeds who speaks."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
import transformers
from torch import Tensor, nn
from transformers import initialization
from transformers.configuration_utils import SubConfigSpec
from transformers.utils import ModelOutput

from turnloom.errors import SettingsError
from turnloom.models._checkpoints import cls_token_of, encoder_of, without_pooler
from turnloom.models._heads import Bilinear
from turnloom.models._rows import models_for


class MpcBertConfig(transformers.PreTrainedConfig):  # type: ignore[misc]
    """The settings of the four models, as `config.json` holds them. See `PreTrainedConfig` for the usual ones.

    Args:
        encoder_config: Those of the encoder.
        max_speakers: The highest speaker id, as in the recipes.
        cls_token_id: That of the encoder's tokenizer, by which rows of another tokenizer are refused.

    Example:
        model = MpcBertForSpeaker(MpcBertConfig(encoder_config=transformers.BertConfig()))  # with random weights
    """

    model_type = "turnloom-mpc-bert"
    sub_configs_defaults = {"encoder_config": SubConfigSpec(transformers.AutoConfig, "bert", optional=True)}

    encoder_config: Any = None
    max_speakers: int = 15
    cls_token_id: int | None = None


transformers.AutoConfig.register(MpcBertConfig.model_type, MpcBertConfig)


@dataclass
class MpcBertOutput(ModelOutput):  # type: ignore[misc]
    """What a model returns.

    Args:
        loss: None for rows with no labels.
        scores: A task's, as its function in `turnloom.metrics` takes them.
        losses: In pretraining, that of each objective, by its name in the recipe's `objectives`.

    Example:
        addressed_turns = model(**batch).scores.argmax(-1)
    """

    loss: Tensor | None = None
    scores: Tensor | None = None
    losses: dict[str, Tensor] | None = None


class MpcBertModel(transformers.PreTrainedModel):  # type: ignore[misc]
    """A subclass adds its heads, each under the name that it has in pretraining."""

    config_class = MpcBertConfig
    base_model_prefix = "encoder"
    recipe: ClassVar[str]  # the class whose rows it takes
    accepts_loss_kwargs = False  # each loss is a mean, so Trainer must scale it when it accumulates gradients
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True
    _keys_to_ignore_on_load_unexpected = [r"^(mlm|nsp|rur|iss|pcd|msur|snd|pooler|response|edge_offsets)\b"]

    def __init__(self, config: MpcBertConfig, encoder: Any = None) -> None:
        if config.encoder_config is None:
            raise SettingsError(
                f"This is no saved MPC-BERT. For a stock encoder, use {type(self).__name__}.from_encoder."
            )
        super().__init__(config)
        self.encoder = encoder or without_pooler(transformers.AutoModel.from_config(config.encoder_config))
        self.speakers = nn.Embedding(config.max_speakers + 1, self.get_input_embeddings().embedding_dim)
        self._add_heads(config.encoder_config.hidden_size)
        self.post_init()

    @classmethod
    def from_encoder(cls, name: str | os.PathLike[str], *, max_speakers: int = 15, **options: Any) -> Self:
        """Put new heads on a stock encoder. Those that its checkpoint has too start from their weights.

        Args:
            name: A Hub name or a folder, for `AutoModel`.
            max_speakers: The highest speaker id, as in the recipes.
            **options: For `AutoModel.from_pretrained`, such as `dtype` or `revision`.

        Example:
            model = MpcBertForPreTraining.from_encoder("FacebookAI/roberta-base")
        """
        name = os.fspath(name)
        encoder, pooler = encoder_of(name, options)
        encoder.config.name_or_path = ""  # or config.json would publish a local path
        config = MpcBertConfig(
            encoder_config=encoder.config,
            max_speakers=max_speakers,
            cls_token_id=cls_token_of(name),
            attn_implementation=encoder.config._attn_implementation,  # which it would otherwise reset
        )
        model = cls(config, encoder)
        if pooler and hasattr(model, "pooler"):
            model.pooler.load_state_dict(dict(zip(("weight", "bias"), pooler, strict=True)))
        model._take_heads(name, options)
        for head in model.children():
            if head is not encoder:
                head.to(encoder.device, encoder.dtype)
        model.name_or_path = name
        return model.eval()  # type: ignore[no-any-return]

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.get_input_embeddings()  # type: ignore[no-any-return]

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def resize_token_embeddings(self, *arguments: Any, **options: Any) -> nn.Embedding:
        """As the encoder does it."""
        return self.encoder.resize_token_embeddings(*arguments, **options)  # type: ignore[no-any-return]

    def label_columns(self, columns: Collection[str]) -> list[str]:
        """Of these columns, those that `metric` needs, in its order. Rows with no labels have none."""
        raise NotImplementedError

    def metric(self, found: transformers.EvalPrediction) -> dict[str, float]:
        """The figures of an evaluation."""
        raise NotImplementedError

    def check_columns(self, columns: Collection[str]) -> None:
        """Refuse the rows of another recipe."""
        own = next(kind.__name__ for kind in type(self).__mro__ if "recipe" in vars(kind))
        if own not in (suited := models_for(columns)):
            other = f" These are for turnloom.models.{suited[0]}." if suited else ""
            raise SettingsError(f"{own} takes the rows of turnloom.{self.recipe}.{other}")

    def _add_heads(self, size: int) -> None:
        raise NotImplementedError

    def _take_heads(self, name: str, options: dict[str, Any]) -> None:
        """From a stock encoder's checkpoint."""

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, Bilinear):
            initialization.normal_(module.weight, std=1 / module.in_features)
        for name, own in module.named_parameters(recurse=False):
            if name in ("bias", "edge_offsets"):
                initialization.zeros_(own)

    def _encode(self, ids: Tensor, mask: Tensor, segments: Tensor | None, speakers: Tensor, **options: Any) -> Tensor:
        """The speakers' embeddings are added before the encoder's own first LayerNorm."""
        words, config = self.get_input_embeddings(), self.config
        self._check_ids(ids, speakers)
        if segments is not None and getattr(config.encoder_config, "type_vocab_size", 0) > 1:
            options["token_type_ids"] = segments.long()
        embedded = words(ids) + self.speakers(speakers.long())
        states: Tensor = self.encoder(inputs_embeds=embedded, attention_mask=mask, **options).last_hidden_state
        return states

    def _check_ids(self, ids: Tensor, speakers: Tensor) -> None:
        highest_id, highest_speaker = torch.stack([ids.max().long(), speakers.max().long()]).tolist()
        if highest_id >= self.get_input_embeddings().num_embeddings:
            raise self._other_tokenizer(f"the token id {highest_id}, which this model has no embedding for")
        if highest_speaker > self.config.max_speakers:
            raise SettingsError(
                f"A row has the speaker {highest_speaker}, and this model embeds {self.config.max_speakers}. "
                "Give the recipe and from_encoder the same max_speakers."
            )

    def _check_start(self, ids: Tensor) -> None:
        if self.config.cls_token_id not in (None, first := int(ids[0, 0])):
            raise self._other_tokenizer(f"{first} for CLS, where this model has {self.config.cls_token_id}")

    def _other_tokenizer(self, found: str) -> SettingsError:
        name = repr(self.name_or_path) if self.name_or_path else "that of the encoder"
        return SettingsError(f"The rows are of another tokenizer: they have {found}. Pass the recipe tokenizer={name}.")
