"""The broker on each cloud: what reaches the upstream, what it costs, and what a failure means."""

import base64
import json
from datetime import UTC, datetime
from itertools import pairwise

import h11
import pytest
from botocore.eventstream import EventStreamBuffer
from genai_prices.data import providers
from hypothesis import given
from hypothesis import strategies as st

from ralph_sandbox.config.prices import price_table
from ralph_sandbox.gateway.model import holding
from ralph_sandbox.gateway.model.pricing import Prices, TokenCounts
from ralph_sandbox.gateway.model.provider import Outgoing, RefusedCallError
from ralph_sandbox.gateway.model.providers import choose_provider
from ralph_sandbox.gateway.model.providers.clouds import sigv4
from ralph_sandbox.gateway.model.providers.clouds.bedrock_reader import BedrockReader
from ralph_sandbox.gateway.model.providers.clouds.event_stream import Frame
from ralph_sandbox.gateway.protocol import (
    Configure,
    Decision,
    Held,
    ModelFailure,
    RenewalFailed,
    RenewalWanted,
    Secret,
    Service,
    Usage,
    UseService,
)
from tests.support.clouds import CLOUDS, MODELS, PROJECT, REGION, as_frames, frame, signature_holds
from tests.support.gateway_harness import (
    KEY,
    PLACEHOLDER,
    STREAM_END,
    STREAM_HEAD,
    STREAM_OPENING,
    STREAM_START,
    chunk,
    event,
    message,
    redactor,
    reply,
    until,
)

VERTEX = f"/projects/{PROJECT}/locations/{REGION}/publishers/anthropic/models"
ARN = f"arn:aws:bedrock:{REGION}:123456789012:application-inference-profile/night"
FRAMES_HEAD = STREAM_HEAD.replace(b"text/event-stream", b"application/vnd.amazon.eventstream")
NEW_KEY = "a-renewed-canary-0123456789"
each_cloud = pytest.mark.parametrize("api", CLOUDS)


@pytest.fixture
def start(gateway, monkeypatch):
    monkeypatch.setattr(holding, "FIRST_DELAY", 0.001)

    def start(api, *replies, policy=None, **service):
        pending = list(replies) or [reply(message())]
        gateway.serve_http(8000, lambda wire: wire.send(pending.pop(0) if pending[1:] else pending[0]))
        gateway.start("http://unused.test", **(policy or {}))
        gateway.use(api, **{"region": REGION, "project": PROJECT, **service})

    return start


def request_for(api, model=None, **fields):
    model = model or MODELS[api][0]
    if api == "vertex":
        return {"line": f"POST /v1{VERTEX}/{model}:rawPredict", "body": json.dumps(fields).encode()}
    if api == "bedrock":
        return {
            "line": f"POST /model/{model.replace('/', '%2F')}/invoke",
            "body": json.dumps(fields).encode(),
        }
    return {"body": json.dumps({"model": model, **fields}).encode()}


def provider_of(api, **details):
    return choose_provider(Service(api, "", {}, REGION, PROJECT, **details), Configure("", "api_key", ""))


def route_of(api, target):
    return provider_of(api).route(h11.Request(method="POST", target=target, headers=[("host", "x")]))


def events_in(stream):
    """Read by botocore, which also checks each checksum."""
    buffer = EventStreamBuffer()
    buffer.add_data(stream)
    payloads = [json.loads(each.payload) for each in buffer]
    return [json.loads(base64.b64decode(each["bytes"])) if "bytes" in each else each for each in payloads]


@each_cloud
def test_only_the_gateways_credential_and_listed_headers_reach_the_cloud(gateway, start, api):
    start(api)
    own = {
        "x-api-key": "theirs",
        "api-key": "theirs",
        "x-goog-user-project": "theirs",
        "x-amzn-bedrock-a": "theirs",
    }
    answer = gateway.call(**request_for(api), headers={"authorization": f"Bearer {PLACEHOLDER}", **own})
    (sent,) = gateway.requests
    assert (answer.status, sent.headers["authorization"]) == (200, f"Bearer {KEY}")
    assert "theirs" not in str(sent.headers)


@each_cloud
@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"messages": [{"content": [{"type": "image", "source": {"type": "s3", "uri": "s3://theirs/x"}}]}]},
        {"fallbacks": [{"model": "another-vendors"}]},
    ],
)
def test_a_way_out_through_the_cloud_is_refused_with_a_status_that_the_cli_shows(gateway, start, api, fields):
    start(api)
    assert (gateway.call(**request_for(api, **fields)).status, gateway.requests) == (402, [])


