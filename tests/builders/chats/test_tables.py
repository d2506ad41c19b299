"""Common tables, read with no flags."""

import pytest

from turnloom.errors import InputError

from .fixtures import as_lines, column, read, stream, write


@pytest.fixture
def rows_of(tmp_path):
    return lambda text, **options: read("messages", write(tmp_path / "chat.csv", text), **options)[0]


@pytest.fixture
def texts_of(rows_of):
    return lambda text, **options: ["".join(turns) for turns in column(rows_of(text, **options), "utterances")]


def test_no_id_and_an_addressee(rows_of):
    text = "dialogueID,from,to,text\n7,kim,,a\n7,lee,kim,b\n7,kim,Lee,c\n8,kim,ravi,ok\n8,ravi,zed,ok\n"
    _, first, second = rows_of(text, linked_only=False)
    assert [first[name] for name in ("speakers", "addressees", "reply_to")] == [[1, 2, 1], [-1, 1, 2], [-1, 0, 1]]
    assert (second["addressees"], second["reply_to"]) == ([2, -1], [-1, -1])
    assert rows_of(text, linked_only=True)[1:] == rows_of(text)[1:] == [first]


def test_support_tweets(rows_of, caplog):
    text = """tweet_id,author_id,inbound,created_at,text,response_tweet_id,in_response_to_tweet_id
2,TeaHelp,False,Tue Oct 31 22:10:47 +0000 2017,@4100 boil &amp; wait,,1
1,4100,True,Tue Oct 31 22:08:27 +0000 2017,@TeaHelp cold tea,2,
3,4200,True,Tue Oct 31 22:11:00 +0000 2017,@TeaHelp hello,,
4,4300,True,Tue Oct 31 22:12:00 +0000 2017,@TeaHelp hi,,
"""
    assert column(rows_of(text), "utterances") == [["@user cold tea", "@user boil & wait"]]
    assert "looks like" not in caplog.text


def test_no_row_of_a_dialogue_jumps_over_a_turn(texts_of):
    said = ["Ola,a", "Pia,b", "Ola,c", "Pia,d", 'Ola,"Pia, e"', "Pia,f", "Ola,g"]
    assert texts_of("\n".join(["speaker,text", *said])) == ["abcdefg"[:end] for end in range(2, 8)]


