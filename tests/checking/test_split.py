import datasets
import pytest

import turnloom
from support import rows_of, sample, talk

SHARES = {"train": 0.8, "validation": 0.2}


def numbered(key):
    return rows_of(*(talk(["q", f"r {at}"], [1, 2]) | {"number": at} | key(at) for at in range(200)))


@pytest.mark.parametrize(
    "key",
    [
        lambda at: {"thread": at % 50, "group": at},
        lambda at: {"group": at % 50},
        lambda at: {"thread": f"t{at % 50}" if at % 2 else None, "group": at % 50},
        lambda at: {"utterances": ["hi", f"how do I mend part {at % 50}", f"r {at}"]},
        lambda at: {
            "utterances": None,
            "messages": [
                {"role": "system", "content": "you are a helpful and honest assistant"},
                {"role": "user", "content": f"how do I mend part {at % 50}"},
            ],
        },
    ],
)
def test_conversations_stay_together_and_no_row_is_lost(key):
    parts = turnloom.split(numbered(key), SHARES)
    train, validation = (list(parts[name]["number"]) for name in SHARES)
    assert isinstance(parts, datasets.DatasetDict)
    assert (len(train), sorted(train + validation), train) == (160, list(range(200)), sorted(train))
    assert not {at % 50 for at in train} & {at % 50 for at in validation}


def test_the_seed_decides_and_the_order_of_rows_does_not():
    rows = numbered(lambda at: {"thread": at % 50})
    first, shuffled, other = (
        set(turnloom.split(data, SHARES, seed=seed)["validation"]["number"])
        for data, seed in [(rows, 1), ({"all": rows.shuffle(0)}, 1), (rows, 2)]
    )
    assert first == shuffled != other


def test_a_part_knows_its_name_and_its_corpus(tmp_path):
    part = turnloom.split(sample("ubuntu-irc"), SHARES)["validation"]
    manifest = turnloom.build(part, turnloom.CrossEncoder(), tmp_path)
    assert (manifest["splits"]["validation"]["written"], manifest["corpus"]["name"]) == (10 * len(part), "ubuntu-irc")
    assert manifest["corpus"]["options"]["encoding"] == "utf-8"


def test_no_split_is_left_empty():
    parts = turnloom.split(numbered(lambda at: {"thread": min(at, 2)}), {"a": 0.01, "b": 0.98, "c": 0.01})
    assert sorted(parts.num_rows.values()) == [1, 1, 198]
    with pytest.raises(turnloom.InputError, match="1 conversations, too few"):
        turnloom.split(numbered(lambda at: {"thread": 0}), SHARES)


@pytest.mark.parametrize("shares", [{"train": 90, "test": 10}, {"train": 1, "test": 0}, [0.9, 0.1], {"a b": 1}, {}])
def test_bad_shares(shares):
    with pytest.raises(turnloom.SettingsError, match="add up to 1"):
        turnloom.split(sample("ubuntu-irc"), shares)


def test_streams_and_several_splits_are_refused():
    with pytest.raises(turnloom.SettingsError, match="without streaming"):
        turnloom.split(sample("ubuntu-irc", streaming=True), SHARES)
    with pytest.raises(turnloom.SettingsError, match="Pass one"):
        turnloom.split(sample("ubuntu-irc", split=None), SHARES)


def test_it_ends_the_leak_of_a_stock_split(shared):
    talks = turnloom.load_dataset("irc-disentanglement", data_dir=shared / "data/irc_disentanglement/dev")["train"]
    assert turnloom.check(talks.train_test_split(0.2, seed=0))["leakage"]["test"] > 0.4
    assert turnloom.check(turnloom.split(talks, SHARES))["leakage"]["validation"] < 0.06


def leaked(parts):
    train = {turn for turns in parts["train"]["utterances"] for turn in turns}
    return sum(turn in train for turns in parts["validation"]["utterances"] for turn in turns)


def test_rows_that_share_a_long_turn_stay_together_whatever_their_threads():
    def said(at):
        return [f"this is turn {at // 4 * 10 + at % 4 + turn} of the log" for turn in range(2)]

    parts = turnloom.split(numbered(lambda at: {"thread": at, "utterances": said(at)}), SHARES)
    assert (parts.num_rows, leaked(parts)) == ({"train": 160, "validation": 40}, 0)


def test_rows_that_share_a_short_message_of_a_chat_stay_together(tmp_path):
    lines = (f"{['Ola', 'Kim'][at % 2]},m{at},{at // 200 * 9000 + at * 10}" for at in range(2000))
    (tmp_path / "chat.csv").write_text("\n".join(["speaker,text,time", *lines]))
    talks = turnloom.load_dataset("messages", data_dir=tmp_path, split="train", assistant="Kim")
    parts = turnloom.split(talks, SHARES)
    assert (parts.num_rows, leaked(parts)) == ({"train": 8, "validation": 2}, 0)
    parts = turnloom.split(talks := turnloom.by_response(talks), SHARES)
    assert len(set(talks["thread"])) > 10  # so a thread's first rows have turns of the one before
    assert (parts.num_rows, leaked(parts)) == ({"train": 800, "validation": 200}, 0)


def test_a_stock_phrase_and_false_responses_join_nothing():
    def row(at):
        reply = f"the answer to question number {at // 2 + at % 2} is"
        return {"group": at // 2, "label": 1 - at % 2, "utterances": ["how may I help you today", f"q{at // 2}", reply]}

    assert turnloom.split(numbered(row), SHARES).num_rows == {"train": 160, "validation": 40}


@pytest.mark.parametrize("seed", range(8))
def test_a_large_conversation_does_not_fill_a_small_split(seed):
    parts = turnloom.split(numbered(lambda at: {"thread": max(at, 120)}), SHARES, seed=seed)
    assert len(parts["validation"]) == pytest.approx(40, abs=8)


def test_molwenis_overlapping_dialogues_do_not_leak(shared):
    (talks,) = turnloom.load_dataset("molweni", data_dir=shared / "data/molweni").values()
    parts = turnloom.split(talks, SHARES)
    assert turnloom.check(parts)["leakage"]["validation"] == 0
    assert len(parts["validation"]) == pytest.approx(0.2 * len(talks), rel=0.2)
