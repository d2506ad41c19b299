"""Linking, cleaning and cutting give the same rows and counts however their chats are shared out."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnloom
from support import rows_of
from turnloom._cache.provenance import Provenance


class Remote(ThreadPoolExecutor):
    """As a cluster does, it passes on only what can be pickled."""

    tasks = 0

    def submit(self, *call):
        self.tasks += 1
        function, *arguments = pickle.loads(pickle.dumps(call))
        return super().submit(lambda: pickle.loads(pickle.dumps(function(*arguments))))


@pytest.fixture
def messages(monkeypatch):
    monkeypatch.setattr("turnloom._catalog.chat_batches.BATCH_ROWS", 12)

    def message(chat, at):
        speaker, other = (["Annika", "Boris", "Chiara"][(at + shift) % 3] for shift in (0, 2))
        link = {"id": str(at), "parent": str(at - 1) if at % 2 else None}
        return {"chat": chat, "speaker": speaker, "text": f"{other}: note {chat} {at} to x{at}@example.org", **link}

    return rows_of(*(message(chat, at) for chat in range(8) for at in range(40 if chat == 3 else 6)))


def outcome(step, messages, folder, **options):
    rows = step(messages, cache_dir=folder, **options)
    return rows.to_list(), Provenance.of(rows).counts()


@pytest.mark.parametrize("step", [turnloom.cut, turnloom.link, turnloom.clean])
def test_threads_and_a_cluster_change_nothing(step, messages, tmp_path):
    expected = outcome(step, messages, tmp_path / "alone", num_proc=1)
    assert all(expected)
    assert outcome(step, messages, tmp_path / "threads", num_proc=3) == expected
    with Remote(2) as executor:
        assert outcome(step, messages, tmp_path / "cluster", executor=executor) == expected
    assert executor.tasks > 3


@pytest.mark.parametrize("most", [1, 3000])
def test_what_is_too_large_for_a_task_is_cut_by_the_caller(most, messages, tmp_path, monkeypatch):
    expected = outcome(turnloom.cut, messages, tmp_path / "alone", num_proc=1)
    monkeypatch.setattr("turnloom._catalog.tasks.MOST_BYTES", most)
    assert outcome(turnloom.cut, messages, tmp_path / "threads", num_proc=2) == expected


def test_an_error_in_a_task_names_its_rows(messages):
    broken = messages.map(lambda row: {"position": int(row["id"]) * (row["chat"] != 5)})
    with Remote(2) as executor, pytest.raises(turnloom.InputError, match="same chat and position"):
        turnloom.cut(broken, executor=executor)
