import subprocess
import sys
from pathlib import Path

YEAR = Path(__file__).parents[2] / "evaluation" / "year"


def test_incidents_stay_true_through_every_plot():
    done = subprocess.run([sys.executable, YEAR, "--short"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| steps not known in time | 0 of 14 |" in done.stdout
