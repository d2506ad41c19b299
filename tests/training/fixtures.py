import itertools

from support import write_json_lines


def record(number):
    """Its first turn spells its number, so that a row can be told in any batch."""
    name = f"{chr(97 + number // 26)} {chr(97 + number % 26)}"
    turns = {"context": [name, "c d e f g h i j"], "answer": f"{name} k l m n", "relation_at": [[1, 0]], "ans_idx": 0}
    return turns | {"ctx_spk": [1, 2], "ctx_adr": [-1, 1], "ans_spk": 3, "ans_adr": 1}


def write_uneven_shards(folder):
    """29 rows of `ubuntu-irc`."""
    folder.mkdir(exist_ok=True)
    count = itertools.count()
    for shard, size in enumerate((13, 5, 11)):
        write_json_lines(folder / f"train-{shard}.json", map(record, itertools.islice(count, size)))
    return folder
