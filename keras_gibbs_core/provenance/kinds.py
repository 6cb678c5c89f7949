"""Every kind of provenance that a certificate may have."""

from keras_gibbs_core.provenance.audit.provenance import Audited, Stratified
from keras_gibbs_core.provenance.compression.provenance import Compression
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.provenance.pac_bayes.provenance import DataFree, Learned
from keras_gibbs_core.provenance.prevalence import ByClass
from keras_gibbs_core.provenance.replay.provenance import Replay

AnyProvenance = (
    Declared | ByClass | Audited | Stratified | Replay | Compression | DataFree | Learned
)
