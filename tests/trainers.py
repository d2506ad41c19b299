"""A tiny model and stream for real trainers. Run as a script, it is the two ranks of `test_two_processes.py`."""

import json
import os
import sys
from pathlib import Path

import accelerate
import torch
import transformers

import turnloom
from support import number_in, numbered_talks


def masked_stream(toy, kind="cached", **options):
    """39 rows, so 10 batches of 4."""
    data, recipe = numbered_talks(range(39)), turnloom.MpcBert(tokenizer=toy, objectives=["mlm", "rur"])
    if kind == "raw":
        data = data.to_iterable_dataset(2)
    elif kind == "grouped mixture":
        data = turnloom.mix({"a": data.take(20), "b": data.skip(20)}, {"a": 3, "b": 2})
        options |= {"padding": "longest", "group_by_length": True}
    return turnloom.stream(data, recipe, **{"batch_size": 4} | options)


def rows_in(batch):
    """Each row's number and masks."""
    return list(zip(map(number_in, batch["input_ids_ar_msr_pcd"]), batch["masked_lm_positions"].tolist(), strict=True))


class Masked(torch.nn.Module):
    """Guesses the first masked token from all tokens, and keeps the rows that it has seen."""

    def __init__(self, dropout=0.3):
        super().__init__()
        torch.manual_seed(0)
        self.layers, self.seen = torch.nn.Sequential(torch.nn.EmbeddingBag(40, 40), torch.nn.Dropout(dropout)), []

    def forward(self, **batch):
        self.seen.append(rows_in(batch))
        loss = torch.nn.functional.cross_entropy(self.layers(batch["input_ids_mlm_nsp"]), batch["masked_lm_ids"][:, 0])
        return {"loss": loss, "numbers": torch.tensor([number for number, _ in self.seen[-1]])}


def arguments(output, kind=transformers.TrainingArguments, **settings):
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "bf16": False, "logging_strategy": "steps"}
    return kind(output_dir=str(output), **quiet | {"learning_rate": 0.1} | settings)


def tiny_encoder(kind, folder, tokenizer):
    """Saves a random checkpoint as the real ones are: BERT with both its heads, the others for masked tokens."""
    loaded = turnloom.MpcBert(tokenizer=tokenizer).tokens
    ids = {f"{role}_token_id": loaded.find(role) for role in ("pad", "bos", "eos", "cls", "sep")}
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": loaded.backend.get_vocab_size(), "type_vocab_size": 2 if kind == "bert" else 1}
    torch.manual_seed(0)
    auto = transformers.AutoModelForPreTraining if kind == "bert" else transformers.AutoModelForMaskedLM
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **ids, **sizes))
    for weights in model.parameters():  # so that no bias or norm is what a new one would be
        weights.data += torch.randn_like(weights) / 20
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=loaded.backend, **loaded.config).save_pretrained(folder)
    return str(folder)


def tiny_decoder(kind, **options):
    kinds = {"qwen3_5_text": ["linear_attention", "full_attention"], "lfm2": ["conv", "full_attention"]}
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"num_key_value_heads": 2, "vocab_size": 300, "bos_token_id": 0, "eos_token_id": 1}
    sizes |= {"layer_types": kinds[kind]} if kind in kinds else {}
    sizes |= {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8} if "moe" in kind else {}
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes | options))


def over_uneven_shards(folder, toy, streaming):
    """The numbers of each batch's rows. A rank with a step more than the other would hang."""
    talks, seen = turnloom.load_dataset("ubuntu-irc", data_dir=folder, streaming=streaming), []
    for batch in turnloom.stream(talks, turnloom.MpcBert(tokenizer=toy), batch_size=4):
        torch.distributed.all_reduce(torch.ones(1))
        seen.append([number for number, _ in rows_in(batch)])
    return seen


def one_rank(rank, toy, folder):
    os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(rank)
    train, raw = masked_stream(toy, "grouped mixture", batch_size=2), masked_stream(toy, "raw", batch_size=19)
    assert not torch.distributed.is_initialized()
    settings = {"ddp_backend": "gloo", "max_steps": 7, "save_steps": 3, "gradient_accumulation_steps": 2}
    whole, resumed = Masked(), Masked()
    turnloom.Trainer(whole, arguments(folder / "run", **settings), train_dataset=train).train()
    trainer = turnloom.Trainer(resumed, arguments(folder / "again", **settings), train_dataset=train)
    trainer.train(str(folder / "run/checkpoint-3"))
    found = {"trained": list(whole.seen), "is_same": all(map(torch.equal, whole.parameters(), resumed.parameters()))}

    odd = Masked()  # 39 rows leave one for two ranks
    settings = arguments(folder / "odd", ddp_backend="gloo", max_steps=39, save_steps=39)
    turnloom.Trainer(odd, settings, train_dataset=masked_stream(toy, batch_size=1)).train()
    found["odd"] = [number for batch in odd.seen[:19] for number, _ in batch]

    trainer.label_names = ["masked_lm_ids"]
    found["predicted"] = trainer.predict(raw).predictions.tolist()  # the last global batch has one row for two ranks

    accelerator = accelerate.Accelerator(cpu=True)
    found["looped"] = [rows_in(batch) for batch in accelerator.prepare(masked_stream(toy))]
    found["uneven"] = [over_uneven_shards(folder / "shards", toy, streaming) for streaming in (False, True)]
    prepared = accelerate.data_loader.prepare_data_loader(torch.utils.data.DataLoader(train, batch_size=1))
    try:
        next(iter(prepared))
    except turnloom.SettingsError as error:
        found["refusal"] = str(error)
    (folder / f"{accelerator.process_index}.json").write_text(json.dumps(found))
    accelerator.end_training()


if __name__ == "__main__":
    assert turnloom.Trainer  # imported once, before the fork, since that takes longer than the rest
    torch.multiprocessing.start_processes(one_rank, (sys.argv[1], Path(sys.argv[2])), 2, start_method="fork")
