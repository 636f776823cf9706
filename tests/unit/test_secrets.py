"""What is masked, what stays whole, and what child processes do not inherit."""

import base64
import os

import pytest

from stepwatch.masking import masked
from stepwatch.measure.replies import failure_from, suite_from
from stepwatch.sources.commands import inherited_variables

MADE_UP = "Zq7madeUp0nlyForTests4x9"


@pytest.fixture
def variables(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    return os.environ


@pytest.mark.parametrize(("key", "kept"), [("safe.directory", True), ("http.extraHeader", False)])
def test_settings_for_git_are_withheld_together_if_one_is_a_credential(monkeypatch, key, kept):
    settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": "x"}
    monkeypatch.setattr(os, "environ", settings)
    assert inherited_variables() == (settings if kept else {})


@pytest.mark.parametrize(
    "text",
    [
        "401 for hf_{}",
        "ghp_{} is revoked",
        "test_load[glpat-{}]",
        "https://user:{}@index.invalid/simple",
        "git+https://{}@git.invalid/dep.git@v1",
        "postgresql://me:{}@db:5432/x",
        "https://user:a/{}@index.invalid/simple",
        "next=https%3A%2F%2Fuser%3A{}%40index.invalid%2Fsimple",
        "https://b.invalid/w.bin?versionId=3&X-Amz-Signature={}",
        "https://b.invalid/w.bin?sig={}%3D&model=a",
        "https://b.invalid/w.bin?private_token={}",
        "{{'Authorization': 'Bearer {}'}}",
        '"authorization": "Basic {}"',
        "> Authorization: token {}",
        "https://b.invalid/v1?key={}",
        "sent Bearer {}",
        "PRIVATE-TOKEN: {}",
        "{{'AWS_SECRET_ACCESS_KEY': '{}', 'AWS_REGION': 'eu-west-1'}}",
        "WANDB_API_KEY={} python train.py",
        "python train.py --hf-token {} --steps 5",
        "python train.py --password='{}'",
        "curl -u me:{} https://host.invalid",
        'load("gpt2", token="{}")',
        'os.environ["OPENAI_API_KEY"] = "{}"',
        "AccountName=a;AccountKey={};EndpointSuffix=b",
        "https://hooks.slack.com/services/T0/B0/{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\nabc\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_known_by_its_look_and_leaves_no_trace(variables, text):
    shown = masked(text.format(MADE_UP))
    assert "****" in shown and MADE_UP[:8] not in shown
    assert shown == masked(shown) == masked(text.format(MADE_UP[::-1]))


@pytest.mark.parametrize(
    "text",
    [
        "Revert 8a549a550c3f0e1d2b4c5a69788796a5b4c3d2e1, which sped up hf_hub_download",
        "TOKENIZERS_PARALLELISM=false max_tokens=512 --max-tokens 40960000 token_ids=[1, 2]",
        "/home/runner/.cache/huggingface/token /etc/ssl/private/key.pem --token-file ~/token",
        "HF_TOKEN_PATH=/run/secrets/hf GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/key1.json",
        "eos_token='<|endoftext|>', pad_token='[PAD]', token='transformers', key='layer1.weight'",
        "token = tokenizer.eos_token; load(token=args.t5_token, password=read_password())",
        "git+ssh://git@git.invalid/dep.git@v1 hf://datasets/a/b@main http://localhost:8080/a@b",
        "dep @ https://me:${DEP_TOKEN}@host.invalid/dep.whl#sha256=0123456789abcdef0123",
        "curl -H 'Authorization: Bearer $HF_TOKEN' https://host.invalid/?page=2&sort=downloads",
        "usage: train.py [--hf-token HF_TOKEN]; the --token argument is required",
        "Invalid token: expected a name. Authorization: required. KeyError: 'password'",
        "MODEL_KEY=resnet50v2 https://host.invalid/?key=data/train/part1.parquet",
        "time_query('postgres') in task-specific-sk-learn-Pipeline1234567890",
    ],
)
def test_ordinary_text_stays_whole(variables, text):
    variables |= {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "40960000",
        "EOS_TOKEN": "<|endoftext|>",
        "POSTGRES_PASSWORD": "postgres",
        "CACHE_KEY": "8a549a550c3f0e1d2b4c5a69788796a5b4c3d2e1",
        "PWD": "/home/runner",
        "SSH_PRIVATE_KEY": "/etc/ssl/private/key.pem",
        "REMOTE": "https://runner@git.invalid/toy.git",
    }
    assert masked(text) == text


def test_a_variables_secret_is_masked_however_it_is_spelled_or_cut(variables):
    variables |= {"LAB_TOKEN": MADE_UP, "PIP_INDEX_URL": "https://me:p%40ss%2Fw0rd@a.invalid/"}
    header = base64.b64encode(b"me:p@ss/w0rd").decode()
    text = f"x{MADE_UP}x p@ss/w0rd p%40ss%2Fw0rd {header} '{MADE_UP[:12]}...{MADE_UP[-13:]}'"
    assert masked(text) == "x****x **** **** **** '****...****'"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("file", "content"),
    [
        (".cache/huggingface/token", "{}\r\n"),
        (".cache/huggingface/stored_tokens", "[mine]\nhf_token = {}\n"),
        (".netrc", "machine a.invalid login me password {}\n"),
        (".netrc", "machine a.invalid\r\n\tlogin me\r\n\tpassword {}\r\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:{}@a.invalid/simple\n"),
        (".aws/credentials", "[default]\naws_secret_access_key = {}\n"),
        ("named", "{}"),
    ],
)
def test_a_login_files_secret_is_masked(variables, tmp_path, file, content, encoding):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(content.format(MADE_UP).encode(encoding))
    variables["LAB_TOKEN_FILE"] = str(tmp_path / "named")
    assert masked(f"refused {MADE_UP} for me") == "refused **** for me"


def test_no_part_of_a_secret_survives_the_cutting_of_a_failure(variables):
    token = f"hf_{MADE_UP}"
    output = (f"{token} " * 1000)[-16384:]  # As the probe keeps it.
    failure = failure_from({"cause": "exception", "message": " " * 590 + token, "output": output})
    assert set(failure.message + failure.output) == {" ", "*"}


def test_a_secret_that_a_failures_output_names_is_masked_in_its_message(variables):
    reply = {"cause": "exception", "message": f"no {MADE_UP}", "output": f"DB_PASSWORD={MADE_UP}"}
    assert failure_from(reply).message == "no ****"


def test_parameters_that_only_their_secrets_tell_apart_stay_apart(variables):
    params = [[repr(f"hf_{MADE_UP}{number}") for number in (1, 2)]]
    described = {"name": "time_a", "params": params, "asv": {"params": params}}
    benchmarks, _ = suite_from({"benchmarks": [described], "failures": {}})
    assert benchmarks["time_a"].params == (("'****'", "'****' (2)"),)
    assert benchmarks["time_a"].asv == {"params": [["'****'", "'****' (2)"]]}
