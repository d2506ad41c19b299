"""`turnloom.StreamMixin` and `turnloom.Trainer`. Importing this imports torch."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import datasets
import transformers
from torch.optim.lr_scheduler import LambdaLR
from transformers.trainer_utils import get_last_checkpoint

from turnloom._training.model_fit import (
    unwrapped,
)
from turnloom._training.stream import Stream
from turnloom._training.trainer_checks import CheckedTrainer
from turnloom._training.trainer_loaders import EvaluationLoader, TrainingLoader
from turnloom.errors import StateError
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


class StreamMixin(CheckedTrainer):
    """Lets a subclass of `transformers.Trainer` take a `Stream` as its `train_dataset` or `eval_dataset`.

    The stream makes the batches. Its state goes into each checkpoint, and resuming reads no batch twice.

    Example:
        class Tuner(turnloom.StreamMixin, trl.SFTTrainer):
            pass
    """

    eval_dataset: Any
    _resumed_steps: int | None = None
    _repeated_steps = 0  # of a resumed epoch that starts again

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
