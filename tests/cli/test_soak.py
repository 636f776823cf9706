import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "evaluation" / "soak.py"


def test_each_command_survives_a_kill():
    done = subprocess.run([sys.executable, SOAK, "--times", "4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| run | 1 | 0 | 0 |" in done.stdout
