"""The arguments, data and trainer that MPC-BERT's pretraining and fine-tuning share."""

import argparse
from pathlib import Path
from typing import Any

import transformers
from mpc_bert_model import MODEL, MpcBert

import turnloom


def arguments(description: str | None, learning_rate: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder with train and validation files, and perhaps test")
    parser.add_argument("--corpus", default="irc-disentanglement")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=learning_rate)
    return parser


def linked_rows(args: argparse.Namespace) -> Any:
    """With no test split, the validation split serves as one, and checkpoints are chosen on a part of train."""
    talks = turnloom.load_dataset(args.corpus, data_dir=args.data)
    talks = talks.filter(lambda parents: parents[-1] >= 0, input_columns="reply_to")
    if "test" in talks:
        return talks
    return turnloom.split(talks["train"], {"train": 0.98, "validation": 0.02}) | {"test": talks["validation"]}


def batches(talks: Any, split: str, recipe: turnloom.Recipe, args: argparse.Namespace) -> turnloom.Stream:
    return turnloom.stream(
        talks, recipe, split=split, batch_size=args.batch_size, padding="longest", group_by_length=True
    )


def trained(
    model: MpcBert, talks: Any, recipe: turnloom.Recipe, metrics: Any, args: argparse.Namespace, **settings: Any
) -> turnloom.Trainer:
    """Validates four times, and keeps the best checkpoint. A second run goes on from the last one."""
    training = transformers.TrainingArguments(
        num_train_epochs=args.epochs,
        learning_rate=args.learning_rate,
        warmup_steps=0.1,
        eval_strategy="steps",
        eval_steps=0.25,
        save_steps=0.25,
        save_total_limit=2,
        load_best_model_at_end=True,
        report_to="none",
        **settings,
    )
    train, validation = (batches(talks, split, recipe, args) for split in ("train", "validation"))
    trainer = turnloom.Trainer(model, training, train_dataset=train, eval_dataset=validation, compute_metrics=metrics)
    trainer.train(resume_from_checkpoint=any(Path(training.output_dir).glob("checkpoint-*")))
    return trainer
