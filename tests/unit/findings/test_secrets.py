import pytest

from ralph_sandbox.findings.secrets import MASK, find_secrets, redact
from ralph_sandbox.findings.showing import reveal_invisible, safe_line, safe_text
from tests.support.journals import TOKEN

RANDOM = TOKEN[4:]
KEY_BEGINS = "-----BEGIN RSA " + "PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (f"key = sk-ant-api03-{RANDOM}", "an Anthropic key"),
        (f"sk-proj-{RANDOM}{RANDOM}", "an OpenAI key"),
        ("AKIA" + "Z7LM2XC4VB4NK3JH", "an AWS access key"),
        (f"token = '{TOKEN}'", "a GitHub token"),
        (f"xoxb-123-{RANDOM}", "a Slack token"),
        (f"sk_live_{RANDOM}", "a Stripe key"),
        (f"postgres://app:{RANDOM}@db.test/app", "a password in a URL"),
        (f"İ\nDB_PASSWORD={RANDOM}\n", "a password or token"),
        (f'{{"apiKey": "{RANDOM}"}}', "a password or token"),
        (f"{KEY_BEGINS}\n{RANDOM}{RANDOM}\n{RANDOM}\n-----END RSA PRIVATE KEY-----", "a private key"),
        (f'"{KEY_BEGINS}\\n{RANDOM}{RANDOM}', "a private key"),
    ],
    ids=lambda value: value[:12],
)
def test_a_secret_is_named_and_masked(text, label):
    assert [secret.label for secret in find_secrets(text)] == [label]
    assert MASK in redact(text)
    assert "7lm2xc" not in redact(text).lower()


@pytest.mark.parametrize(
    "text",
    [
        "token = tokenizer_for_utf8_text",
        "secret = base64_b64decode(value)",
        'password = "your-password-1a2b3c"',
        "postgres://postgres:postgres@localhost/app",
        "https://user:${PASSWORD}@host.test",
        "AKIAIOSFODNN7" + "EXAMPLE",
        f"if line == '{KEY_BEGINS}':",
        "commit 5f2b7c1d9e8a4b3c6d7e8f9a0b1c2d3e4f5a6b7c",
        "task-" + "0123456789abcdef" * 4,
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert redact(text) == text


def test_a_masked_key_keeps_a_diff_s_lines_and_signs():
    diff = f"+{KEY_BEGINS}\n+{RANDOM}{RANDOM}\n+{RANDOM}\n+-----END RSA PRIVATE KEY-----\n after"
    assert redact(diff).split("\n")[1:] == [
        f"+{MASK}",
        f"+{MASK}",
        "+-----END RSA PRIVATE KEY-----",
        " after",
    ]


def test_a_secret_is_masked_before_its_line_is_cut():
    assert RANDOM[:8] not in safe_line(f"see {TOKEN}", 30)


def test_a_secret_split_by_colour_codes_is_masked():
    assert safe_text(f"{TOKEN[:10]}\x1b[0m{TOKEN[10:]}") == MASK


def test_code_inside_an_escape_sequence_stays_visible():
    hidden = "a\x1b]0;evil()\x07b\rc\u202ed\u200b é\r\n"
    assert reveal_invisible(hidden) == "a<U+001B>]0;evil()<U+0007>b<U+000D>c<U+202E>d<U+200B> é\n"
