"""Every file of a folder of data. One that is passed over would leave its rows out of a count."""

from collections.abc import Callable, Iterator
from pathlib import Path


def files_below(folder: Path, is_hidden: Callable[[str], bool]) -> Iterator[Path]:
    """Unlike `rglob`, this follows links, and raises for a folder that it may not read."""
    waiting, seen = [folder], set()
    while waiting:
        inner = waiting.pop()
        if inner.resolve() in seen:
            raise ValueError(f"A link leads to {inner.resolve()} a second time. Remove it.")
        seen.add(inner.resolve())
        for path in inner.iterdir():
            if is_hidden(path.name):
                continue
            if not path.exists():
                raise FileNotFoundError(f"{path} is a link to something that is missing.")
            if path.is_dir():
                waiting.append(path)
            else:
                yield path
