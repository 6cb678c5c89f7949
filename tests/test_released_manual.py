"""A program that follows the released manual keeps working.

`released_manual.json` holds the examples of release 0.2.0, by page. Those that today's manual still
shows unchanged, on any page, are run by `test_docs.py`.
"""

import json
import shlex

import click
import pytest

from helpers import ROOT
from keras_gibbs_cli.main import main

RELEASED = json.loads((ROOT / "tests" / "released_manual.json").read_text(encoding="utf-8"))
COMMANDS = sorted({line for page in RELEASED.values() for line in page["commands"]})
TODAY = "".join(
    page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
)


def is_still_shown(name):
    return all(f"```python\n{block}```" in TODAY for block in RELEASED[name]["python"])


@pytest.mark.parametrize("name", [name for name in RELEASED if not is_still_shown(name)])
def test_the_examples_of_a_page_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in RELEASED[name]["python"]:
        exec(compile(block, name, "exec"), names)


def parse(line):
    _, name, *arguments = shlex.split(line, comments=True)
    command = main.commands[name]
    return command.make_parser(click.Context(command)).parse_args(arguments)[0]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_has_its_flags(line):
    assert parse(line)


def test_a_flag_that_never_existed_is_noticed():
    with pytest.raises(click.NoSuchOption):
        parse("keras-gibbs train loans.csv --lable defaulted")
