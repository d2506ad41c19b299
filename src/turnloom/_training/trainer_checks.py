"""Where a trainer checks that its model and its ranks suit the rows. Importing this imports torch."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import transformers

from turnloom._core.recipe import Recipe
from turnloom._engine.collating import as_tensors
from turnloom._training.model_fit import (
    check_batch,
    check_columns,
    check_tokenizer,
    check_widths,
    parameters_of,
    unwrapped,
)
from turnloom._training.packing_check import check_model, check_set_up
from turnloom._training.stream import Stream
from turnloom._training.tree_attention import attending_to_ancestors
from turnloom.errors import SettingsError
from turnloom.models._base import MpcBertModel

if TYPE_CHECKING:
    _Base = transformers.Trainer
else:
    _Base = object


class CheckedTrainer(_Base):  # type: ignore[misc, valid-type]
    """Some checks need only the columns, and the others wait for the first batch."""

    compute_metrics: Any
    _has_default_collator: bool
    _awaits_probe = _awaits_batch = _has_trees = False

    def training_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Take a step, once the model is known to suit packed rows."""
        with self._attention(model):
            self._probe(model, inputs)
            return super().training_step(model, inputs, *arguments, **options)

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """The same for a step of an evaluation."""
        with self._attention(model):
            self._probe(model, inputs)
            return super().prediction_step(model, inputs, *arguments, **options)

    def _columns_of(self, stream: Stream) -> list[str]:
        """Those for the model, once the stream is known to suit this run."""
        names = stream.column_names
        self._check_ranks(stream)
        if stream.is_packed:
            check_set_up(getattr(self.model, "config", None), stream, stream is self.train_dataset, self.get_cp_size())
            self._awaits_probe, self._has_trees = True, self._has_trees or stream.has_trees
        self._adopt_rows(names, stream.recipe)
        if stream.is_text:
            raise SettingsError("These rows are text, which a trainer tokenizes itself. Give it turnloom.prepare's.")
        taken = parameters_of(self.model)
        if not self.args.remove_unused_columns or taken.isdisjoint(names):  # as with forward(self, **batch)
            return names
        kept = {*taken, *self.label_names, "labels", *["position_ids"] * stream.is_packed}
        return [name for name in names if name in kept]

    def _adopt_rows(self, columns: Collection[str], recipe: Recipe | None) -> None:
        """Refuse those that the model cannot take. A model of ours also says how they are scored."""
        if type(self).compute_loss is transformers.Trainer.compute_loss:  # another may rename or reshape them
            check_columns(self.model, columns)
            check_tokenizer(self.model, recipe)
            self._awaits_batch = True
        if isinstance(model := unwrapped(self.model), MpcBertModel):
            self.label_names = self.args.label_names or model.label_columns(columns)
            self.compute_metrics = self.compute_metrics or model.metric

    def _get_dataloader(self, dataset: Any, *arguments: Any, **options: Any) -> Any:
        """For rows that were prepared. With a collator of the user's own, any columns may be right."""
        is_ours = isinstance(unwrapped(self.model), MpcBertModel)
        if (columns := getattr(dataset, "column_names", None)) and (is_ours or self._has_default_collator):
            self._adopt_rows(columns, None)
            self._signature_columns = None  # which lists the labels of the rows before
            if is_ours and self._has_default_collator:  # that of transformers renames label_ids, and wants lists of it
                self.data_collator = as_tensors
            elif self.data_collator is transformers.default_data_collator:
                check_widths(dataset, parameters_of(self.model))
        return super()._get_dataloader(dataset, *arguments, **options)

    def _check_ranks(self, stream: Stream) -> None:
        if self.get_sp_size() > 1:
            raise SettingsError(
                "DeepSpeed's sequence parallelism deals batches out by itself, and would repeat a stream's rows. "
                "Give this trainer the Dataset that turnloom.prepare returns."
            )
        replicas = self.args.world_size // (self.get_tp_size() * self.get_cp_size())
        if (ranks := stream.world_size) != replicas:
            raise SettingsError(
                f"The stream is shared by {ranks} ranks, and this run has {replicas} copies of the model. Leave rank "
                "and world_size out, or where a model spans several ranks, give those of the data-parallel group."
            )

    def _attention(self, wrapped: Any) -> AbstractContextManager[None]:
        return attending_to_ancestors(self.model, wrapped) if self._has_trees else nullcontext()

    def _probe(self, model: Any, inputs: Any) -> None:
        """At the first step, since only then is a sharded model ready to run, and on all ranks at once."""
        if self._awaits_batch:
            check_batch(self.model, inputs)
            self._awaits_batch = False
        if self._awaits_probe:
            check_model(model, self._prepare_inputs(inputs), self.accelerator.mixed_precision != "no", self._has_trees)
            self._awaits_probe = False
