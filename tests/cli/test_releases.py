"""`--releases`, and the environments that uv makes, against an index of our own."""

import importlib.metadata
import shutil
import subprocess
import sys

import pytest
from support.index import Index, make_wheel
from support.toy import write_files

VERSIONS = """
import toy
def track_cost():
    return toy.COST
def track_helper():
    try:
        import helper
    except ImportError:
        return 0
    return float(helper.VERSION)
"""


@pytest.fixture(autouse=True)
def suite(toy):
    toy.configure(stepwatch={})
    toy.suite(VERSIONS)


def helpers(toy):
    """The version of `helper` that each release ran with."""
    return {r["version"]: toy.values(r["id"])["track_helper"] for r in toy.logged("revision")}


def test_ranges_and_last_follow_version_order(toy, index):
    for day, version in enumerate(["1.10", "1.2", "2.0rc1", "1.9", "2.0"], start=1):
        index.publish("toy", version, "COST = 1", day=f"2024-01-0{day}")
    index.publish("toy", "2.1", yanked=True)
    index.publish("toy", "2.2", **{"requires-python": ">=4"})

    def selected(*arguments):
        report = toy.json("run", "--releases", "--bench", "cost", *arguments)
        return report["already_measured"] + report["measured"]

    assert selected() == ["2.0"]
    assert selected("--last", "3") == ["2.0", "1.9", "1.10"]
    assert selected("1.2..1.10") == ["1.9", "1.10"]
    assert selected("<1.10") == ["1.9", "1.2"]
    assert selected("2.0rc1") == ["2.0rc1"]


def test_a_release_keeps_its_identity_and_its_place(toy, index):
    index.publish("toy", "1.0", "COST = 10", day="2024-01-01")
    index.publish("toy", "2.0", "COST = 20", day="2024-02-01")
    toy.stepwatch("run", "--releases", "1.0", "2.0")
    files = sorted(toy.results.glob("box/*-*.json"))
    index.publish("toy", "1.1", "COST = 10", day="2024-03-01")
    report = toy.json("run", "--releases", ">=1")
    assert (report["measured"], sorted(report["anchors"])) == (["1.1"], ["1.0", "2.0"])
    assert set(files) < set(toy.results.glob("box/*-*.json"))
    (incident,) = toy.json("detect")["incidents"]
    assert (incident["before"], incident["after"], incident["cause"]) == ("1.1", "2.0", "code")

    index.requests.clear()
    assert toy.json("run", "--releases", "1.0.0", "2")["rounds"] == 0
    assert index.requests == []


def test_dependencies_by_range_and_as_of_a_date(toy, index):
    for month in (1, 3, 5, 7):
        index.publish("helper", f"{month}.0", day=f"2024-0{month}-01")
    for version in range(1, 6):
        index.publish("toy", f"{version}.0", f"COST = {version}", ["helper"], day="2024-04-01")
    rules = [
        {"versions": "<2", "no_deps": True},
        {"versions": "==2.*", "req": {"helper": "1.0"}},
        {"versions": "==3.*", "as_of": "release"},
        {"versions": "==4.*", "as_of": "2024-05-01"},
    ]
    toy.configure(stepwatch={"releases": {"dependencies": rules}})
    toy.stepwatch("run", "--releases", ">=1")
    assert helpers(toy) == {"1.0": [0], "2.0": [1], "3.0": [3], "4.0": [5], "5.0": [7]}
    incident = next(each for each in toy.json("detect")["incidents"] if each["after"] == "3.0")
    assert (incident["cause"], incident["dependencies"]) == ("unknown", {"helper": ["1.0", "3.0"]})


@pytest.mark.parametrize("as_of", ["2024-02-01", "release"])
def test_a_busy_index_that_gives_some_packages_no_dates_serves_all_the_same(toy, index, as_of):
    index.publish("helper", "1.0", requires=["undated"], day="2024-01-01")
    index.publish("helper", "2.0", requires=["undated"], day="2024-03-01")
    index.publish("undated", "1.0", day=None)
    index.publish("toy", "1.0", "COST = 1", ["helper"], day=None)
    index.busy_for = 2
    toy.configure(stepwatch={"releases": {"dependencies": [{"as_of": as_of}]}})
    assert "`as_of` cannot apply" in toy.stepwatch("run", "--releases").stderr
    assert helpers(toy) == {"1.0": [2 if as_of == "release" else 1]}


