import gc
import os
import random
import sys

# Set before TensorFlow starts, and inherited by every process that a test starts.
os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true", "MPLBACKEND": "Agg"}
# Each worker has a core, and idle BLAS or OpenMP threads would spin on the other one.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("KERAS_GIBBS_DATA", None)
# A closed port on loopback stands in for the network, so nothing can be downloaded.
for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
    os.environ[name] = "http://127.0.0.1:9"
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1,localhost"

# Importing TensorFlow and tracing graphs make millions of objects, and little garbage.
gc.set_threshold(50_000)

import pytest  # noqa: E402

# The fixtures import Keras themselves, so that the tests in `core/` run without a framework.


def pytest_collection_modifyitems(config, items):
    """The many quick files in `core/` come last, so that the workers finish together."""
    items.sort(key=lambda item: item.path.is_relative_to(config.rootpath / "tests" / "core"))


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """Otherwise each full collection walks all of TensorFlow's objects and every earlier graph."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _spare_the_stacks():
    """TensorFlow stores the Python stack with each op, for error messages, and pytest's is deep."""
    with pytest.MonkeyPatch.context() as patch:
        if tf_stack := sys.modules.get("tensorflow.python.util.tf_stack"):
            stack = tf_stack.extract_stack()
            patch.setattr(tf_stack, "extract_stack", lambda stacklevel=1: stack)
        yield


@pytest.fixture(autouse=True)
def _seed_initial_weights():
    """Keras takes the seed of a layer that was given none from Python's generator."""
    random.seed(0)


@pytest.fixture
def unrendered(monkeypatch):
    """Runs and sweeps make their figures, but write them as empty files, which saves a second each."""
    from keras_gibbs.plotting import style
    from keras_gibbs_core.files import atomic

    def save(figure, path):
        with atomic(path, overwrite=True) as temporary:
            temporary.touch()

    monkeypatch.setattr(style, "save", save)


@pytest.fixture(scope="session")
def data():
    """120 rows of 6 features in 3 classes."""
    from helpers import blobs

    return blobs(120)


@pytest.fixture
def model():
    import keras_gibbs as kg

    return kg.build_mlp(6, (8, 5), 3, seed=0, optimizer="sgd")


@pytest.fixture(scope="session")
def trained(data):
    """A fitted model that tests share, and so must not change."""
    import keras_gibbs as kg
    from helpers import blobs

    model = kg.build_mlp(6, (8, 5), 3, seed=0)
    model.fit(*data, epochs=12, batch_size=20, validation_data=blobs(40, seed=1), verbose=0)
    return model
