import html

import pytest

import turnloom
from support import rows_of, sample, talk


def test_rows_display_as_a_page_and_print_as_text(tmp_path):
    talks, recipe = rows_of(talk(['"><b>tea', "yes"], [1, 2])), turnloom.Chat(style="messages")
    turnloom.build(talks, recipe, tmp_path)
    for shown in (turnloom.show(talks, recipe), turnloom.show(tmp_path)):
        assert '"><b>tea' in str(shown)
        page = html.unescape(shown._repr_html_().split('"')[1])
        assert "&lt;b&gt;tea" in page
        assert "Row 0" in page
        assert "labels sane" not in page


def test_what_cannot_be_shown_is_refused():
    with pytest.raises(turnloom.SettingsError, match="a dataset and a recipe"):
        turnloom.show(sample("ubuntu-irc"))
    with pytest.raises(turnloom.SettingsError, match="without streaming"):
        turnloom.show(sample("ubuntu-irc", streaming=True), turnloom.Speaker())