def test_an_environment_is_built_once_and_its_lock_holds(toy, index):
    index.publish("helper", "1.0")
    for version in ("1.0", "2.0"):
        index.publish("toy", version, "COST = 1", [f"helper<={version}9"])
    toy.configure(stepwatch={}, matrix={"req": {"helper": ""}})
    toy.stepwatch("run", "--releases", "1.0")
    index.publish("helper", "2.0")
    toy.stepwatch("run", "--releases", "2.0")
    assert helpers(toy) == {"1.0": [1], "2.0": [1]}
    assert len(list(toy.folder.glob("env/stepwatch/environments/*/pyvenv.cfg"))) == 1
    assert [lock["packages"] for lock in toy.logged("lock")] == [{"helper": "1.0"}] * 2


def test_a_release_that_contradicts_a_pin_fails_alone(toy, index):
    index.publish("helper", "1.0"), index.publish("helper", "2.0")
    index.publish("toy", "1.0", "COST = 1", ["helper"])
    index.publish("toy", "2.0", "COST = 1", ["helper>=2"])
    toy.configure(stepwatch={}, matrix={"req": {"helper": "1.0"}})
    (failure,) = toy.json("run", "--releases", ">=1", status=3)["failures"]
    assert (failure["revision"], failure["cause"]) == ("2.0", "build")
    assert "helper==1.0" in failure["output"]
    assert helpers(toy) == {"1.0": [1], "2.0": None}


@pytest.mark.parametrize("kind", ["virtualenv", "conda"])
def test_every_cell_of_the_matrix_is_measured(toy, index, kind):
    for version in ("1.0", "2.0", "3.0"):
        index.publish("helper", version)
    toy.commit()
    toy.configure(
        environment_type=kind,
        matrix={"req": {"helper": ["1.0", "2.0", "3.0", None]}},
        exclude=[{"req": {"helper": "2.0"}}],
    )
    toy.stepwatch("run", "--bench", "helper")
    seen = {each["env"].partition("helper")[2]: each["samples"] for each in toy.logged("round")}
    assert seen == {"1.0": [1], "3.0": [3], "": [0]}


@pytest.mark.parametrize(
    ("wanted", "installed"), [("", "2.1+cpu"), ("<2.1", "2.0+cpu"), ("2.2", "2.2")]
)
def test_a_cpu_runner_takes_a_cpu_build_of_torch(toy, index, wanted, installed):
    for version in ("2.0", "2.1", "2.2"):
        index.publish("torch", version)
    for version in ("2.0+cpu", "2.1+cpu"):
        make_wheel(toy.root / "links", "torch", version)
    toy.variables |= {"PIP_FIND_LINKS": str(toy.root / "links"), "CUDA_VISIBLE_DEVICES": ""}
    toy.commit()
    toy.configure(matrix={"torch": [wanted]})
    stderr = toy.stepwatch("run").stderr
    assert toy.logged("lock")[0]["packages"] == {"torch": installed}
    assert ("No CPU build of torch fits" in stderr) == (installed == "2.2")


def test_a_cpu_runner_takes_the_cpu_build_of_a_release_of_torch(toy, index):
    index.publish("nvidia_cuda_runtime", "13.0")
    index.publish("torch", "2.1", requires=["nvidia-cuda-runtime"])
    make_wheel(toy.root / "links", "torch", "2.1+cpu")
    toy.variables |= {"PIP_FIND_LINKS": str(toy.root / "links"), "CUDA_VISIBLE_DEVICES": ""}
    toy.suite("import torch\ndef track_cpu():\n    return 'cpu' in torch.VERSION")
    toy.stepwatch("run", "--releases", "--package", "torch", "2.1")
    assert (toy.rounds("track_cpu")[0]["samples"], toy.logged("lock")[0]["packages"]) == ([1], {})


def test_the_index_in_uv_toml_is_used_and_its_overrides_are_not(toy, index):
    for version in ("1.0", "2.0"):
        index.publish("helper", version)
    index.publish("toy", "1.0", "COST = 1", ["helper"])
    toy.use_only(XDG_CONFIG_HOME=str(toy.root / "settings"))
    settings = f'override-dependencies = ["helper==1.0"]\n[[index]]\nurl = "{index.url}"\n'
    write_files(toy.root, {"settings/uv/uv.toml": settings + "default = true\n"})
    toy.stepwatch("run", "--releases")
    assert helpers(toy) == {"1.0": [2]}
    write_files(toy.folder, {"uv.toml": "index = 3"})
    assert "uv.toml (an index is malformed)" in toy.error("run", "--releases", ">0", status=2)


