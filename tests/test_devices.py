"""No pass or probe mixes devices. This is no run on CUDA: the cards are made up."""

import subprocess
import sys
from pathlib import Path

from helpers.passes import pass_names


def test_every_pass_and_probe_gives_on_two_cards_what_it_gives_on_the_cpu(project):
    script = Path(__file__).with_name("fake_cards.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert {*pass_names(), "probes"} <= set(done.stdout.splitlines())
