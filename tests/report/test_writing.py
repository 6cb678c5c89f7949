import datetime
import os
import re
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import keras_gibbs as kg
from helpers import ROOT, blobs, cli, loans, quickly_certified
from keras_gibbs.plotting import review
from keras_gibbs.report import answers, guarantees, mistakes
from keras_gibbs.report.blocks import Chart
from keras_gibbs.report.writing import write_report
from keras_gibbs_core.samples.sample import Sample

NASTY = "<script>document.title='x'</script>$\\bad$|\u202e"


def card(folder, cert, x, y, **inputs):
    """The report of a certificate that was saved and verified."""
    cert.save(folder / "cert")
    verification = kg.verify(folder / "cert", x, y, **inputs)
    sample = Sample.of(x, y, inputs.get("groups"))
    cert = kg.load_certificate(folder / "cert")
    write_report(
        folder / "card.md", cert, verification, sample=sample, title="Churn", about="In May."
    )
    return (folder / "card.md").read_text(encoding="utf-8")


def table(text, heading):
    """The rows of the first table under a heading."""
    lines = re.search(r"(?m)(^\|.*\n)+", text.partition(f"## {heading}\n")[2])[0].splitlines()
    return [line[2:-2].split(" | ") for line in lines[2:]]


def binary(rows=1000):
    generator = np.random.default_rng(0)
    y = (generator.random(rows) < 0.3).astype(int)
    return y, special.expit(generator.normal(size=rows) + 3 * y - 1.8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A trained table model with awkward names, and a dropped column that must stay private."""
    folder = tmp_path_factory.mktemp("report")
    rows = loans(2000).rename(columns={"purpose": NASTY}).replace({"yes": f"$\\no$ {NASTY}"})
    rows["ssn"] = [f"SSN-{number}" for number in rows.pop("id")]
    rows.to_csv(folder / "t.csv", index=False)
    reading = ["--label", "defaulted", "--drop", "ssn", "--group", "customer"]
    cli("train", folder / "t.csv", "--out", folder / "run", *reading, "--epochs", 2)
    cli("report", folder / "run", folder / "t.csv", "--out", folder / "page.html", "--show-rows")
    return folder


def test_the_opening_has_the_title_date_data_verdict_and_premise_in_that_order(tmp_path):
    y, scores = binary()
    before = datetime.datetime.now(datetime.UTC).date()
    opening = card(tmp_path, kg.certify_predictions(y, scores), scores, y).partition("\n## ")[0]
    title, date, about, data, verdict, premise, baseline = opening.strip().split("\n\n")
    assert (title, about) == ("# Churn", "In May.")
    assert 0 <= (datetime.date.fromisoformat(date.split()[2]) - before).days <= 1
    assert "1,000 rows of labels and recorded predictions" in data
    assert "Verified from recorded answers only" in verdict
    assert "errs on at most" in verdict
    assert "No model was run." in premise
    assert f"majority class errs on {y.mean():.2%} of these rows (indicator)" in baseline


def test_an_overruled_check_is_in_the_opening(tmp_path):
    y, scores = binary()
    cert = kg.certify_predictions(y, scores, assume=["independent"])
    premise = re.search(r"What matters most.*", card(tmp_path, cert, scores, y))[0]
    assert "assumed that the rows are independent" in premise


def test_statements_are_a_table_with_the_weakest_first_and_rounded_against_the_model(tmp_path):
    y, scores = binary()
    cert = kg.certify_predictions(y, scores, threshold=0.8, rates=["precision", "recall"])
    rows = table(card(tmp_path, cert, scores, y), "Guarantees")
    assert [row[0] for row in rows] == ["recall", "error", "precision"]
    hits, positives = np.sum(scores[y == 1] > 0.8), y.sum()
    bound = np.floor(1e4 * stats.beta.ppf(0.05 / 3, hits, positives - hits + 1)) / 100
    observed = f"{hits / positives:.2%} ({hits} of {positives})"
    assert rows[0][1:] == [f"at least {bound:.2f}%", observed]


def test_a_near_tie_is_an_error_everywhere_and_is_explained(tmp_path):
    generator = np.random.default_rng(0)
    y = generator.integers(3, size=300)
    scores = 0.1 + 0.7 * np.eye(3)[y]
    wrong = generator.choice(300, 20, replace=False)
    scores[wrong] = np.roll(scores[wrong], 1, axis=1)
    tie = np.setdiff1d(np.flatnonzero(y == 0), wrong)[0]
    scores[tie] = [0.45, 0.45, 0.1]
    assert np.sum(scores.argmax(axis=1) != y) == 20
    text = card(tmp_path, kg.certify_predictions(y, scores), scores, y)
    assert table(text, "Guarantees")[0][2] == "7.00% (21 of 300)"
    assert "errs on 21 of the 300 counted rows. That includes 1 near tie" in text
    by_class = table(text, "Observed errors (indicators)")
    assert sum(int(re.search(r"\((\d+) of", row[1])[1]) for row in by_class) == 21


def test_an_abstention_is_named_as_a_part_of_the_error(tmp_path):
    y, scores = binary()
    cert = kg.certify_predictions(y, scores, require={"answered_share": 0.7})
    is_unsure = np.maximum(scores, 1 - scores) < cert.min_confidence
    errors = np.sum(is_unsure | ((scores > 0.5) != y))
    assert f"errs or abstains on {errors} of the 1,000" in card(tmp_path, cert, scores, y)


def test_only_the_counted_row_of_each_group_is_in_the_indicators(tmp_path):
    y, scores = binary()
    groups = np.arange(1000) // 4
    cert = kg.certify_predictions(y, scores, groups=groups)
    text = card(tmp_path, cert, scores, y, groups=groups)
    assert "The guarantees count 250 of them" in text
    assert f"errs on {round(250 * cert.empirical_error)} of the 250 counted rows" in text


def test_every_class_is_listed_and_drawn_and_the_provably_weak_one_is_named(tmp_path):
    generator = np.random.default_rng(0)
    y = generator.integers(77, size=3080)
    is_wrong = generator.random(3080) < np.where(y == 40, 0.8, 0.05)
    given = np.where(is_wrong, (y + 1) % 77, y)
    cert = kg.certify_predictions(y, given, per_class=True, sides="both")
    text = card(tmp_path, cert, given, y)
    rows = table(text, "Guarantees on the error by class")
    assert (len(rows), rows[0][0], rows[0][3]) == (77, "40", "41")
    assert "than the model has overall: '40'.\n" in text
    (section,) = guarantees.by_scope(cert.record, (), {})
    (chart,) = [block for block in section.blocks if isinstance(block, Chart)]
    drawn = {line.get_label(): line.get_ydata() for line in chart.draw().axes[0].lines}
    highest = np.sort(cert.class_error_bounds)[::-1]
    np.testing.assert_allclose(drawn["at most (guarantee)"], 100 * highest)
    assert drawn["observed (indicator)"][0] == pytest.approx(100 * is_wrong[y == 40].mean())


def test_a_subgroup_without_rows_of_its_rate_is_drawn_without_an_observed_value():
    frame = pd.DataFrame({"observed": [np.nan], "at least": [0.0], "at most": [np.nan]}, ["north"])
    (legend,) = review.bounds_beside_observed([(frame, "percent")]).legends
    assert [text.get_text() for text in legend.texts] == ["at least (guarantee)"]


def test_a_statement_that_was_not_recounted_is_marked(tmp_path):
    y, scores = binary()
    cert = kg.certify_predictions(y, scores, rates=[kg.Loss("delay", scores, maximum=2)])
    text = card(tmp_path, cert, scores, y)
    assert re.search(r"Not recounted:.*: delay\.\n", text)
    assert "The most that the loss 'delay' can be: 2.0." in text


def test_a_certificate_without_its_model_says_that_nothing_was_counted(tmp_path):
    y, scores = binary()
    x = scores[:, None]
    text = card(tmp_path, kg.certify_holdout(lambda x: x[:, 0] > 0.5, x, y), x, y)
    assert "The errors were not counted from the model" in text
    assert "Observed errors" not in text


@pytest.mark.parametrize("method", ["compression", "learned"])
def test_a_trained_certificate_shows_its_own_count(method):
    x, y = blobs(200, distance=3.0)
    if method == "compression":
        cert = kg.train_compressed(x, y, progress=False)
    else:
        cert = quickly_certified(x, y, method, epochs=5)
    counted = answers.on_counted_rows(cert, Sample.of(x, y))
    text = mistakes.section(counted, cert.record).blocks[0].text
    assert f"errs on {round(cert.n * cert.empirical_error)} of the {cert.n} counted rows" in text
    assert "The issuer counted" not in text
    assert "may flatter" in text


def test_choices_are_words_and_a_test_file_is_not_called_train(tmp_path):
    y, scores = binary()
    pd.DataFrame({"y": y, "p": scores}).to_csv(tmp_path / "test.csv", index=False)
    options = ["--label", "y", "--score", "p", "--require", "recall=0.8", "--missing", "??"]
    cli("certify-predictions", tmp_path / "test.csv", "--out", tmp_path / "cert", *options)
    cli("report", tmp_path / "cert", tmp_path / "test.csv", "--out", tmp_path / "card.md")
    chosen = (
        (tmp_path / "card.md").read_text("utf-8").partition("yours to judge")[2].split("## ")[0]
    )
    assert "- The cut-off was chosen to meet: recall 0.8." in chosen
    assert "- Words read as missing: '??'." in chosen
    assert "- Rows: all that have a label." in chosen
    assert not re.search(r'train|[{}="]', chosen)


def test_a_released_certificate_gets_a_report_with_its_own_count(tmp_path):
    folder = ROOT / "saved_models/runs_v2"
    cli("report", folder / "recorded", folder / "churn.csv", "--out", tmp_path / "card.md")
    text = (tmp_path / "card.md").read_text(encoding="utf-8")
    assert "22.81% (227 of 995)" in text
    assert "errs or abstains on 227 of the 995 counted rows" in text
    assert "format 2, by keras-gibbs 0.2.0" in text


def test_a_run_has_every_part_and_its_names_stay_text(run):
    page = (run / "page.html").read_text(encoding="utf-8")
    parts = ["Guarantees", "What to check", "Observed errors", "Scores", "Rows to look at"]
    parts += ["Gibbs probabilities", "Measures", "Training", "How the file was read", "Hashes"]
    order = [page.index(f"<h2>{part}") for part in parts]
    assert order == sorted(order)
    assert "<script" not in page
    assert "\u202e" not in page
    assert "&lt;script&gt;" in page


def test_rows_are_numbers_unless_asked_for_and_a_dropped_column_is_never_shown(run):
    rows = pd.read_csv(run / "t.csv")
    page = (run / "page.html").read_text(encoding="utf-8")
    shown = [int(number) for number in re.findall(r"<b>Row (\d+)</b>", page)]
    amounts = [f"{amount:.15g}" for amount in rows["amount"].iloc[np.array(shown) - 1]]
    assert len(shown) == 12
    np.testing.assert_allclose(
        np.array(re.findall(r"amount: ([\d.]+)", page), float), np.array(amounts, float), 1e-6
    )
    assert not re.search(r"SSN-\d+\b|\bC\d{6}\b", re.sub(r'src="[^"]*"', "", page))
    cli("report", run / "run", run / "t.csv", "--out", run / "card.md")
    text = (run / "card.md").read_text(encoding="utf-8")
    assert [int(number) for number in re.findall(r"\brow (\d+)", text)] == shown
    assert not any(each in text for each in [*amounts, "SSN-", "Labelled"])


def test_rows_that_the_model_saw_give_a_page_without_a_guarantee(run):
    reading = ["--label", "defaulted", "--group", "customer"]
    cli("report", run / "run/model.keras", run / "t.csv", *reading, "--out", run / "seen.md")
    text = (run / "seen.md").read_text(encoding="utf-8")
    assert "There is no guarantee from these rows." in text
    assert "at most" not in text
    assert "of the 2,000 rows" in text


def test_a_planted_label_error_tops_the_list_for_a_plain_keras_model(tmp_path):
    data = kg.datasets.load("mnist_sample")
    layers = [keras.layers.Dense(16, "relu"), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((28, 28)), keras.layers.Flatten(), *layers])
    stored = keras.saving.load_model(ROOT / "saved_models/mlp_v1/model.keras")
    model.set_weights(stored.get_weights())
    x, y = data.x_test[:100], np.r_[data.y_test[:3], 1, data.y_test[4:100]]
    cert = kg.certify_holdout(model, x, y)
    write_report(tmp_path / "page.html", cert, sample=Sample.of(x, y), show_rows=True)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.search(r'class="example"><img src="data:[^"]*" alt="([^"]*)"', page)[1] == "x[3]"
    assert "not verified" in page


def test_a_bad_path_or_other_rows_are_refused_and_nothing_is_written(tmp_path):
    y, scores = binary()
    cert = kg.certify_predictions(y, scores)
    (tmp_path / "mine.md").write_text("mine")
    with pytest.raises(FileExistsError, match="exists already"):
        write_report(tmp_path / "mine.md", cert)
    with pytest.raises(ValueError, match=r"ends in \.html, or in \.md .*'page\.pdf'"):
        write_report(tmp_path / "page.pdf", cert)
    with pytest.raises(ValueError, match="about 1,000 rows, and these are 10"):
        write_report(tmp_path / "page.md", cert, sample=Sample.of(scores[:10], y[:10]))
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"mine.md": "mine"}


@pytest.mark.browser
def test_the_page_needs_no_network_and_fits_a_phone_and_paper(run):
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    address, requests, problems = (run / "page.html").as_uri(), [], []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page = browser.new_page(viewport={"width": 360, "height": 700}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert problems == []
        assert page.title() == "run on t.csv"
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 7
        assert min(widths) > 0
        assert page.locator(".verdict").bounding_box()["y"] < 400
        assert NASTY.replace("\u202e", "\\u202e") in page.inner_text("body")
        assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 8