@pytest.mark.parametrize(
    ("api", "line"),
    [
        ("vertex", f"POST /v1{VERTEX.replace(PROJECT, 'theirs')}/claude-x:rawPredict"),
        ("vertex", f"POST /v1{VERTEX.replace(REGION, 'global')}/claude-x:rawPredict"),
        ("vertex", f"POST /v1{VERTEX.replace('anthropic', 'google')}/gemini:generateContent"),
        ("vertex", f"POST /v1{VERTEX}/..%2F..%2Fgoogle%2Fmodels%2Fclaude-x:rawPredict"),
        ("vertex", f"POST /v1{VERTEX}/claude-x:rawPredict?key=theirs"),
        ("vertex", f"GET /v1{VERTEX}/claude-x:rawPredict"),
        ("bedrock", "POST /model/anthropic.claude-x/converse"),
        ("bedrock", "POST /model/../invoke"),
        ("bedrock", "POST /model/anthropic.claude-x/invoke?a=b"),
        ("bedrock", "POST /async-invoke"),
        ("mantle", "POST /v1/responses"),
        ("foundry", "POST /v1/files"),
    ],
)
def test_no_other_route_project_or_region_is_served(gateway, start, api, line):
    start(api)
    assert (gateway.call(b"{}", line).status in (402, 404), gateway.requests) == (True, [])


@pytest.mark.parametrize(
    ("api", "model", "named", "served"),
    [
        ("bedrock", "eu.anthropic.claude-haiku-4-5-20251001-v1:0", {}, True),
        ("bedrock", "anthropic.claude-haiku-4-5-20251001-v1:0", {}, True),
        ("bedrock", "global.anthropic.claude-opus-5-5", {}, False),
        ("bedrock", "us.anthropic.claude-opus-5-5", {ARN: ARN}, False),
        ("bedrock", "global.anthropic.claude-haiku-5-5", {"global.anthropic.claude-opus-5-5": ""}, True),
        ("bedrock", "amazon.nova-premier-v1:0", {ARN: ARN}, False),
        ("bedrock", ARN, {}, False),
        ("bedrock", ARN, {ARN: ARN}, True),
        ("mantle", "openai.gpt-oss-120b", {}, False),
        ("foundry", "team-opus", {}, False),
        ("foundry", "team-opus", {"team-opus": "claude-opus-5-5"}, True),
        ("vertex", "claude-haiku-4-5@20251001", {}, True),
        ("vertex", "gemini-3-pro", {}, False),
    ],
)
def test_only_claude_in_the_runs_geography_and_the_named_models_are_served(
    gateway, start, api, model, named, served
):
    start(api, named_models={name: real or name for name, real in named.items()})
    gateway.call(**request_for(api, model))
    assert len(gateway.requests) == served


@pytest.mark.parametrize(
    ("api", "model", "policy", "served"),
    [
        ("bedrock", ARN, {"denied_models": ["claude-opus-*"]}, False),
        ("bedrock", ARN, {"models": ["claude-opus-*"]}, True),
        ("bedrock", ARN, {"models": ["arn:*"]}, True),
        ("bedrock", "eu.anthropic.claude-sonnet-5-5", {"models": ["claude-opus-*"]}, False),
        ("vertex", "claude-opus-4-6@default", {"denied_models": ["claude-opus-4-6"]}, False),
    ],
)
def test_the_policy_sees_the_model_behind_a_clouds_name(gateway, start, api, model, policy, served):
    start(api, policy=policy, named_models={ARN: "claude-opus-5-5"})
    gateway.call(**request_for(api, model))
    assert len(gateway.requests) == served


def test_a_body_cannot_name_another_model_than_the_path(gateway, start):
    start("bedrock", policy={"models": ["claude-haiku-*"]})
    answer = gateway.call(line=request_for("bedrock")["line"], model="eu.anthropic.claude-haiku-5-5")
    assert (answer.status, gateway.requests) == (400, [])


def test_each_price_on_bedrock_is_the_published_one():
    prices, compared = Prices(price_table({})), 0
    for listed in next(each for each in providers if each.id == "aws").models:
        model = listed.id.replace("regional.", "eu.")
        if "anthropic.claude" in model and prices.knows(model):
            provider = provider_of("bedrock", named_models={model: model})
            factor = provider.vet(route_of("bedrock", f"/model/{model}/invoke"), b"{}").price_factor
            published = listed.get_prices(datetime.now(UTC)).input_mtok
            ours = prices.cost(model, TokenCounts(input=1000)) * factor * 1000
            assert ours == pytest.approx(float(getattr(published, "base", published))), model
            compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("api", "region", "model", "factor"),
    [
        ("vertex", "global", "claude-opus-5-5", 1),
        ("vertex", "us-east5", "claude-opus-5-5", 1.1),
        ("vertex", "us-east5", "claude-opus-4-1@20250805", 1),
        ("bedrock", "us-gov-west-1", "us-gov.anthropic.claude-3-haiku-20240307-v1:0", 1.2),
        ("bedrock", REGION, ARN, 1.1),
        ("foundry", "", "claude-opus-5-5", 1),
    ],
)
def test_a_call_is_charged_with_its_endpoints_surcharge(gateway, start, api, region, model, factor):
    start(api, region=region, named_models={ARN: ARN})
    asked = request_for(api, model)
    gateway.call(**{**asked, **({"line": asked["line"].replace(REGION, region)} if api == "vertex" else {})})
    assert [usage.cost_usd for usage in gateway.reported(Usage)] == [pytest.approx(0.002 * factor)]


