"""`turnloom.StreamMixin` and `turnloom.Trainer`. Importing this imports torch."""

import json
import logging
import warnings
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import datasets
import transformers
from torch.optim.lr_scheduler import LambdaLR
from transformers.trainer_utils import get_last_checkpoint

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
from turnloom._training.trainer_loaders import EvaluationLoader, TrainingLoader
from turnloom._training.tree_attention import attending_to_ancestors
from turnloom.errors import SettingsError, StateError
from turnloom.models._base import MpcBertModel

_STATE_FILE = "turnloom_stream.json"

_log = logging.getLogger("turnloom")
_ARGUMENTS = ("model", "args", "data_collator", "train_dataset", "eval_dataset")
# Settings about making batches, which the stream has done. Each is with the argument that does its job.
_IDLE = {
    "per_device_train_batch_size": "batch_size of turnloom.stream",
    "dataloader_num_workers": "num_workers of turnloom.stream",
    "dataloader_drop_last": "drop_last of turnloom.stream",
    "train_sampling_strategy": "shuffle or group_by_length of turnloom.stream",
    "data_seed": "seed of turnloom.stream",
    "auto_find_batch_size": "batch_size of turnloom.stream",
    "max_length": "max_length of the recipe",
    "packing": "packing of the recipe",
    "padding_free": "packing of the recipe",
}

if TYPE_CHECKING:
    _Base = transformers.Trainer
else:
    _Base = object


