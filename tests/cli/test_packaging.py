import subprocess
import sys
from pathlib import Path

from stepwatch.sources.environments.uv import Uv


def test_the_wheel_measures_and_publishes_outside_the_checkout(toy):
    uv, env = Uv(toy.root), toy.root / "installed"
    uv.run_with_index("no wheel", "build", "--wheel", "-o", toy.root, Path(__file__).parents[2])
    (wheel,) = toy.root.glob("stepwatch-*.whl")
    assert uv.run("venv", "--python", sys.executable, env).status == 0
    uv.run_with_index("not installed", "pip", "install", "--python", env, wheel)

    commits = [toy.commit(10), toy.commit(20)]
    for arguments in (["run", *commits], ["publish"]):
        command = [env / "bin/stepwatch", *arguments]
        subprocess.run(command, cwd=toy.folder, env=toy.variables, check=True)
    site = toy.folder / "stepwatch-site"
    assert "1 open regression" in (site / "index.html").read_text()
    shipped = Path(__file__).parents[2] / "dashboards/static"
    assert {path.name for path in shipped.iterdir()} < {p.name for p in site.glob("static/*")}
    assert list(site.glob("incidents/toy/*.html"))
