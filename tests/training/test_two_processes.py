import json
import os
import socket

import turnloom
from support import ROOT, run_python
from trainers import Masked, arguments, masked_stream, rows_in

from .fixtures import write_uneven_shards


def joined(first, second):
    return [[tuple(row) for row in one + other] for one, other in zip(first, second, strict=True)]


def test_trainer_accelerate_and_a_plain_loop_on_gloo(toy, tmp_path):
    write_uneven_shards(tmp_path / "shards")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    environment = os.environ | group | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}  # the loopback interface
    run_python(ROOT / "tests/trainers.py", toy, tmp_path, env=environment)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")

    alone = masked_stream(toy, "grouped mixture")
    expected = [rows_in(batch) for _ in range(2) for batch in alone][:14]
    assert joined(first["trained"], second["trained"]) == expected
    assert (first["is_same"], second["is_same"]) == (True, True)
    assert sorted(first["odd"] + second["odd"]) == sorted(first["predicted"]) == list(range(39))
    assert joined(first["looped"], second["looped"]) == list(map(rows_in, masked_stream(toy, batch_size=8)))
    assert "Loop over the stream itself" in first["refusal"]
    for one, other in zip(first["uneven"], second["uneven"], strict=True):
        assert len(one) == len(other) == 4
        assert sorted(number for batch in one + other for number in batch) == list(range(29))

    model, settings = Masked(), arguments(tmp_path / "alone", max_steps=7, gradient_accumulation_steps=2)
    turnloom.Trainer(model, settings, train_dataset=alone).train(str(tmp_path / "run/checkpoint-3"))
    assert model.seen == expected[6:]  # on one rank, from the checkpoint of two

    # An epoch had 19 steps on two ranks, and has 20 on one.
    model, settings = Masked(), arguments(tmp_path / "odd alone", max_steps=42, save_strategy="no")
    trainer = turnloom.Trainer(model, settings, train_dataset=masked_stream(toy, batch_size=2))
    trainer.train(str(tmp_path / "odd/checkpoint-39"))
    alone = masked_stream(toy, batch_size=2)
    assert model.seen == [rows_in(batch) for _ in range(3) for batch in alone][41:44]
    assert trainer.state.epoch == 2.2
