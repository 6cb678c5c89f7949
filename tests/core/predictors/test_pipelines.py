"""A Hugging Face pipeline around a tiny random network, so that nothing is downloaded."""

import numpy as np
import pandas as pd
import pytest

from certifying import certify, recounts

pytestmark = pytest.mark.torch

WORDS = [f"w{number}" for number in range(40)]
GENERATOR = np.random.default_rng(0)
TEXTS = [" ".join(GENERATOR.choice(WORDS, 5)) for _ in range(40)]
NAMES = ["spam", "ham", "eggs"]
Y = GENERATOR.integers(3, size=40)


def classifier(**config):
    import tokenizers
    import torch
    import transformers

    vocabulary = {word: number for number, word in enumerate(["?", *WORDS])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=41, initializer_range=1.0, **sizes, **config)
    )
    return transformers.pipeline("text-classification", network, tokenizer=tokenizer, device="cpu")


def answers_of(pipeline):
    pipeline.model.eval()
    return np.array([row["label"] for row in pipeline(TEXTS)])


def test_the_pipeline_names_its_classes_and_keeps_its_mode(tmp_path):
    pipeline = classifier(id2label=dict(enumerate(NAMES)))
    answers, y = answers_of(pipeline), np.array(NAMES)[Y]
    assert len(set(answers)) > 1
    pipeline.model.train()
    cert = certify(pipeline, pd.Series(TEXTS), y)
    assert cert.empirical_error == np.mean(answers != y)
    assert cert.predict(TEXTS)["answer"].tolist() == answers.tolist()
    assert recounts(cert, tmp_path, TEXTS, y)
    assert pipeline.model.training
    with pytest.raises(ValueError, match="`classes=`"):
        certify(pipeline, TEXTS, Y)


def test_classes_that_nobody_named_are_numbers():
    pipeline = classifier(num_labels=3)
    expected = np.mean(answers_of(pipeline) != [f"LABEL_{number}" for number in Y])
    assert certify(pipeline, TEXTS, Y).empirical_error == expected


@pytest.mark.parametrize("options", [{}, {"top_k": None}, {"top_k": 2}], ids=str)
def test_a_function_may_return_what_the_pipeline_returns(options):
    pipeline = classifier(id2label=dict(enumerate(NAMES)))
    y = np.array(NAMES)[Y]
    expected = np.mean(answers_of(pipeline) != y)
    assert certify(lambda texts: pipeline(texts, **options), TEXTS, y).empirical_error == expected


def test_a_function_may_not_return_two_scores_for_one_label():
    pipeline = classifier(id2label={0: NAMES[0], 1: NAMES[1], 2: NAMES[0]})
    with pytest.raises(ValueError, match="one label several scores"):
        certify(lambda texts: pipeline(texts, top_k=None), TEXTS, np.array(NAMES)[Y % 2])
