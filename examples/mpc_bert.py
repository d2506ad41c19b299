"""Pretrain MPC-BERT, fine-tune it and a plain encoder on its tasks, and print their scores as a table.

python examples/mpc_bert.py --data irc-disentanglement/data --output runs
"""

import argparse
from pathlib import Path
from typing import Any

import transformers

import turnloom
from turnloom import models

# Each task's recipe, model, options of the corpus, and figures. The first figure picks the checkpoint.
TASKS: dict[str, Any] = {
    "addressee": (turnloom.Addressee, models.MpcBertForAddressee, {}, ["P@1", "Acc"]),
    "addressee-in-log": (turnloom.Addressee, models.MpcBertForAddressee, {"log_order": True}, ["P@1", "Acc"]),
    "speaker": (turnloom.Speaker, models.MpcBertForSpeaker, {}, ["P@1"]),
    "response": (turnloom.CrossEncoder, models.MpcBertForResponseSelection, {}, ["R@1", "R2@1"]),
}


def splits(args: argparse.Namespace, **options: Any) -> Any:
    """With no test split, the validation split serves as one, and checkpoints are chosen on a part of train."""
    talks = turnloom.load_dataset(args.corpus, data_dir=args.data, **options)
    if "test" in talks:
        return talks
    return turnloom.split(talks["train"], {"train": 0.98, "validation": 0.02}) | {"test": talks["validation"]}


def scores(model: Any, talks: Any, recipe: Any, args: argparse.Namespace, run: str, rate: float, figure: str) -> Any:
    """Validates four times, and saves and tests the best checkpoint. A second run goes on from the last one."""
    train, validation, test = (
        turnloom.stream(talks, recipe, split=split, batch_size=32, padding="longest", group_by_length=True)
        for split in ("train", "validation", "test")
    )
    schedule = {"num_train_epochs": args.epochs, "learning_rate": rate, "warmup_steps": 0.1}
    best = {"eval_strategy": "steps", "eval_steps": 0.25, "save_steps": 0.25, "metric_for_best_model": figure}
    settings = transformers.TrainingArguments(args.output / run, load_best_model_at_end=True, **schedule, **best)
    trainer = turnloom.Trainer(model, settings, train_dataset=train, eval_dataset=validation)
    trainer.train(resume_from_checkpoint=any((args.output / run).glob("checkpoint-*")))
    trainer.save_model()
    return trainer.evaluate(test)


def table_rows(task: str, args: argparse.Namespace) -> list[str]:
    recipe_class, model_class, options, figures = TASKS[task]
    talks, recipe, found = splits(args, **options), recipe_class(tokenizer=args.model), []
    for load, start in [
        (model_class.from_encoder, args.model),
        (model_class.from_pretrained, args.output / "mpc-bert"),
    ]:
        transformers.set_seed(0)
        found.append(scores(load(start), talks, recipe, args, f"{task}-{load.__name__}", 2e-4, figures[0]))
    [rules] = turnloom.check({"test": talks["test"]}, recipe)["baselines"]["test"].values()
    chance, rule = rules.pop("chance"), max(rules, key=lambda name: rules[name][figures[0]])
    return [
        f"| {task} {name} | {chance[name]:.3f} | {rules[rule][name]:.3f} ({rule}) | "
        f"{found[0][f'eval_{name}']:.3f} | {found[1][f'eval_{name}']:.3f} |"
        for name in figures
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="a folder with train and validation files, and perhaps test")
    parser.add_argument("--corpus", default="irc-disentanglement")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--epochs", type=float, default=0.5)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    args = parser.parse_args()

    transformers.set_seed(0)
    model = models.MpcBertForPreTraining.from_encoder(args.model)
    print(scores(model, splits(args), turnloom.MpcBert(tokenizer=args.model), args, "mpc-bert", 5e-4, "loss"))
    rows = [row for task in args.tasks for row in table_rows(task, args)]
    print("| task | chance | best rule with no text | BERT | with pretraining |", "|---" * 5 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
