"""Copy a finished sweep into a folder for the repository, with one file of records a study.

python experiments/publish.py FINISHED experiments/paper
"""

import sys
from pathlib import Path

from keras_gibbs.studies import sweeps
from keras_gibbs.studies.engine.store import Store

finished, published = map(Path, sys.argv[1:])
Store(published).publish(Store(finished))
print(sweeps.redraw(published))
