"""A certificate from a table of labels and a model's recorded predictions."""

from collections.abc import Sequence
from pathlib import Path

from keras_gibbs_core import files
from keras_gibbs_core.certificates import stratified
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.recorded import certify_sample, refuse_swapped
from keras_gibbs_core.commands import auditing, sources
from keras_gibbs_core.commands.terms import Terms, with_losses
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.samples.files import Source, read_predictions
from keras_gibbs_core.tables.options import Options


def certify_file(
    name: str | Path,
    out: Path,
    terms: Terms,
    given: sources.Given,
    *,
    answer: str | None = None,
    score: str | None = None,
    scores: str | None = None,
    against: str | None = None,
    classes: Sequence[str] = (),
    from_logits: bool | None = None,
    model_file: Path | None = None,
    labels_file: Path | None = None,
    sampled_by: str | None = None,
    prevalence: float | None = None,
) -> Certificate:
    """Certify the predictions in the columns that are named, and save the certificate in `out`."""
    request = terms.request()
    files.refuse_existing(out)
    options = Options.of(**sources.keeping(classes, given))
    sources.check_join(options, labels_file)
    source = Source(
        options,
        "all",
        answer=answer,
        score=score,
        scores=scores,
        against=against,
        sampled_by=sampled_by,
    )
    source.check_predictions()
    if sampled_by is not None:
        stratified.refuse_options(group=options.group, prevalence=prevalence)
        pool, labels = auditing.read_sampled(name, source, terms.by, labels_file)
        refuse_swapped(labels.name, pool.predictions)
        certificate = stratified.certify(
            pool, labels, request, classes or None, from_logits, model_file
        )
        return _saved(certificate, source, out)
    sample, old = read_predictions(sources.path_of(name), source, terms.by, labels_file)
    sample, losses = sources.take_losses(sample, terms.losses, options)
    certificate = certify_sample(
        sample,
        with_losses(request, losses),
        kind="scores" if answer is None else "answers",
        classes=classes or None,
        from_logits=from_logits,
        against=None if old is None else Recorded(old, "answers"),
        model_file=model_file,
        prevalence=prevalence,
    )
    return _saved(certificate, source, out)


def _saved(certificate: Certificate, source: Source, out: Path) -> Certificate:
    certificate = certificate.with_source(source)
    certificate.save(out)
    return certificate
