import pytest
from xopen import zstd

from turnloom.errors import InputError

from .fixtures import as_csv, as_lines, column, read, stream, without_source, write


def comment(id, parent, post, body, author=None, subreddit="Tea"):
    fields = {"id": id, "parent_id": parent, "link_id": f"t3_{post}", "author": author or f"by_{id}", "body": body}
    return fields | {"created_utc": str(1_700_000_000 + int(id, 36)), "subreddit": subreddit}


COMMENTS = [
    comment("a1", "t3_p", "p", "green or black?"),
    comment("a2", "t3_q", "q", "my chain slips", subreddit="bikes"),
    comment("a3", "t1_a1", "p", "salt &amp; milk &gt; sugar&amp;#x200B; at ?a=1&copy=2"),
    comment("a4", "t1_a2", "q", "oil it, u/by_a2", subreddit="bikes"),
    comment("a5", "t1_a1", "p", "[deleted]", "[deleted]"),
    comment("a6", "t3_p", "p", "first!"),
    comment("a7", "t3_p", "p", "second!"),
]
ROWS = [["green or black?", "salt & milk > sugar at ?a=1&copy=2"], ["my chain slips", "oil it, @user"]]


@pytest.mark.parametrize(("corpus", "form"), [("reddit", as_lines), ("messages", as_lines), ("messages", as_csv)])
def test_posts_are_apart_and_links_hold(tmp_path, caplog, corpus, form):
    rows, counts = read(corpus, write(tmp_path / "comments", form(COMMENTS)))
    assert (column(rows, "utterances"), column(rows, "reply_to")) == (ROWS, [[-1, 0], [-1, 0]])
    assert (counts["skipped:no text"], counts["skipped:no reply link"]) == (1, 2)
    assert "could not be resolved" not in caplog.text


def test_submissions_and_months_in_dumps_with_a_long_window(tmp_path):
    post = {"id": "p", "title": "Tea", "selftext": "Which?", "author": "op", "created_utc": 1_600_000_000}
    dumps = {"RS_1": [post, post | {"id": "q", "selftext": "[removed]"}], "RC_1": COMMENTS[:2], "RC_2": COMMENTS[2:4]}
    for name, records in dumps.items():
        packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
        write(tmp_path / f"{name}.zst", packer.compress(as_lines(records).encode()) + packer.flush())
    rows, _ = read("reddit", tmp_path)
    assert column(rows, "utterances")[1::2] == [["Tea\n\nWhich?", *ROWS[0]], ["Tea", *ROWS[1]]]


def test_parents_as_numbers_and_nulls(tmp_path):
    clean = without_source(stream("reddit", write(tmp_path / "a.json", as_lines(COMMENTS))))
    odd = [c | {"parent_id": int(c["parent_id"][3:], 36) if "t1_" in c["parent_id"] else None} for c in COMMENTS]
    assert without_source(stream("reddit", write(tmp_path / "a.json", as_lines(odd[::-1])))) == clean


def test_choosing_subreddits(tmp_path, caplog):
    path = write(tmp_path / "a.json", as_lines(COMMENTS))
    rows, counts = read("reddit", path, subreddit="r/tea,cofee")
    assert (column(rows, "utterances"), counts["skipped:other subreddit"]) == (ROWS[:1], 2)
    assert "There is no subreddit cofee" in caplog.text
    with pytest.raises(InputError, match=r"no subreddit cofee.*The largest: tea, bikes"):
        stream("reddit", path, subreddit="cofee")
