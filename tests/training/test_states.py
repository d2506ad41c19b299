"""A state tells a changed release from changed data or settings."""

import pytest

import turnloom
from turnloom.processing.messages.rows import RowMaker

CHAT = "id,user,text,reply_to\n1,ann,a,\n2,bob,b,1\n3,cy,c,1\n4,ann,d,2\n"


@pytest.fixture(params=["cached", "raw"])
def opened(request, toy, tmp_path):
    def opened(text=CHAT, cache="first", **settings):
        (tmp_path / "chat.csv").write_text(text)
        how = {"streaming": request.param == "raw", "cache_dir": tmp_path / cache, "split": "train"}
        talks = turnloom.load_dataset("messages", data_files=tmp_path / "chat.csv", **how)
        return turnloom.stream(talks, turnloom.Addressee(tokenizer=toy, **settings), batch_size=1)

    return opened


@pytest.fixture
def state(opened):
    batches = opened()
    batches.set_epoch(3)
    next(iter(batches))
    return batches.state_dict()


def rest(batches, state):
    batches.load_state_dict(state)
    return batches.epoch, sum(1 for _ in batches)


def test_another_release_with_the_same_rows_resumes(opened, state, caplog):
    assert rest(opened(), state | {"release": "earlier"}) == (3, 2)
    assert "starts again" not in caplog.text


@pytest.mark.parametrize("release", [{}, {"release": "earlier"}])
def test_other_files_are_refused_in_any_release(release, opened, state):
    with pytest.raises(turnloom.StateError, match="other data"):
        opened(CHAT + "5,bob,e,4\n").load_state_dict(state | release)


def test_a_release_that_reads_the_same_files_otherwise_starts_the_epoch_again(opened, state, monkeypatch, caplog):
    cast = RowMaker._cast
    monkeypatch.setattr(RowMaker, "_cast", lambda *given: cast(*given)._replace(speakers=cast(*given).speakers + 1))
    assert rest(opened(cache="second"), state | {"release": "earlier"}) == (3, 3)
    assert "Epoch 3 starts again" in caplog.text


def test_another_setting_is_named_and_another_default_is_noticed(opened, state, caplog):
    with pytest.raises(turnloom.StateError, match=r"other settings \(max_utr_num\)"):
        opened(max_utr_num=5).load_state_dict(state)
    earlier = state | {"release": "earlier", "settings": state["settings"] | {"graph": "its old default"}}
    assert rest(opened(), earlier) == (3, 3)
    assert "other values of graph" in caplog.text
