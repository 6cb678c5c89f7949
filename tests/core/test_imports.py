import subprocess
import sys


def test_importing_the_core_and_using_it_loads_no_framework(tmp_path):
    code = """
import pkgutil, sys, keras_gibbs_core as core
for module in pkgutil.walk_packages(core.__path__, "keras_gibbs_core."):
    __import__(module.name)
core.certify_predictions([0, 1] * 9, [0, 1] * 9).save(sys.argv[1])
core.verify(sys.argv[1], [0, 1] * 9, [0, 1] * 9)
print(sorted({"keras", "tensorflow", "jax", "torch", "matplotlib"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
