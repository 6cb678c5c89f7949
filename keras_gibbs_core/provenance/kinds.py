"""Every kind of provenance that a certificate may have."""

from keras_gibbs_core.provenance.compression.provenance import Compression
from keras_gibbs_core.provenance.declared import Declared
from keras_gibbs_core.provenance.pac_bayes.provenance import DataFree, Learned

AnyProvenance = Declared | Compression | DataFree | Learned
