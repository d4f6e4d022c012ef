"""Runs a command under the validation layer, as the tests do. Any message of the layer fails it."""

import subprocess
import sys

import harness

done = subprocess.run(
    sys.argv[1:],
    env=harness.environment(harness.DEFAULT),
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
)
print(done.stdout, end="")
sys.exit(done.returncode or bool(harness.LAYER_MESSAGE.search(done.stdout)))
