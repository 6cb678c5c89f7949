"""Run the benchmarks that the docs name, and put what each prints into its page.

A page names one like this, and whatever stood between the two lines is replaced:

    <!-- output of benchmarks/fit.py -->
    <!-- end of output -->
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

from keras_gibbs_core import files

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"<!-- output of (?P<command>benchmarks/[^\n]+?) -->\s*"
    r"(?P<output>.*?)<!-- end of output -->",
    re.DOTALL,
)
MACHINE = re.compile(r"(?P<machine>Measured on [^\n]*\n)?(?P<tables>.*)", re.DOTALL)


def with_output(text: str, command: str, output: str) -> str:
    """The page's text, with `output` in the block of `command`.

    A line that names the machine holds until the next one, so it is written only where it changes.
    """
    measured_on = last_named = None

    def rewritten(block: re.Match[str]) -> str:
        nonlocal measured_on, last_named
        machine, tables = MACHINE.match(block["output"]).groups()
        machine = measured_on = machine or measured_on
        if block["command"] == command:
            machine, tables = MACHINE.match(output.lstrip()).groups()
        if not tables:
            return block[0]
        line = f"{machine}\n" if machine and machine != last_named else ""
        last_named = machine or last_named
        start = f"<!-- output of {block['command']} -->"
        return f"{start}\n\n{line}{tables.strip()}\n\n<!-- end of output -->"

    return BLOCK.sub(rewritten, text)


def update(page: Path, command: str) -> bool:
    """Run one benchmark, and say whether it succeeded. If not, the page keeps its figures."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8"
    )
    print(f"{done.stdout}{command} took {time.perf_counter() - began:.0f} s.\n", flush=True)
    if done.returncode == 0:
        text = with_output(page.read_text(encoding="utf-8"), command, done.stdout)
        with files.atomic(page, overwrite=True) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "only", nargs="*", help="run only the commands that hold one of these words"
    )
    only = parser.parse_args().only
    blocks = [
        (page, command)
        for page in sorted((ROOT / "docs").rglob("*.md"))
        for command, _ in BLOCK.findall(page.read_text(encoding="utf-8"))
        if not only or any(word in command for word in only)
    ]
    if not blocks:
        sys.exit(f"No page names a benchmark that matches {only}.")
    failed = [command for page, command in blocks if not update(page, command)]
    if failed:
        sys.exit(f"These failed, and their pages are unchanged: {', '.join(failed)}")


if __name__ == "__main__":
    main()