class StreamMixin(_Base):  # type: ignore[misc, valid-type]
    """Lets a subclass of `transformers.Trainer` take a `Stream` as its `train_dataset` or `eval_dataset`.

    The stream makes the batches. Its state goes into each checkpoint, and resuming reads no batch twice.

    Example:
        class Tuner(turnloom.StreamMixin, trl.SFTTrainer):
            pass
    """

    eval_dataset: Any
    compute_metrics: Any
    _resumed_steps: int | None = None
    _repeated_steps = 0  # of a resumed epoch that starts again
    _awaits_probe = _awaits_batch = _has_trees = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        given = dict(zip(_ARGUMENTS, arguments, strict=False)) | options
        streams = {name: given[name] for name in ("train_dataset", "eval_dataset") if _has_streams(given.get(name))}
        super().__init__(*map(_stand_in, arguments), **{name: _stand_in(value) for name, value in options.items()})
        self._has_default_collator = given.get("data_collator") is None
        for name, data in streams.items():
            setattr(self, name, _with_streams(getattr(self, name), data))
        if isinstance(self.train_dataset, Stream):
            self._adopt_settings(self.train_dataset, given.get("data_collator"))

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        """Train, as `transformers.Trainer` does. A checkpoint also gives the stream its place."""
        if isinstance(self.train_dataset, Stream):
            is_latest = resume_from_checkpoint is True
            checkpoint = get_last_checkpoint(self.args.output_dir) if is_latest else resume_from_checkpoint
            self.train_dataset.set_epoch(0)
            self._resumed_steps, self._repeated_steps = None, 0
            if checkpoint and Path(checkpoint).is_dir():
                self._resume(self.train_dataset, Path(checkpoint, _STATE_FILE))
        return super().train(resume_from_checkpoint, *arguments, **options)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, with one of ours the stream's tokenizer, and in a checkpoint the stream's state."""
        super().save_model(output_dir, _internal_call)
        lacks_tokenizer = isinstance(unwrapped(self.model), MpcBertModel) and self.processing_class is None
        if lacks_tokenizer and isinstance(self.train_dataset, Stream) and self.args.should_save:
            self.train_dataset.save_tokenizer(output_dir or self.args.output_dir)
        if isinstance(self.train_dataset, Stream) and output_dir and _internal_call and self.args.should_save:
            # Trainer reads ahead only within a step, so at a checkpoint all that was handed out has been trained on.
            stream = self.train_dataset
            saved = {"stream": stream.state_dict(), "rows_in_a_step": self._step_rows(stream)}
            if stream.num_rows is not None:
                batches = round((self.state.epoch or 0) % 1 * len(stream))
                saved["steps_of_the_epoch"] = batches // self.args.gradient_accumulation_steps
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            Path(output_dir, _STATE_FILE).write_text(json.dumps(saved, indent=2))

    def get_train_dataloader(self) -> Any:
        """The stream, less the columns that the model does not take."""
        if not isinstance(self.train_dataset, Stream):
            return super().get_train_dataloader()
        return TrainingLoader(self.train_dataset, self._columns_of(self.train_dataset))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """A stream is already at its place."""
        if isinstance(dataloader, TrainingLoader):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """For a stream, its first epoch."""
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not isinstance(data, Stream):
            return super().get_eval_dataloader(eval_dataset)
        return EvaluationLoader(data, self._columns_of(data))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """For a stream, its first epoch in the rows' own order."""
        if not isinstance(test_dataset, Stream):
            return super().get_test_dataloader(test_dataset)
        return EvaluationLoader(test_dataset, self._columns_of(test_dataset), in_order=True)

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

    def evaluate(self, eval_dataset: Any = None, *arguments: Any, **options: Any) -> Any:
        """Evaluate, as `transformers.Trainer` does."""
        if not _has_streams(eval_dataset):
            return super().evaluate(eval_dataset, *arguments, **options)
        # As the trainer's own, since a subclass would try to tokenize what it is passed.
        kept, self.eval_dataset = self.eval_dataset, eval_dataset
        try:
            return super().evaluate(None, *arguments, **options)
        finally:
            self.eval_dataset = kept

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        """The loop weighs each batch's loss by the batch size in the settings, so that is the stream's meanwhile."""
        kept = self.args.per_device_eval_batch_size
        if isinstance(dataloader, EvaluationLoader):
            self.args.per_device_eval_batch_size = dataloader.batch_size
        try:
            return super().evaluation_loop(dataloader, *arguments, **options)
        finally:
            self.args.per_device_eval_batch_size = kept

    def _init_training_state(self, *arguments: Any, **options: Any) -> Any:
        """Trainer divides its steps by an epoch's to find its place, and on other ranks an epoch may have one more."""
        place = super()._init_training_state(*arguments, **options)
        if self._resumed_steps is None:
            return place
        self.state.global_step -= self._repeated_steps  # or the run would end before the rows do
        return int(self.state.epoch), self._resumed_steps * self.args.gradient_accumulation_steps

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Steps that are taken again get their learning rates again, where the schedule is a function of the step."""
        super()._load_optimizer_and_scheduler(checkpoint)
        if self._repeated_steps and isinstance(self.lr_scheduler, LambdaLR):
            self.lr_scheduler.last_epoch -= self._repeated_steps + 1
            with warnings.catch_warnings(action="ignore"):  # that the optimizer has taken no step yet
                self.lr_scheduler.step()

    def _adopt_settings(self, stream: Stream, collator: object) -> None:
        batch_size = stream.batch_size
        for name, instead in _IDLE.items():
            value = getattr(self.args, name, None)
            is_the_streams = name == "per_device_train_batch_size" and value == batch_size
            if value != getattr(type(self.args), name, None) and not is_the_streams:
                _log.warning("%s has no effect on a stream. Use %s.", name, instead)
        if collator is not None:
            _log.warning("data_collator has no effect on a stream, whose batches are already tensors.")
        self.args.per_device_train_batch_size = self._train_batch_size = batch_size  # for logs and for DeepSpeed

    def _resume(self, stream: Stream, path: Path) -> None:
        afresh = "or set ignore_data_skip=True to start an epoch afresh"
        saved = json.loads(path.read_text()) if path.exists() else None
        if self.args.ignore_data_skip:
            stream.set_epoch(saved["stream"]["epoch"] + 1 if saved else 0)
        elif saved is None:
            raise StateError(f"{path.parent} has no {path.name}. Use a checkpoint of turnloom.Trainer, {afresh}.")
        elif saved["rows_in_a_step"] != self._step_rows(stream):
            raise StateError(
                f"{path.parent} counts steps of {saved['rows_in_a_step']} rows, and batch_size times ranks times "
                f"gradient_accumulation_steps is now {self._step_rows(stream)}. Make it the same again, {afresh}."
            )
        else:
            stream.load_state_dict(saved["stream"])
            self._resumed_steps = saved.get("steps_of_the_epoch")
            if stream.has_restarted and self._resumed_steps:
                self._resumed_steps, self._repeated_steps = 0, self._resumed_steps
            elif stream.has_restarted and self._resumed_steps == 0:  # the checkpoint is from the epoch's end
                stream.set_epoch(stream.epoch + 1)

    def _step_rows(self, stream: Stream) -> int:
        return int(stream.batch_size * stream.world_size * self.args.gradient_accumulation_steps)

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


class Trainer(StreamMixin, transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, with the same arguments, that also takes a `Stream` to train or evaluate on.

    Example:
        batches = turnloom.stream(talks, recipe, batch_size=32)
        turnloom.Trainer(model, TrainingArguments("run"), train_dataset=batches).train()
    """


def _has_streams(data: object) -> bool:
    return any(isinstance(each, Stream) for each in (data.values() if isinstance(data, dict) else [data]))


def _stand_in(data: Any) -> Any:
    """A row that counts as tokenized, for trainers that check and prepare their datasets when they are made."""
    if isinstance(data, Stream):
        return datasets.Dataset.from_dict({"input_ids": [[0, 0]], "labels": [[0, 0]]})
    return {name: _stand_in(each) for name, each in data.items()} if _has_streams(data) else data


def _with_streams(prepared: Any, given: Any) -> Any:
    if isinstance(given, dict):
        return {name: _with_streams(prepared[name], each) for name, each in given.items()}
    return given if isinstance(given, Stream) else prepared