def aws_error(status, name, text="It failed."):
    return reply({"message": text}, status, {"x-amzn-ErrorType": f"{name}Exception:http://internal.test/"})


@pytest.mark.parametrize(
    ("api", "failure", "kind"),
    [
        ("bedrock", aws_error(429, "Throttling"), "rate_limit"),
        ("bedrock", aws_error(400, "ServiceQuotaExceeded"), "rate_limit"),
        ("bedrock", aws_error(424, "ModelError"), "server_error"),
        ("bedrock", aws_error(503, "ServiceUnavailable"), "server_error"),
        (
            "bedrock",
            FRAMES_HEAD + chunk(frame(b'{"message":"It failed."}', "throttlingException")) + chunk(b""),
            "rate_limit",
        ),
        ("vertex", reply([{"error": {"code": 429, "message": "It failed."}}], 429), "rate_limit"),
        ("vertex", reply([{"error": {"code": 503, "message": "It failed."}}], 503), "server_error"),
        (
            "foundry",
            reply({"error": {"code": "RateLimitReached", "message": "It failed."}}, 429),
            "rate_limit",
        ),
    ],
)
def test_throttling_and_outages_are_held_and_cost_nothing(gateway, start, api, failure, kind):
    start(api, failure, reply(message()))
    assert gateway.call(**request_for(api)).status == 200
    assert [(held.kind, held.message) for held in gateway.reported(Held)] == [(kind, "It failed.")]
    assert len(gateway.reported(Usage)) == 1


@pytest.mark.parametrize(
    ("failure", "kind", "status"),
    [
        (aws_error(403, "ExpiredToken"), "rejected_key", 401),
        (aws_error(403, "AccessDenied"), "rejected_key", 403),
        (aws_error(400, "Validation", "The provided model identifier is invalid."), "bad_request", 404),
        (aws_error(400, "Validation"), "bad_request", 400),
    ],
)
def test_bedrock_tells_a_bad_login_from_a_forbidden_or_unknown_model(gateway, start, failure, kind, status):
    start("bedrock", failure)
    gateway.call(**request_for("bedrock"))
    assert [(each.kind, each.status) for each in gateway.reported(ModelFailure)] == [(kind, status)]


def test_rejected_calls_share_one_renewal_and_are_sent_again_once(gateway, start):
    start("vertex", reply({"error": {"message": f"Neither {KEY} nor {NEW_KEY}."}}, 401), renewable=True)
    wires = [gateway.send_call(**request_for("vertex")) for _ in range(3)]
    until(
        lambda: len(gateway.model_traffic) and len(gateway.requests) == 3 and gateway.reported(RenewalWanted)
    )
    gateway.obey(Secret("vertex", "auth_token", NEW_KEY))
    answers = [wire.read() for wire in wires]
    keys = [each.headers["authorization"].removeprefix("Bearer ") for each in gateway.requests]
    assert (keys, len(gateway.reported(RenewalWanted))) == ([KEY] * 3 + [NEW_KEY] * 3, 1)
    assert {(answer.status, "canary" in answer.text) for answer in answers} == {(401, False)}
    assert "canary" not in repr(gateway.reports)


@pytest.mark.parametrize(("lasting", "kind"), [(True, ModelFailure), (False, Held)])
def test_a_failed_renewal_ends_or_holds_the_call_with_its_cause(gateway, start, lasting, kind):
    start("vertex", reply({}, 401), renewable=True)
    gateway.send_call(**request_for("vertex"))
    until(lambda: gateway.reported(RenewalWanted))
    gateway.obey(RenewalFailed("vertex", "Log in.", lasting))
    failure = until(lambda: gateway.reported(ModelFailure))[0]
    assert (type(failure), failure.message) == (kind, "Log in.")


def test_a_turn_has_one_service_and_the_proxy_is_closed_to_all(gateway, start):
    start("bedrock", policy={"allow": ["model.test:8000", "unused.test:80"]})
    assert gateway.call().status == 404
    assert [gateway.tunnel(host)[1].status for host in ("model.test:8000", "unused.test:80")] == [403, 403]
    assert {each.verdict for each in gateway.reported(Decision)} == {"model_host"}
    gateway.obey(UseService("anthropic"))
    gateway.begin_turn()
    assert (gateway.call(**request_for("bedrock")).status, gateway.requests) == (404, [])


