"""Which passed values count as secrets."""

import base64
import json
from urllib.parse import quote

import pytest

from ralph_sandbox.core.env_secrets import mask, spellings
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.withheld import Withheld
from tests.support.repos import make_repo, write_files


@pytest.mark.parametrize(
    "variable",
    [
        "CI=1", "NODE_ENV=production", "TZ=America/Argentina/Buenos_Aires", "LANG=en_US.UTF-8",
        "AWS_REGION=ap-southeast-2", "API_URL=https://staging.example.com/v1", "DB_PASSWORD=postgres",
        "TOKEN=abc", "NODE_OPTIONS=--max-old-space-size=4096", "SSH_AUTH_SOCK=/run/user/1000/agent.sock",
        "DATABASE_URL=postgres://postgres:postgres@localhost/test", "GIT_AUTHOR_EMAIL=someone@example.com",
        "PATH_PREFIX=v2/api-1",
    ],
)  # fmt: skip
def test_an_ordinary_value_is_left_alone(variable):
    assert spellings(dict([variable.split("=", 1)])) == {}


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("NPM_TOKEN", "hunter2-x", "hunter2-x"),
        ("DB_PASS", 'a"b c/d:e@f', 'a"b c/d:e@f'),
        ("LICENCE", "9f8e7d6c5b4a39281706", "9f8e7d6c5b4a39281706"),
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENG/bPxRfiCY2", "/K7MDENG/bPxRfiCY2"),
        ("DATABASE_URL", "postgres://app:s3cr%40t-pw@db/app", "s3cr@t-pw"),
        (
            "DEPLOY_KEY",
            "-----BEGIN-----\nb3BlbnNzaC1rZXktdjEAAAAA\n-----END-----\n",
            "b3BlbnNzaC1rZXktdjEAAAAA",
        ),
    ],
)
def test_a_secret_is_masked_as_it_is_in_json_in_a_url_and_in_a_login(name, value, secret):
    found = spellings({name: value})
    assert mask(f"x={secret};", found) == f"x=[${name}];"
    logins = (base64.b64encode(f"{user}:{secret}".encode()).decode() for user in ("a", "ab", "abc"))
    for text in (json.dumps(secret), quote(secret, safe=""), *(logins if len(secret) > 10 else ())):
        assert name in mask(text, found)


def test_what_the_repository_holds_is_no_secret_and_uncommitted_files_with_one_stay_out(
    tmp_path, monkeypatch
):
    repo = Repo(make_repo(tmp_path, {"ci.yml": "TEST_KEY: dummy-key-1\n", ".npmrc": "fund=false\n"}))
    write_files(tmp_path, {".npmrc": "_authToken=vq7Lx2Rk9\n", "notes.txt": "dummy-key-1\n"})
    variables = {
        "TEST_KEY": "dummy-key-1",
        "NPM_TOKEN": "vq7Lx2Rk9",
        "PIN_SECRET": "1234",
        "SHA": repo.head(),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    withheld = Withheld(repo, PathRules(pass_env=tuple(variables)), tmp_path)
    assert set(withheld.passed.secrets.values()) == {"NPM_TOKEN"}
    assert (withheld.uncommitted.changed, withheld.uncommitted.with_secrets) == (["notes.txt"], [".npmrc"])
    assert list(withheld.passed.warnings()) == [
        "The value of TEST_KEY is not kept out of commits, as your repository holds it already.",
        "The value of PIN_SECRET is not kept out of commits, as it is too ordinary.",
    ]
