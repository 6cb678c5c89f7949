import html
import random
import re

import pytest
from markdown_it import MarkdownIt

from keras_gibbs.report import blocks, markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[](){}<>|#!&$~:-+=.\"' 1a", "&amp;", "<b>", "1. ", "](x)", "__", "    "]


def everywhere(text):
    body = [
        blocks.Paragraph(text),
        blocks.Paragraph(text, tone="verdict"),
        blocks.Bullets([text]),
        blocks.Table([text, "b"], [[text, "d"]]),
    ]
    return PARSER.render(markdown.render(text, [blocks.Section(text, body)]))


def test_any_text_is_rendered_as_itself_in_every_place():
    generator = random.Random(0)
    plain = everywhere("TEXT")
    for _ in range(300):
        text = "".join(generator.choices(PIECES, k=generator.randint(1, 6))).strip() or "a"
        spelt = html.escape(text, quote=False).replace('"', "&quot;")
        assert everywhere(text) == plain.replace("TEXT", spelt), text


@pytest.mark.parametrize("text", ["https://example.com", "www.example.com", ":tada:", "{{ x }}"])
def test_what_a_hub_would_turn_into_a_link_an_emoji_or_a_template_is_broken_up(text):
    assert not re.search(r"://|www\.|:\w+:|\{\{", markdown.escaped(text))


def test_a_line_break_and_a_mark_of_direction_are_spelt_out():
    assert "<p>a\\n# b\\u202e</p>" in everywhere("a\n# b\u202e")


def test_plain_names_stay_readable_in_the_source():
    assert markdown.escaped("card_arrival: 5.2% (3 of 58)") == "card_arrival: 5.2% (3 of 58)"