def test_a_secret_inside_a_frame_is_cut_and_the_frame_stays_valid(gateway, start):
    echo = event("content_block_delta", delta={"text": f"It is {KEY}."})
    stream = as_frames(STREAM_START + echo) + frame(
        json.dumps({"message": KEY}).encode(), "modelStreamErrorException"
    )
    start("bedrock", FRAMES_HEAD + chunk(stream) + chunk(b""))
    events = events_in(gateway.call(**request_for("bedrock")).body)
    assert (events[-2]["delta"]["text"], events[-1]["message"]) == ("It is [redacted].", "[redacted]")
    assert [(usage.input_tokens, usage.cut) for usage in gateway.reported(Usage)] == [(1000, True)]


def test_a_damaged_stream_is_cut_off_and_charged(gateway, start):
    rest = bytearray(as_frames(STREAM_END))
    rest[40] ^= 1
    start("bedrock", FRAMES_HEAD + chunk(as_frames(STREAM_START) + rest) + chunk(b""))
    assert len(events_in(gateway.call(**request_for("bedrock")).body)) == 2
    assert [(usage.input_tokens, usage.cut) for usage in gateway.reported(Usage)] == [(1000, True)]


@given(st.text(), st.lists(st.integers(0, 2000)))
def test_frames_read_the_same_however_they_are_split(text, cuts):
    stream = as_frames(STREAM_START + event("content_block_delta", delta={"text": text}) + STREAM_END)
    reader, edges = BedrockReader(0, redactor()), [0, *sorted(cuts), 1 << 30]
    passed = b"".join(reader.feed(stream[a:b]) for a, b in pairwise(edges))
    assert events_in(passed) == events_in(stream)
    assert (reader.totals().input, reader.totals().output, reader.stopped) == (1000, 100, True)


@given(
    st.binary(),
    st.binary(),
    st.binary() | st.from_regex(rb'\{"bytes": ("[\w=]*"|\d|null|\[\])\}', fullmatch=True),
)
def test_no_frame_makes_the_reader_raise_or_pass_on_a_bad_one(junk, headers, payload):
    for stream in (junk, Frame(headers, payload).encode(), frame(payload), frame(payload, "someException")):
        reader = BedrockReader(300, redactor())
        passed = reader.feed(as_frames(STREAM_OPENING) + stream) + reader.finish()
        assert events_in(passed[: int.from_bytes(passed[:4])])[0]["type"] == "message_start"
        assert (reader.complete, reader.parts()[0].input) == (False, 1000)


@given(
    st.text(min_size=1),
    st.binary(),
    st.sampled_from(["", "a/session+token="]),
    st.sampled_from(["", "?beta=true"]),
)
def test_botocore_agrees_with_every_signature(model, body, token, query):
    encoded = "".join(f"%{byte:02X}" for byte in f"m{model}".encode())
    path = "/base" + route_of("bedrock", f"/model/{encoded}/invoke").path.decode() + query
    call = Outgoing(b"cloud.test:8443", path.encode(), body, datetime.now(UTC).timestamp())
    signed = sigv4.signed_headers(
        Secret("bedrock", "aws_keys", "s/e+c", "AKID", token), call, REGION, "bedrock"
    )
    headers = {name.decode(): value.decode() for name, value in signed.items()}
    assert signature_holds(path, headers, body, "s/e+c", "bedrock")
    assert not signature_holds(path, headers, body + b" ", "s/e+c", "bedrock")


PIECES = [
    "/",
    "..",
    "%2F",
    "%252F",
    "%2e",
    "?",
    "#",
    ":",
    ";",
    "@",
    "\\",
    "%00",
    "%0A",
    "claude-x",
    "anthropic.",
]


@given(st.sampled_from(["bedrock", "vertex"]), st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_spelling_of_a_model_leads_off_the_pinned_route(api, model):
    before, after = ("/model/", "/invoke") if api == "bedrock" else (f"{VERTEX}/", ":rawPredict")
    try:
        path = provider_of(api).vet(route_of(api, before + model + after), b"{}").route.path.decode()
    except (RefusedCallError, ValueError):
        return
    name = path.removeprefix(before).removesuffix(after)
    assert (before + name + after, "claude-x" in name, set(name) & set("/?#;\\")) == (path, True, set())


@pytest.mark.parametrize(
    "usage", [{"input_tokens": "9", "output_tokens": None}, {"input_tokens": 0, "output_tokens": 0}]
)
def test_a_whole_reply_with_no_usable_counts_is_charged_an_estimate(gateway, start, usage):
    start("foundry", reply(message(**usage)))
    gateway.call(**request_for("foundry"))
    (charged,) = gateway.reported(Usage)
    assert (charged.input_tokens > 0, charged.output_tokens > 0, charged.estimated) == (True, True, True)
