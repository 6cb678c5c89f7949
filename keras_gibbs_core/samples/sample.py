"""A user's rows, with all that is known about each."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.records import Count, Strict
from keras_gibbs_core.samples import containers, fields, hashing, indexes, matrices
from keras_gibbs_core.samples.groups import Groups, one_row_each
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.selection import Selection
from keras_gibbs_core.samples.subgroups import UNNAMED_BY, Subgroups, as_series
from keras_gibbs_core.tables.meaning import Meaning


class Unlabelled(Strict, frozen=True):
    """Of a file's `of` rows, `rows` were left out because their label was one of `words`.

    An empty cell is the word "".
    """

    rows: Count
    of: Count
    words: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class GroupLabelling:
    """How the labels of a file fall on its groups.

    Attributes:
        sizes, has_label: for each group, its number of rows, and whether any of them has a label.
        is_partial: whether a group has rows both with and without a label.
        in_x, in_others: if labels went to groups rather than to rows, the positions in
            `unlabelled_x` and `unlabelled_others` of one row of each group that has none.
    """

    sizes: np.ndarray
    has_label: np.ndarray
    is_partial: bool
    in_x: np.ndarray | None = None
    in_others: np.ndarray | None = None

    @classmethod
    def of(cls, codes: np.ndarray, has_label: np.ndarray, in_x: np.ndarray) -> "GroupLabelling":
        """Each argument has a value for every row of the file."""
        is_reached = np.bincount(codes, has_label) > 0
        outside, left_out = np.count_nonzero(~is_reached[codes]), np.count_nonzero(~has_label)
        found = cls(np.bincount(codes), is_reached, is_partial=bool(outside < left_out))
        if outside <= left_out / 2:
            return found
        rows = (np.flatnonzero(~is_reached[codes[each]]) for each in (in_x, ~has_label))
        x, others = (
            some[one_row_each(codes[each][some])] if len(some) else None
            for some, each in zip(rows, (in_x, ~has_label), strict=True)
        )
        return dataclasses.replace(found, in_x=x, in_others=others)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Labelled rows with their names. `data.train` and `data.test` of a loaded file are samples.

    Attributes:
        x: the rows as the model takes them, or a model's recorded predictions.
        others: more columns of the same rows, such as a dropped id. Only premises look at them.
        unlabelled, unlabelled_x: the rows that were left out for lack of a label.
        unlabelled_others: the columns of `others` on those rows.
        unlabelled_old: an old model's recorded answers on those rows, where it has any.
        meaning: how a table's cells were read.
        is_recorded: whether `x` holds predictions, which say little about the rows themselves.
        is_ordered: False for the rows of a dataset, which may come in another order each time.
        selection: how a dataset picked them.
        settled: if this package held the rows out, the premises that it checked before the split.
        known_hashes: for a dataset, whose `x` keeps only a few values of each row.
        first_blocks: all the cells of a dataset's first rows.
        former_places: where each row stood before its frame was shuffled. These name no row.
        file_names: those of a folder's images, which may hold an id.
        id_name: the column of `others` that the user called the rows' id.
    """

    x: Any
    labels: Labels
    groups: Groups | None = None
    by: Subgroups | None = None
    others: pd.DataFrame | None = None
    unlabelled: Unlabelled | None = None
    unlabelled_x: Any = None
    meaning: Meaning = dataclasses.field(default_factory=Meaning)
    is_recorded: bool = False
    is_ordered: bool = True
    settled: tuple[str, ...] = ()
    known_hashes: np.ndarray | None = None
    unlabelled_others: pd.DataFrame | None = None
    former_places: np.ndarray | None = None
    group_labelling: GroupLabelling | None = None
    unlabelled_old: pd.Series | None = None
    id_name: str | None = None
    selection: Selection = dataclasses.field(default_factory=Selection)
    first_blocks: Sequence[hashing.Block] = ()
    file_names: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.by is not None:
            codes = None if self.groups is None else self.groups.codes
            object.__setattr__(self, "by", dataclasses.replace(self.by, groups=codes))

    @classmethod
    def of(cls, x: Any, y: Any = None, groups: Any = None, by: Any = None) -> "Sample":
        """Take what a user passed. `x` may be a sample already, to which `groups` and `by` add."""
        features = x.x if isinstance(x, Sample) else x
        indexes.refuse_misaligned(x=features, y=y, groups=groups, by=by)
        if not isinstance(x, Sample):
            advice = (
                "Leave rows without a label out only if those to label were drawn at random. If they "
                "were drawn within strata, pass `sampled_by=` to `certify_predictions`. To choose "
                "rows to label, use `plan_audit`."
            )
            labels = Labels.of(y).complete(advice)
            given = (x, y, groups, by)
            others, places = indexes.index_columns(*given), indexes.former_places(*given)
            selection = Selection.of(None, matrices.weights(x))
            sample = cls(x, labels, others=others, former_places=places, selection=selection)
        elif y is None:
            sample = x
        else:
            raise ValueError("`x` is a sample, which holds its own labels, so leave `y` out.")
        return sample.with_columns(groups, by)

    def with_columns(self, groups: Any = None, by: Any = None) -> "Sample":
        found = self.groups if groups is None else Groups.of(groups)
        subgroups = self.by if by is None else Subgroups.of(by)
        lengths = [("groups", len(found.codes))] if found else []
        lengths += [("by", len(column)) for column in subgroups.columns] if subgroups else []
        for name, length in lengths:
            if length != len(self):
                raise ValueError(f"`{name}` has {length:,} rows and `y` has {len(self):,}.")
        return self.regrouped(found, by=subgroups)

    def regrouped(self, groups: Groups | None, **changes: Any) -> "Sample":
        """The same rows with other groups or subgroups. They need not be hashed again."""
        sample = dataclasses.replace(self, groups=groups, **changes)
        for name in {"_named_x", "blocks", "hashes"}.intersection(vars(self)):
            vars(sample)[name] = vars(self)[name]
        return sample

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Sample({len(self):,} labelled rows)"

    @functools.cached_property
    def _named_x(self) -> Any:
        if self.x is None or self.is_recorded:
            return self.x
        containers.check_rows(self.x, len(self))
        return fields.with_names(self.x, len(self))

    @functools.cached_property
    def blocks(self) -> list[hashing.Block]:
        """The cells as the premises read them, which is the same whatever container holds them."""
        return [] if self.x is None else hashing.blocks_of(self._named_x, len(self))

    def blocks_in(self, span: slice) -> list[hashing.Block]:
        """The cells of a span of rows. Recorded predictions need never be read any further."""
        rows = len(range(len(self))[span])
        if rows == len(self) or self.x is None or not self.is_recorded:
            return [block.take(span) for block in self.blocks]
        x = self.x.iloc if isinstance(self.x, pd.DataFrame | pd.Series) else self.x
        return hashing.blocks_of(x[span], rows)

    @functools.cached_property
    def hashes(self) -> np.ndarray | None:
        """Each row's hash, or None if the rows themselves are not known."""
        if self.known_hashes is not None or self.is_recorded or not self.blocks:
            return self.known_hashes
        blocks = self.blocks if self._named_x is self.x else hashing.blocks_of(self.x, len(self))
        return hashing.row_hashes(blocks, len(self))

    def named_columns(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, pd.Series]]:
        """The columns of `x`, `others` and `by` whose names are wanted, except predictions."""
        found = set()
        inputs = [] if self.is_recorded else containers.inputs_of(self._named_x, len(self))
        for table in (*inputs, self.others):
            for place, name in enumerate(containers.column_names(table) or ()):
                if is_wanted(name):
                    found.add(name)
                    yield name, containers.column_at(table, place)
        for title, column in zip(self.by.names, self.by.columns, strict=True) if self.by else ():
            if title not in found and is_wanted(title or UNNAMED_BY):
                yield title or UNNAMED_BY, as_series(column).rename(title)

    def column(self, name: str) -> pd.Series | None:
        """The first of the `named_columns` with this name."""
        return next((column for _, column in self.named_columns(name.__eq__)), None)

    def take(self, rows: np.ndarray) -> "Sample":
        """The rows at these sorted, distinct positions."""
        if len(rows) == len(self):
            return self
        return dataclasses.replace(
            self,
            x=None if self.x is None else containers.take(self.x, rows, len(self)),
            labels=self.labels.take(rows),
            groups=self.groups and self.groups.take(rows),
            by=self.by and self.by.take(rows),
            others=None if self.others is None else self.others.iloc[rows],
            known_hashes=None if self.known_hashes is None else self.known_hashes[rows],
            former_places=None if self.former_places is None else self.former_places[rows],
            file_names=None if self.file_names is None else self.file_names[rows],
            first_blocks=[each.take(rows[rows < len(each.values)]) for each in self.first_blocks],
        )

    def with_features(self, names: Sequence[str] | None) -> "Sample":
        """The sample with only these columns of a frame as `x`. The rest join `others`."""
        x = containers.select(self.x, names)
        if x is self.x:
            return self
        table = containers.as_plain(self.x)
        taken = set(containers.column_names(x) or ())
        rest = table.loc[:, [str(name) not in taken for name in table.columns]]
        if self.others is not None:
            rest = pd.concat([rest, self.others.set_axis(rest.index)], axis=1)
        others = fields.flattened(rest) if rest.shape[1] else None
        return dataclasses.replace(self, x=x, others=others)
