"""A report as Markdown for a model card. It has no figures, which would need files beside it."""

import re
from collections.abc import Sequence

from keras_gibbs.report import blocks
from keras_gibbs_core.printing import printable

# Not every dialect lets a backslash escape these.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "~": "&#126;"})
_MARKUP = re.compile(
    r"""[\\`*\[\]{}|#]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore inside a word is no emphasis
    | (?<=www)\.                  # the start of a link
    | ^[-+](?!\d)                 # the start of a list""",
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_LINK_OR_EMOJI = re.compile(r":(?=\S)")


def escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    text = _NUMBERED.sub(r"\1\\\2", text).translate(_ENTITIES)
    return _LINK_OR_EMOJI.sub("&#58;", text)


def render(title: str, sections: Sequence[blocks.Section]) -> str:
    parts = [f"# {escaped(title)}"]
    for section in sections:
        body = [text for block in section.blocks if (text := _block(block))]
        if body and section.title:
            parts.append(f"## {escaped(section.title)}")
        parts += body
    return "\n\n".join(parts) + "\n"


def _block(block: blocks.Block) -> str:
    match block:
        case blocks.Paragraph(text, lead, tone):
            line = f"**{escaped(lead)}** {escaped(text)}" if lead else escaped(text)
            return f"> {line}" if tone in ("verdict", "caution") else line
        case blocks.Subheading(text):
            return f"### {escaped(text)}"
        case blocks.Bullets(items):
            return "\n".join(f"- {escaped(item)}" for item in items)
        case blocks.Table(header, rows, numeric):
            rule = ["---:" if at in numeric else "---" for at in range(len(header))]
            lines = [map(escaped, header), rule, *(map(escaped, row) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        case blocks.Example(name, lines):
            return f"- **{escaped(name)}:** {escaped(' '.join(lines))}"
        case blocks.Chart():
            return ""
