"""The validation rows of `val_error_bound`, and the premises that they must meet."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.exposure import CHOSEN, exposure_of, history_of, source_hashes
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.sources import ExampleBlocks, named_sample
from keras_gibbs_core.errors import LabelError, PremiseError
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.samples import batches, indexes, premises, selection
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises import identities, picking, serials, unseen
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import MOST_ROWS, Trait, Traits
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import FALSE_ALARM


class ValidationRows:
    """Checked validation examples, with what the user passed as `validation_data`.

    The latter still has the names of the columns, by which id columns are found.
    """

    def __init__(
        self, classifier: Classifier, source: ExampleBlocks, given: Any, assumed: Sequence[str]
    ) -> None:
        self.source = source
        self._model = classifier.model
        self._assumed = assumed
        self._whole: Sample | None = None  # a dataset is not held in memory
        x, y = given[:2] if isinstance(given, tuple | list) else (given, None)
        indexes.refuse_misaligned(x=x, y=y)
        # The examples of a dataset keep neither the names nor the columns that the model ignores.
        read = batches.whole_sample(given) if batches.is_dataset(given) else None
        self._selection = batches.selection_of(given) if read is None else read.selection
        if y is not None:  # only the indicators may count a soft label as its likeliest class
            Labels.of(y, "`validation y`")
        self.pads_each_batch = selection.pads_each_batch(given)
        if "unseen" not in assumed:
            is_read_again = batches.is_dataset(given) and not self._selection.sampler
            varies = is_read_again and batches.gives_other_rows(given)
            unseen.check_split(is_redrawn=self._selection.is_redrawn or varies)
        if isinstance(source, list):
            self._whole = named_sample(self._model, x, y, source[0])
        if isinstance(x, Sample):
            _refuse_groups(x)
        elif np.shape(y)[1:] in ((), (1,)):
            _refuse_renumbered(classifier, source, getattr(x, "class_names", None))
        self._named = self._whole if read is None else read
        if read is not None:
            premises.check_counted(read, assumed)

    def check_unseen(self) -> None:
        if "unseen" in self._assumed:
            return
        history = history_of(self._model)
        # The shares of δ pay for choosing among this model's own looks.
        paid = exposure_of(self._model).chosen_on
        hashes = source_hashes(self.source)
        for use, seen in history.rows:
            if seen is not paid:
                subject = "A model inside this one" if use == CHOSEN else "The model"
                unseen.check_rows(unseen.History([(use, seen)]), hashes, subject)
        if paid.overlaps(hashes):
            return
        unseen.check_files(history, self._selection, "The model")
        if self._named is None:
            return
        unseen.check_ids(history, self._named, "The model")
        groups = self._named.groups
        if groups is None or groups.ids is None:
            return
        forms = (groups.ids, identities.hashes_of(groups.by or "", groups))
        chances = [known.chance_of_matches(ids) for known in history.groups for ids in forms]
        if min(chances, default=1.0) < FALSE_ALARM:
            raise refusal(
                "unseen",
                "The model was trained on other rows of these same groups.",
                "Pass rows of new groups",
            )

    def sample_of(self, block: Examples, *, is_first: bool) -> Sample:
        """What the premises need of one block. Of a dataset's rows, a few values are kept."""
        if self._whole is not None:
            return self._whole
        return dataclasses.replace(
            batches.thinned(block.x, len(block.y), is_first=is_first), labels=Labels.of(block.y)
        )

    def check_counted(
        self, parts: Sequence[Sample], numbers: list[np.ndarray], is_wrong: np.ndarray, classes: int
    ) -> None:
        """Raise if the blocks of one pass, or the errors on them, depend on each other."""
        sample = self._whole
        if sample is None:
            sample = batches.sample_of(None, list(parts), numbers)
        sample = sample.regrouped(sample.groups, selection=self._selection)
        premises.check_counted(sample, self._assumed, {"errors": is_wrong})
        if "labelled_at_random" not in self._assumed:
            picking.check_classes(np.concatenate(numbers), classes, may_be_one=False)


def check_split(
    model: keras.Model, x: Any, y: Any, examples: Examples, cut: int, assumed: Sequence[str]
) -> None:
    """Raise unless the rows from `cut` on, which `validation_split` takes, may be a random share."""
    if "independent" in assumed:
        return
    sample = named_sample(model, x, y, examples)
    premises.check_independent(sample, assumed)
    rows = np.arange(0, len(sample), -(-len(sample) // MOST_ROWS))
    traits = Traits.of(sample.take(rows), {})
    is_held_out = Trait("", rows >= cut, is_text=True)
    tested = [traits.labels, *traits.columns]
    for trait in tested:
        if serials.is_related(trait, is_held_out, FALSE_ALARM / len(tested)):
            raise refusal(
                "independent",
                f"`validation_split` takes the last rows, and they differ from the rest in {trait.name}.",
                "Shuffle the rows first",
            )


def _refuse_groups(sample: Sample) -> None:
    if sample.groups and sample.groups.count < len(sample):
        raise PremiseError(
            "`val_error_bound` counts every validation row, and these rows come in groups. Use "
            "`certify_holdout` after training, which counts one row of each group."
        )


def _refuse_renumbered(
    classifier: Classifier, source: ExampleBlocks, names: Sequence[str] | None
) -> None:
    """Raise if the labels may be numbered otherwise than the model's classes.

    `names` are the classes of a dataset that Keras read from a folder.
    """
    count = classifier.num_classes(next(iter(source)).x)
    if names is not None and len(names) != count:
        raise LabelError(
            f"The validation folder has the classes {quoted(names)}, and the model has {count}, so "
            "its numbers may stand for other classes. Give it a subfolder for each class."
        )
    labels = Labels.of(np.concatenate([block.y for block in source]))
    try:
        Classes.numbered(count).refuse_renumbered(labels)
    except LabelError:
        raise LabelError(
            f"The validation labels are only 0 to {len(labels.present) - 1}, and the model has "
            f"{count} classes. A reader gives such numbers to a file that lacks a class, and they "
            "then stand for other classes. Pass `data.test`, which holds the labels by name, or "
            "confirm the numbers by passing an array of one-hot rows."
        ) from None