TIMES = {
    "apart": ("date,time", "2024-03-14,17:00", "2024-03-14,17:01", "2024-03-14,9:00", "2024-03-14,9:01"),
    "apart, pm": ("Date,Time", "3/14/24,5:00 PM", "3/14/24,5:01 PM", "3/14/24,9:00 AM", "3/14/24,9:01 AM"),
    "sheet": ("date,time", "45365,0.7", "45365,0.701", "45365,09:00", "45365,09:01"),
    "whole beside": ("date,time", *(f"2024-03-14,{1710400000 + step}" for step in (29000, 29001, 0, 1))),
    "compact": ("timestamp", "20240314170000", "20240314170100", "20240314090000", "20240314090100"),
    "order from others": ("date", "13/02/2024 09:00", "13/02/2024 09:01", "01/02/2024 23:55", "02/02/2024 00:05"),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_times_order_and_part(texts_of, times):
    lines = map(",".join, zip(times, ["speaker,text", "kim,c", "lee,d", "kim,a", "lee,b"], strict=True))
    assert texts_of("\n".join(lines)) == ["ab", "cd"]


def test_a_format_for_the_date_alone_or_with_the_clock(texts_of):
    text = "date,time,speaker,text\n02/02/2024,00:05,lee,b\n01/02/2024,23:55,kim,a\n"
    assert texts_of(text, time_format="%d/%m/%Y") == texts_of(text, time_format="%d/%m/%Y %H:%M") == ["ab"]


def test_clocks_with_no_date_follow_the_file(texts_of):
    assert texts_of("time,speaker,text\n23:50,kim,a\n00:05,lee,b\n08:00,kim,c\n08:01,lee,d\n") == ["ab", "cd"]
    with pytest.raises(InputError, match=r"line 3: the time has no date.*--time-column ''"):
        texts_of("time,speaker,text\n2024-03-14 23:50,kim,a\n00:05,lee,b\n")


def test_two_columns_for_the_speaker(rows_of, caplog):
    text = "user_id,sender,text\nu1,user,a\nu1,bot,b\nu1,user,c\nu1,bot,d\n"
    assert column(rows_of(text), "speakers")[-1] == [1, 2, 1, 2]
    assert "--speaker-column 'user_id' or --speaker-column 'sender'" in caplog.text
    assert column(rows_of(text, speaker_column="user_id", linked_only=False), "speakers") == [[1, 1, 1, 1]]
    assert column(rows_of("user_id,name,text\n1,kim,a\n2,lee,b\n1,kimmy,c\n"), "speakers")[-1] == [1, 2, 1]


def test_names_in_another_case_are_one_person_but_ids_are_not(rows_of):
    assert column(rows_of("speaker,text\nAna,a\nBo,b\nANA ,c\n"), "speakers")[-1] == [1, 2, 1]
    assert column(rows_of("user_id,text\naB,a\nAb,b\n"), "speakers") == [[1, 2]]


def test_ids_that_start_again(texts_of, caplog):
    mixed = "id,speaker,text,reply_to,{}\n1,kim,a,,x\n1,ola,c,,y\n2,lee,b,1,x\n2,pia,d,1,y\n"
    assert texts_of(mixed.format("chat_name")) == texts_of(mixed.format("z"), conversation_column="z") == ["ab", "cd"]
    with pytest.raises(InputError, match=r"line 5: .*several messages.*--conversation-column"):
        texts_of(mixed.format("z"))
    assert texts_of("id,speaker,text,reply_to\n1,kim,a,\n2,lee,b,1\n1,ola,c,\n2,pia,d,1\n") == ["ab", "cd"]
    assert "4 messages share their ids" in caplog.text


@pytest.mark.parametrize(("more", "parent"), [("reply_to", "1"), ("other", "")])
def test_a_thread_id_that_is_empty_on_the_root(rows_of, more, parent):
    text = f"id,speaker,text,thread_id,{more}\n1,kim,a,,\n2,lee,b,1,{parent}\n3,ola,c,1,{parent}\n"
    assert column(rows_of(text), "reply_to") == [[-1, 0], [-1, 0, 0]]


def test_threads_in_a_channel_stay_apart(texts_of):
    assert texts_of("channel,thread_id,user,text\nc,x,kim,a\nc,y,lee,c\nc,x,ola,b\nc,y,pia,d\n") == ["ab", "cd"]


@pytest.mark.parametrize(
    "text",
    [
        "id,speaker,text,reply_to,date\n3,kim,c,2,2024-03-14\n2,lee,b,1,2024-03-14\n1,kim,a,,2024-03-14\n",
        "id,speaker,text,reply_to\nx,kim,c,z\nz,lee,b,y\ny,kim,a,\n",
        "id,speaker,text\n10,kim,c\n9,lee,b\n8,kim,a\n",
    ],
)
def test_newest_first(texts_of, text):
    assert texts_of(text)[-1] == "abc"


@pytest.mark.parametrize(
    ("names", "first", "second", "advice"),
    [
        ("Answer To", "", "1", "--reply-column 'Answer To'"),
        ("parent_id,replyTarget", ",", ",1", "--reply-column 'replyTarget', or --reply-column 'parent_id'"),
        ("Episode", "1", "2", "--conversation-column 'Episode'"),
        ("channel,session", "c,1", "c,2", "--conversation-column 'session', or --conversation-column 'channel'"),
        ("posted_on", "2024-01-01", "2024-01-02", "--time-column 'posted_on'"),
    ],
)
def test_a_column_that_looks_useful_is_not_ignored_quietly(rows_of, caplog, names, first, second, advice):
    text = f"id,speaker,text,{names}\n1,kim,a,{first}\n2,lee,b,{second}\n"
    rows_of(text)
    assert advice in caplog.text
    caplog.clear()
    rows_of(text, **{advice.split()[0][2:].replace("-", "_"): advice.split("'")[1]})
    assert "looks like" not in caplog.text


def test_replies_need_ids(rows_of):
    with pytest.raises(InputError, match=r"'reply_to' names messages.*--id-column"):
        rows_of("speaker,text,reply_to\nkim,a,\nlee,b,1\n")


def test_json_with_a_list_for_each_chat_and_records_with_no_text(tmp_path):
    said = [
        {"author": {"id": 1, "name": "kim"}, "text": "a"},
        {"author": {"id": 2}},
        {"author": {"id": 2}, "text": "b"},
    ]
    rows = stream("messages", write(tmp_path / "x.json", as_lines([{"messages": said}] * 2)))
    assert column(rows, "utterances") == [["a", "b"]] * 2
    with pytest.raises(InputError, match=r"line 1: there is no column 'text'. Check --text-column"):
        stream("messages", write(tmp_path / "x.json", as_lines([{"author": "kim", "said": "a"}])))
