"""Labels meet classes by name, and by number only where the model was trained on numbers."""

import numpy as np
import pytest

from keras_gibbs_core.errors import LabelError
from keras_gibbs_core.samples.classes import Classes, without_affixes
from keras_gibbs_core.samples.labels import Labels


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        (["dog", "cat"], ["cat", " DOG"], [1, 0]),
        (["dog", "cat"], [1, 0], [1, 0]),
        (["dog", "cat"], np.array([[0, 1], [1, 0]]), [1, 0]),
        ([2, 1, 0], [0, 1], [2, 1]),
        ([7, 9], ["9.0", "7"], [1, 0]),
        ([True, False], ["FALSE", "true"], [1, 0]),
        (["caf\u00e9", "tea"], ["cafe\u0301"], [0]),
        (["250.1", "250.10", "042", "0042"], ["250.10", "0042"], [1, 3]),
        (["a", "A"], ["A", "a"], [1, 0]),
    ],
)
def test_each_label_finds_its_class(classes, labels, expected):
    assert Classes.declared(classes).positions(Labels.of(labels)).tolist() == expected


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["dogs", "cats"], ["cat", "dog"]),
        ([0, 1], ["no", "yes"]),
        ([1, 2], [0, 1]),
        (["042", "V10"], ["0042"]),
        (["250.1", "V10"], ["250.10"]),
        (["ab", "AB"], ["Ab"]),
    ],
)
def test_a_label_that_names_no_class_is_refused(classes, labels):
    with pytest.raises(LabelError, match="same terms"):
        Classes.declared(classes).positions(Labels.of(labels))


def test_numbers_that_may_be_classes_or_their_positions_are_refused():
    classes = Classes.named(["1", "2", "3"])
    with pytest.raises(LabelError, match="or their numbers"):
        classes.refuse_ambiguous(Labels.of([1, 2]))
    classes.refuse_ambiguous(Labels.of([1, 3]))


def test_numbers_that_a_reader_may_have_given_to_fewer_classes_are_refused():
    with pytest.raises(LabelError, match="lacks a class"):
        Classes.numbered(3).refuse_renumbered(Labels.of([0, 1]))
    Classes.numbered(3).refuse_renumbered(Labels.of([0, 2]))
    Classes.declared([0, 1, 2]).refuse_renumbered(Labels.of([0, 1]))


def test_the_labels_own_classes_take_their_commonest_spelling_and_say_what_was_merged():
    labels = Labels.of(["Yes", "yes", "yes", "10", "9"])
    classes = Classes.of_labels(labels)
    assert classes.values == ("9", "10", "yes")
    assert classes.merged(labels) == (("Yes", "yes"),)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["p_cat", "p_cow"], ("cat", "cow")),
        (["proba1", "proba10", "proba11"], (1, 10, 11)),
        (["P(y=cat)", "P(y=rat)"], ("cat", "rat")),
        (["cat", "cow"], ("cat", "cow")),
    ],
)
def test_the_classes_in_headers(headers, expected):
    assert without_affixes(headers) == expected


@pytest.mark.parametrize(("classes", "message"), [("ab", "at least two"), ([1, "1"], "all differ")])
def test_a_bad_list_of_classes_is_refused(classes, message):
    with pytest.raises(ValueError, match=message):
        Classes.declared(classes)