def test_a_private_index_in_uv_toml_hides_a_higher_version_elsewhere(toy, index):
    index.publish("helper", "2.0")
    wheel = make_wheel(toy.root / "private/helper", "helper", "1.0", "")
    write_files(toy.root, {"private/helper/index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    write_files(toy.folder, {"uv.toml": f'[[index]]\nurl = "{(toy.root / "private").as_uri()}"'})
    toy.configure(matrix={"helper": [""]})
    toy.commit()
    toy.stepwatch("run")
    assert toy.logged("lock")[0]["packages"] == {"helper": "1.0"}


def test_find_links_alone_serve_releases(toy):
    for version in ("1.0", "2.0"):
        make_wheel(toy.root / "links", "toy", version, f"COST = {version}")
    toy.use_only(PIP_NO_INDEX="1", PIP_FIND_LINKS="../links")
    assert toy.json("run", "--releases", "--last", "5")["measured"] == ["1.0", "2.0"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_pips_config_file_and_certificate_are_honoured(toy):
    def openssl(name, *arguments):
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            f"/CN={name}",
        ]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            [*command, *files, *arguments], cwd=toy.root, check=True, capture_output=True
        )

    openssl("ca", "-addext", "keyUsage=keyCertSign")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    openssl("server", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    with Index(toy.root / "index", (toy.root / "server.pem", toy.root / "server.key")) as index:
        index.publish("toy", "1.0", "COST = 1")
        toy.use_only()
        toy.variables["PIP_INDEX_URL"] = index.url
        assert "certificate" in toy.error("run", "--releases", status=3)

        # OpenSSL takes this for the system's store.
        toy.variables["SSL_CERT_FILE"] = str(toy.root / "ca.pem")
        toy.variables.pop("REQUESTS_CA_BUNDLE", None)
        assert toy.json("run", "--releases", "--dry-run")["plan"][0]["revisions"] == ["1.0"]
        del toy.variables["SSL_CERT_FILE"]

        settings = toy.root / "pip.conf"
        settings.write_text(f"[global]\ncert = {toy.root / 'ca.pem'}\nextra-index-url =\n")
        toy.variables["PIP_CONFIG_FILE"] = str(settings)
        assert toy.json("run", "--releases")["measured"] == ["1.0"]


def test_an_unknown_release_or_package_is_a_usage_error(toy, index):
    index.publish("toy", "1.0"), index.publish("toy", "2.0")
    assert "nearest are 1.0, 2.0" in toy.error("run", "--releases", "1.5", status=2)
    assert "give a version" in toy.error("run", "--releases", "main", status=2)
    assert "lies in '>3'" in toy.error("run", "--releases", ">3", status=2)
    assert "offers 'toi'" in toy.error("run", "--releases", "--package", "toi", status=2)


def test_no_network_is_nobodys_result_and_leaks_no_password(toy):
    with Index(toy.root / "index") as index:
        toy.use_only(PIP_INDEX_URL=index.url.replace("://", "://user:secret@"))
    toy.variables["UV_HTTP_RETRIES"] = "0"
    toy.commit()
    toy.configure(matrix={"helper": ""})
    for arguments in (["--releases"], []):
        message = toy.error("run", *arguments, status=3)
        assert "Check the network" in message
        assert "secret" not in message
    assert not toy.results.exists()


def test_the_installed_release_is_measured_in_place_with_no_index(toy):
    toy.use_only(PIP_NO_INDEX="1")
    toy.suite("import json5\ndef track_length():\n    return len(json5.dumps([1]))")
    installed = ("run", "--installed", "--python", sys.executable, "--package")
    assert toy.json(*installed, "json5")["measured"] == [importlib.metadata.version("json5")]
    assert {round["samples"][0] for round in toy.rounds("track_length")} == {3}
    assert "has no absent installed" in toy.error(*installed, "absent", status=2)
    assert "--python PATH" in toy.error("run", "--installed", status=2)


def test_a_late_patch_of_an_old_release_retires_no_alarm(toy, index):
    for version, cost, year in ("1.0", 10, 2020), ("1.0.1", 10, 2024), ("2.0", 30, 2021):
        index.publish("toy", version, f"COST = {cost}", day=f"{year}-01-01")
    toy.stepwatch("run", "--releases", ">=1")
    toy.stepwatch("detect", "--check", status=1)
