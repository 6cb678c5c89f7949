"""An audit's report. The other tests of audits need no framework, and are in `core/`."""

from helpers import ROOT, cli


def test_the_report_is_about_the_pool_and_shows_no_row(tmp_path):
    stored, page = ROOT / "saved_models" / "audit_v1", tmp_path / "card.md"
    pool = [stored / "pool.csv", "--labels", stored / "labelled.csv"]
    cli("report", stored / "audit", *pool, "--out", page)
    text = page.read_text()
    assert "these 600 rows and no others" in text
    assert "quince 4417" in text
    assert "(an estimate from " in text
    assert "new examples" not in text
    assert "Most often taken for" not in text
