import json
import re
import string
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

import spanscore
from spanscore import guard
from spanscore.capture.values import MAX_CHARS
from spanscore.errors import SpanscoreError
from spanscore.export.encoding import fill_value
from spanscore.redaction import user_patterns
from spanscore.redaction.redactor import Redactor
from spanscore_collector.store import Store

# Put together here, so that secret scanners do not take this file for a leak.
RANDOM = "Zq81xT0pLm3VbN7cR5yW2eHa9KdJ4uFs"
KEY = "sk-" + "proj-" + RANDOM
DEFAULT = Redactor()
PERSONAL = Redactor(["email", "phone", "card"])

SECRETS = [
    (f"use {KEY}.", RANDOM),
    (f"line\\n{KEY}", RANDOM),
    ("ghp_" + RANDOM + "abcd", RANDOM),
    ("AKIA" + "Q3EXAMPLE7KEY2ID", "EXAMPLE"),
    (f"Authorization: Bearer {RANDOM}", RANDOM),
    ("authorization: Basic dXNlcjpwYXNz", "dXNl"),
    ("{'Authorization': 'Bearer opensesame'}", "opensesame"),
    (f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", RANDOM),
    ("postgres://app:hunter2@db:5432/shop", "hunter2"),
    (f"https://shop.example/v1?api_key={RANDOM}&q=1", RANDOM),
    ("Login(user='al', password='two words')", "words"),
    ("My password: hunter2", "hunter2"),
    ("My password is hunter2.", "hunter2"),
    ("password: swordfish\nuser: al", "swordfish"),
    ("sk-" + "abcdefghijklmnopqrstuvwx", "abcdef"),
    ("Bearer " + "abcdefghijklmnop", "abcdef"),
    ("Cookie: sid=abc123; csrf=def456", "def456"),
    (json.dumps([{"name": "password", "value": "hunter2"}]), "hunter2"),
    ("DB_PASSWORD=hunter2", "hunter2"),
    (f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n-----END RSA PRIVATE KEY-----", RANDOM),
    ('cut off: {"accessToken": "hunter2", "a', "hunter2"),
    (json.dumps({"login": {"password": 987654}}), "987654"),
    (json.dumps({"arguments": json.dumps({"client_secret": 'say "hunter2"'})}), "hunter2"),
    (json.dumps({"credentials": {"type": "basic", "pair": ["al", "hunter2"]}}), "hunter2"),
    (json.dumps({"pin": "4821"}), "4821"),
    ("OPENAI_KEY=hunter2", "hunter2"),
    (json.dumps({"ssh_key": "hunter2", "jwt": "hunter2", "X-Auth": "hunter2"}), "hunter2"),
    (f"https://maps.example/v1?key={RANDOM}&X-Amz-Signature={RANDOM}", RANDOM),
    (json.dumps([{"value": "hunter2", "name": "password"}]), "hunter2"),
    (r'{"url": "postgres:\/\/app:hunter2@db"}', "hunter2"),
    (r'{"query": "password\u003dhunter2"}', "hunter2"),
    (r'{"body": "{\u0022password\u0022:\u0022hunter2\u0022}"}', "hunter2"),
    (r'{"body": "{\u0022pin\u0022:\u00224821\u0022}"}', "4821"),
    (f"fatal: cannot read https://{RANDOM}@git.example/shop.git", RANDOM),
    (f"404 for url https://hooks.slack.com/services/T01/B02/{RANDOM}", RANDOM),
    (f"https://api.telegram.org/bot123456789:{RANDOM}/sendMessage", RANDOM),
    ("Command '['mysql', '--password', 'two words', 'shop']' returned non-zero exit status 1.", "words"),
    ("deploy --verbose --api-key hunter2 --force", "hunter2"),
    (json.dumps(["deploy", "--token", "swordfish", "--force"]), "swordfish"),
    ("sent [(b'accept', b'*/*'), (b'x-api-key', b'hunter2')]", "hunter2"),
    ("1 error\nuser.password\n  Too short [type=too_short, input_value='hunter2', input_type=str]", "hunter2"),
    ('<Login><wsse:Password Type="text">hunter2</wsse:Password></Login>', "hunter2"),
    (json.dumps({"properties": {"api_key": {"type": "string", "default": "hunter2"}}}), "hunter2"),
    (f"SECRET_KEY_BASE={RANDOM}", RANDOM),
    (f"APP_ENV=live\nAPP_KEY=base64:{RANDOM}=\nAPP_DEBUG=false", RANDOM),
    (f"export MAILGUN_KEY='{RANDOM}'", RANDOM),
    (json.dumps({"env": {"NONCE_SALT": RANDOM}}), RANDOM),
    ("DB_PASSWORD_PROD=swordfish", "swordfish"),
    ("RABBIT_PASS=swordfish", "swordfish"),
    ("DB_PASSWORD=p&ss(w0rd)tail", "tail"),
    ("DB_PASSWORD=btx(lh2_uU8kb", "uU8kb"),
    ("db:\n  token: Zl)0j9q]x&tail\n", "tail"),
    ("POSTGRES_PASSWORD=my_password", "my_password"),
    ("password = correct.horse.battery", "horse"),
    ("password=Summer(2024)", "Summer"),
    ("Login{user=al, password=secret, remember=true}", "=secret"),
    ("auth:\n  token: swordfish\n  user: al", "swordfish"),
    ("- secret: hunter2  # rotate", "hunter2"),
    ("token: |\n  hunter2\n", "hunter2"),
    ("env:\n- name: DB_PASSWORD\n  value: swordfish\n- name: PORT\n  value: '80'", "swordfish"),
    ('env:\r\n  - name: "API_TOKEN"\r\n    value: "two words"', "words"),
    ("env:\n- value: swordfish\n  name: DB_PASSWORD", "swordfish"),
    ("env: [{name: DB_PASSWORD, value: swordfish}]", "swordfish"),
    ("sent {'name': 'DB_PASSWORD', 'value': 'swordfish'}", "swordfish"),
    ('<add key="SmtpPassword" value="swordfish" />', "swordfish"),
    ("curl -u al:swordfish https://shop.example", "swordfish"),
    ("curl https://shop.example \\\n  -H 'Accept: */*' \\\n  --user 'al:swordfish'", "swordfish"),
    ("curl -sSu al:swordfish https://shop.example", "swordfish"),
    ("mysql -h db -u root -pswordfish shop", "swordfish"),
    ("/usr/bin/mysqldump -uroot -p'two words' shop", "words"),
    ("Command '['mysql', '-uroot', '-pswordfish']' returned non-zero exit status 1.", "swordfish"),
    (json.dumps(["mysql", "-uroot", "-pswordfish", "shop"]), "swordfish"),
    (json.dumps(["curl", "-u", "al:swordfish", "https://shop.example"]), "swordfish"),
    (json.dumps(["docker", "login", "-u", "al", "-p", "swordfish"]), "swordfish"),
    ("http -a al:swordfish POST shop.example/orders", "swordfish"),
    (json.dumps(["xh", "--auth", "al:swordfish", "shop.example"]), "swordfish"),
    ("unzip -P swordfish orders.zip", "swordfish"),
    ("# staging\ndb.shop.example:5432:shop:al:swordfish\n*:*:*:bo:other", "swordfish"),
    ("sshpass -p swordfish ssh al@db", "swordfish"),
    ("redis-cli -h cache -a swordfish ping", "swordfish"),
    (f"curl -u {RANDOM}: https://shop.example", RANDOM),
    ("openssl rsa -passin pass:swordfish", "swordfish"),
    ("- name: DB_PASSWORD\n  # rotated\n  value: swordfish", "swordfish"),
    (f"    client-key-data: {RANDOM}", RANDOM),
    ('password := "swordfish"', "swordfish"),
    ('const apiKey: string = "swordfish"', "swordfish"),
    ('os.environ["API_KEY"] = "swordfish"', "swordfish"),
    ("array('password' => 'swordfish')", "swordfish"),
    ('get(url, auth=("al", "swordfish"))', "swordfish"),
    ("CREATE USER al WITH PASSWORD 'swordfish';", "swordfish"),
    ("alter user al identified by 'swordfish';", "swordfish"),
    (f"define('DB_PASSWORD', '{RANDOM}');", RANDOM),
    (f"ENV NPM_TOKEN {RANDOM}", RANDOM),
    (f"Your API key is `{RANDOM}`.", RANDOM),
    ("**Password:** Summer2024", "Summer"),
    (f"| password | {RANDOM} |", RANDOM),
    ("shpat_" + "0a1b" * 8, "0a1b"),
    ("ansible_become_pass: swordfish", "swordfish"),
    ('login.setPassword("swordfish");', "swordfish"),
    ("hvs." + RANDOM, RANDOM),
    ("write(path='a.yml', content='token: hunter2\\nuser: al')", "hunter2"),
    ('echo "token: hunter2" >> a.yml', "hunter2"),
    (json.dumps(json.dumps(["auth:\n  token: swordfish\n  user: al"]))[:-3], "swordfish"),
    ("token: !!str swordfish\n", "swordfish"),
    ("DB_PASSWORD: &shared swordfish\nPORT: 80", "swordfish"),
    ("- name: DB_PASSWORD\n  value: two words\n- name: PORT", "words"),
    ("curl -u 'al:two words' shop.example", "words"),
    ("curl -u al:'two words' shop.example", "words"),
    ('curl.exe -u "al":"swordfish" shop.example', "swordfish"),
    ("curl --ntlm -u 'SHOP\\al:swordfish' shop.example", "swordfish"),
    ("mysql -e 'use shop; show tables' -pswordfish", "swordfish"),
    ("wget --password swordfish https://shop.example", "swordfish"),
    ("# auth\ntoken = swordfish\n", "swordfish"),
    ("token = correct.horse.battery", "horse"),
    (f"token = s.{RANDOM}", RANDOM),
    ("token = ab&Zq81xT0p", "Zq81"),
    ("password = blue.whale", "whale"),
    ("password: required4u", "4u"),
]
ORDINARY = [
    '{"order_id": "48213", "max_tokens": 256, "input_tokens": 9, "session_id": "c-1", "token_count": 3}',
    '{"next_page_token": "CiAKGjBpNDd2", "key": "colour", "password_policy": "long", "passed": true}',
    '{"properties": {"password": {"type": "string", "description": "The new password"}}}',
    '{"tokens": ["a", "b"], "author": "Al", "secretary": "Bo", "has_password": true}',
    "The token count: 512. Price per token: 0.002. The secret: patience.",
    "Reset your password at https://shop.example:8443/reset?user=al@shop.example",
    "task-management-system-for-teams and sk-learn-compatible-models",
    "The bearer certificate is void. Prior authorization: PA-20270102-77",
    "To reset your password: open Settings. Your password is too short.",
    "https://shop.example/help?key=shipping-and-returns&sort_key=a1",
    '{"password": {"anyOf": [{"type": "string"}, {"type": "null"}], "title": "Password", "default": null}}',
    '{"token": {"type": ["string", "null"], "minLength": 8}, "credentials": {"$ref": "#/$defs/Login"}}',
    "Use the --token option, as in --token TOKEN, --token $TOKEN or --token <yours>, with --max-tokens 256.",
    '["run", "--no-password", "--max-tokens", "256"]',
    "<order><id>48213</id><token_count>5</token_count></order> and ('content-type', 'text/plain')",
    "def login(password: str): return password == stored",
    "Done. PASS=41 WARN=0",
    '{"pass": 12, "fail": 1, "authorization": "approved", "return_authorization": "RMA-88213"}',
    "PWD=/home/ada/project\nOLDPWD=/",
    "fetch(url, {credentials: 'include'})",
    "4bf92f3577b34da6a3ce929d0e0e4736 550e8400-e29b-41d4-a716-446655440000",
    "token = tokens[i]\nsecret = load_secret(path)\npassword = getpass()\nself.api_key = api_key",
    "Client(token=token, api_key=self.api_key, password=args.db_password)",
    "const token = await fetchToken();\nconst o = { token: token, apiKey: process.env.KEY };",
    "class Login:\n    password: SecretStr\n    token: AccessToken\n    api_key: Optional[str] = None",
    'API_KEY = os.environ["API_KEY"]\nDB_PASSWORD=${DB_PASSWORD} GITHUB_TOKEN=$TOKEN',
    "SORT_KEY=created_at CACHE_KEY=user:42 MAX_TOKEN_COUNT=4096 TOKEN_URL=https://shop.example/oauth2token1234",
    "permissions:\n  token: write\nCookies: twelve\ncredentials: include",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db}\n- name: PORT\n  value: '5432'",
    "- name: PORT\n  value: high\n- name: DB_PASSWORD\n  value: $(FROM_ELSEWHERE)",
    "mysql -u root -p shop; mkdir -pv out; docker run --name mysql -p3306:3306 -u 1000:1000 mysql",
    'curl -u al https://shop.example:8443 && curl -u "$USER:$PASS" shop.example | sort -u a:b',
    json.dumps(["mysql", "-u", "root", "-p", "shop"]),
    "app.py:5432:12:error:unused fe80:5432:0:0:1 root:x:0:0:root arn:aws:s3:*:*:bucket http shop.example; ls -a a:b",
    "Order 4111111111111111, tracking number: 5555555555554444, part no. 123-45-6789",
    '{"order_id": 4111111111111111, "trackingNumber": "5555555555554444", "sku": "123-45-6789"}',
    "IMEI or not: 356938035643809, 4222222222222, 5999999999999993, 4111111111111112, 0.4111111111111111",
    "2027-01-02, 415-555-0132, 000-12-3456, 987-65-4321, 978-123-45-6789",
    'api_key="YOUR_API_KEY", token: <your-token>, sk-xxxxxxxxxxxxxxxxxxxx and {"password": "********"}',
    "Reset your password: https://shop.example/reset",
    'password = input("Password: ")\nvalid = password => password.length > 8',
    "The token ERC20-based, token 0x1f9840a85d5af5bf1d17, page token CiAKGjB1p2ND3d and password requirements.",
    "headers['Authorization'] = 'Bearer {}'; CREATE USER al WITH PASSWORD '%s'",
    'fields = ("old_password", "new_password1")\nheaders["Authorization"] = "Basic %s" % login',
    "token = tok\ntoken = lexer.peek\nself.token = cur_tok\nToken(token=tok)\ntoken = *p++;\n$token = $tokens[$i];",
    "password: required\napi_key: optional\nPassword: incorrect\ntoken: expired\nid-token: write",
    '{"errors": {"password": "Required"}}',
    "Order `4111111111111111`, /orders/4111111111111111, <order_id>4111111111111111</order_id>",
    'print("token: value"); curl -u "$USER":"$PASS" shop.example',
]


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_secrets_are_masked_by_default(text, secret):
    masked = DEFAULT.text(text)
    assert secret not in masked
    assert "[secret:" in masked
    assert DEFAULT.text(masked) == masked
    assert secret not in json.loads(DEFAULT.text(json.dumps([text])))[0]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_data_is_left_alone(text):
    assert DEFAULT.text(text) == text


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("email", ["al.b+shop@mail.example.org", "Al.B+shop@Mail.example.org"]),
        ("phone", ["+1 415 555 0132", "(415) 555-0132", "415.555.0132", "+14155550132"]),
        ("phone", ["+44 20 7946 0958", "020 7946 0958"]),
        ("card", ["5999999999999993", "5999 9999 9999 9993", "5999-9999-9999-9993"]),
    ],
)
def test_personal_data_is_masked_on_request_whatever_its_spelling(label, spellings):
    (masked,) = {PERSONAL.text(f"Use {spelling}, please.") for spelling in spellings}
    assert re.fullmatch(rf"Use \[{label}:\w+\], please\.", masked)
    assert DEFAULT.text(spellings[0]) == spellings[0]


@pytest.mark.parametrize(
    ("label", "number"),
    [
        *(("card", visa) for visa in ("4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111")),
        *(("card", gap.join(["4111", "1111", "1111", "1111"])) for gap in ".\xa0\u202f\u2011\u2013"),
        *(("card", other) for other in ("5555555555554444", "2223003122003222", "3782 822463 10005")),
        *(("card", other) for other in ("6011111111111117", "3566002020360505", "30569309025904")),
        ("ssn", "078-05-1120"),
        ("ssn", "078\u201105\u20111120"),
    ],
)
def test_cards_and_social_security_numbers_are_masked_by_default(label, number):
    assert re.fullmatch(rf"It is \[{label}:\w+\]\.", DEFAULT.text(f"It is {number}."))
    assert number not in DEFAULT.text(json.dumps({"order_id": "7", "note": f"mine:\n{number}", "tax_id": number}))
    assert f"[{label}:" in DEFAULT.text("cut off: " + json.dumps(f"\u756a\u53f7{number}"))


def test_the_prefilter_finds_a_card_at_the_start_of_a_text_of_any_length():
    for length in range(16, 300):
        assert DEFAULT.might_match(AnyValue(string_value="4111111111111111".ljust(length)).SerializeToString())


def test_the_card_rule_also_masks_what_is_called_an_order_number():
    assert "4111" not in PERSONAL.text('{"order_id": 4111111111111111, "note": "order 4111111111111111"}')


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_the_prefilter_finds_each_secret_in_protobuf(text, secret):
    for value in (text, json.loads(text)) if text.startswith(('{"', "[")) else (text,):
        pair = KeyValue(key="input")
        fill_value(pair.value, value)
        assert DEFAULT.might_match(pair.SerializeToString())


def test_a_card_held_as_a_number_is_masked():
    assert json.loads(PERSONAL.text('{"card": 4111111111111111}')) == {"card": PERSONAL.text("4111111111111111")}


def test_numbers_that_are_not_personal_stay():
    text = "Order 1234567890123 or 4111111111111112, on 2027-01-02 10:30, 0.4111111111111111, 192.168.100.200, v1.20.3"
    assert PERSONAL.text(text) == text


def test_a_placeholder_is_the_same_in_every_process_and_differs_between_values():
    script = f"from spanscore.redaction.redactor import Redactor; print(Redactor().text({KEY!r}))"
    placeholder = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert DEFAULT.value({"api_key": KEY, "note": KEY}) == {"api_key": placeholder, "note": placeholder}
    assert DEFAULT.text(KEY + "x") != placeholder


def test_a_short_secret_cannot_be_found_by_trying_all_values(monkeypatch):
    def mask(redactor, pin):
        return redactor.value({"pin": f"{pin:04}"})["pin"]

    assert sum(mask(DEFAULT, guess) == mask(DEFAULT, 4821) for guess in range(10_000)) > 20
    monkeypatch.setenv("SPANSCORE_REDACTION_KEY", "ours")
    assert len({mask(Redactor(), pin) for pin in range(5)} | {mask(DEFAULT, 0)}) == 6


def test_patterns_and_functions_are_rules_too():
    redactor = Redactor([r"\d+", lambda text: text.replace("Al", "NAME")])
    masked = redactor.text('{"text": "Al has 42", "count": 3}')
    assert re.fullmatch(r"NAME has \[redacted:\w{4}\]", json.loads(masked)["text"])
    assert redactor.text(masked) == masked


PATTERNS = [
    r"\b[A-Z]{2}\d{6}\b",
    r"^\w{3}-\w{3}$",
    r"(?i)istanbul \d+|straße",
    r"(?<=MRN: )\d{4}",
    r"Zoë\s+[^\W\d]{2,9}",
    r'"[^"]{3}"/\\\t',
    r"(?s)<(a|bc)>.{2}</\1>",
    r"(?x) K (?i:[à-ÿ]){2} \D?  # a comment",
    re.compile(r"é\w\d", re.ASCII | re.IGNORECASE),
]


@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=10)
@given(data=st.data())
def test_a_pattern_masks_what_it_matches_under_re_also_inside_json(pattern, data):
    text, redactor = data.draw(st.from_regex(pattern, alphabet=string.printable + "ëéÉßàÿ")), Redactor(pattern)
    assert "[redacted:" in redactor.value({"said": text})["said"]
    assert "[redacted:" in redactor.text(json.dumps([text]))


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_an_application_applies_the_rules_of_the_settings_file(folder):
    Path("elsewhere").mkdir()
    Path(folder, "spanscore.toml").write_text("[redact]\nrules = ['email']\npatterns = ['ACCT-\\d+']\n")
    spanscore.init(db="elsewhere/app.duckdb", redact="card")
    try:
        spanscore.tool(lambda text: "done")("ann@example.com pays ACCT-7 with 4111 1111 1111 1111")
    finally:
        spanscore.shutdown()
    [stored] = Store("elsewhere/app.duckdb").query("SELECT arguments FROM tool_calls").to_pylist()
    assert re.findall(r"\[(\w+):\w+\]", stored["arguments"]) == ["email", "redacted", "card"]


def test_a_pattern_that_backtracks_badly_costs_only_the_text_that_it_is_stuck_on(tracing, monkeypatch):
    monkeypatch.setattr(user_patterns, "FIRST_LIMIT_SECONDS", 0.1)
    tracing.init(redact=r"^(?:a|aa)+$")
    spanscore.tool(lambda stuck, found, plain: None)("a" * 200 + "!", "aaa", "Hello")
    stuck, found, plain = tracing.one().json("gen_ai.tool.call.arguments").values()
    assert (stuck, found[:10], plain) == ("[withheld:00]", "[redacted:", "Hello")


@pytest.mark.parametrize(
    ("rule", "value"), [("card", 4111111111111111), (r"\b\d{8}\b", [12345678]), ((), KEY.encode())]
)
def test_an_attribute_that_is_not_text_is_masked_too(tracing, rule, value):
    tracing.init(redact=rule)
    trace.get_tracer("other").start_span("pay", attributes={"with": value}).end()
    assert re.search(r"\[\w+:\w+\]", str(tracing.one().attributes["with"]))


@pytest.mark.parametrize(
    "value",
    [
        {"name": "password", "value": "canary"},
        {"value": "canary", "key": "password"},
        [["x-api-key", "canary" * 50]],
        ["deploy", "--token", "canary"],
    ],
)
def test_a_secret_in_a_structured_attribute_is_masked(tracing, value):
    trace.get_tracer("other").start_span("send", attributes={"form": value}).end()
    assert b"canary" not in tracing.requests()[0]


def test_a_key_given_in_place_of_a_model_is_masked(tracing):
    spanscore.llm(lambda model, prompt: "Hello")(KEY, "Hi")
    assert RANDOM.encode() not in tracing.requests()[0]


def test_a_failing_function_withholds_the_text():
    assert Redactor(lambda text: None).text("private") == "[withheld:00]"
    assert guard.failures.pop("a redaction function")


@pytest.mark.parametrize("rule", ["(", "emails", "email,phone", "credit_card", 5, re.compile(b"x")])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(SpanscoreError, match="redaction rule"):
        Redactor([rule])


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1",
        "a.",
        "1 ",
        "eyJ-",
        "sk-",
        "password=",
        "token='",
        "://a:",
        "a@",
        "[",
        "\\",
        "-----BEGIN PRIVATE KEY",
        "--token ",
        "<token>",
        "<abc ",
        "('a-",
        "abc\n  , input_value=",
        "://",
        "mysql ",
        "curl -u ",
        "A_KEY_",
        " KEY=",
        "name: abc ",
        "- value: '",
        "token ",
        "token := '",
    ],
)
def test_repetitive_text_does_not_stall_the_scan(unit):
    every_hint = f" {KEY} eyJ{RANDOM} bearer {RANDOM} ://a:b@c.de password=x PRIVATE KEY 4111111111111111"
    every_hint += " token := 'a' mysql curl -p -u name: token --token token> input_value= /bot123456: /" + RANDOM + "@"
    assert KEY not in PERSONAL.text(unit * (100_000 // len(unit)) + "\n" + every_hint)


@given(st.lists(st.sampled_from([text for text, _ in SECRETS] + ORDINARY + list(" \n\"'\\:=") + ["al@b.org"])))
def test_masking_twice_changes_nothing(pieces):
    masked = PERSONAL.text(" ".join(pieces))
    assert PERSONAL.text(masked) == masked


def test_the_prefilter_passes_over_ordinary_model_spans(tracing):
    attributes = {"llm.token_count.prompt": 5, "gen_ai.usage.input_tokens": 5, "parameters": '{"max_tokens": 5}'}
    attributes |= {
        "db.system": "mysql",
        "created": 1798913888123,
        "body": '{"at": 1798913888123456789, "p": 0.41234567891234567}',
    }
    trace.get_tracer("other").start_span("task-list", attributes=attributes).end()
    assert not DEFAULT.might_match(tracing.requests()[0])


def test_no_canary_is_written_whoever_made_the_span(tracing):
    @spanscore.agent
    def log_in(password, asked):
        spanscore.annotate(metadata={"api_key": "canary"})
        with trace.get_tracer("other").start_as_current_span(f"GET {KEY}") as span:
            span.set_attributes({"db.password": "canary", "list": [KEY], "nested": {"token": "canary"}})
            span.add_event("retry", {"header": f"Bearer {RANDOM}"})
            span.add_link(span.get_span_context(), {"why": KEY})
            raise PermissionError(f"bad key {KEY}")

    secret = "canary"
    with pytest.raises(PermissionError):
        log_in(secret, "Let me in")
    written = b"".join(tracing.requests())
    assert len(tracing.spans()) == 2
    assert b"canary" not in written
    assert RANDOM.encode() not in written
    assert "Let me in" in tracing.spans()[0].attributes["gen_ai.input.messages"]


@pytest.mark.parametrize("capture_content", [True, False])
def test_an_error_that_quotes_a_private_argument_keeps_only_its_type_all_the_way_up(tracing, capture_content):
    @spanscore.tool(capture_content=capture_content)
    def log_in(user, password):
        raise PermissionError(f"no {user} with {password}" if user else "no user")

    @spanscore.agent
    def answer(user):
        try:
            log_in(user, secret)
        except PermissionError as error:
            raise RuntimeError from error

    secret = "canary"
    for user in ("al", ""):
        with pytest.raises(RuntimeError), trace.get_tracer("web").start_as_current_span("request"):
            answer(user)
    assert b"canary" not in b"".join(tracing.requests())
    harmless = "PermissionError: no user" if capture_content else "PermissionError"
    assert [span.error for span in tracing.spans("execute_tool log_in")] == ["PermissionError", harmless]
    assert [span.events[0][1]["exception.type"] for span in tracing.spans("request")] == ["RuntimeError"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"credentials": {"user": "al", "word": "canary"}}, "refused canary"),
        ({"api_keys": ["canary"]}, "refused canary"),
        ({"fields": [{"name": "password", "value": "canary"}]}, "refused canary"),
        ({"command": ["login", "--password", "canary"]}, "refused canary"),
        ({"pin": 73914628}, "refused 73914628"),
        ({"password": "canary\\1"}, "refused 'canary\\\\1'"),
        ({"password": "canary@1"}, "no route to /canary%401"),
    ],
)
def test_an_error_may_not_quote_what_is_masked_in_the_arguments(tracing, arguments, message):
    @spanscore.tool
    def log_in(**given):
        raise PermissionError(message)

    with pytest.raises(PermissionError):
        log_in(**arguments)
    assert tracing.one().error == "PermissionError"


def test_a_cut_leaves_no_half_of_a_secret(tracing):
    spanscore.retriever(lambda query: [])("x" * (MAX_CHARS - 21) + f" {KEY} and more")
    assert b"sk-proj" not in tracing.requests()[0]


def test_a_rule_cannot_mask_what_a_span_is(tracing):
    tracing.init(redact=lambda text: "***")
    spanscore.tool(name="refund")(lambda order: "done")("48213")
    span = tracing.one()
    assert (span.attributes["gen_ai.tool.name"], span.json("gen_ai.tool.call.arguments")) == (
        "refund",
        {"order": "***"},
    )


def test_with_capture_off_no_text_is_written(tracing, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "process.command_line=ask.py canary")
    tracing.init(capture_content=False)

    @spanscore.agent
    def answer(question):
        spanscore.feedback(False, comment=question)
        attributes = {"input.value": question, "llm.model_name": "small", "llm.token_count.prompt": 5}
        with trace.get_tracer("other").start_as_current_span("call", attributes=attributes) as span:
            span.add_event(f"Asked about {question}")
            raise ValueError(question)

    with spanscore.session("c1"), pytest.raises(ValueError, match="canary"):
        answer("canary")
    ours, foreign = tracing.spans()
    assert b"canary" not in b"".join(tracing.requests())
    assert (ours.attributes["spanscore.content"], ours.attributes["error.type"]) == (False, "ValueError")
    assert foreign.attributes == {
        "llm.model_name": "small",
        "llm.token_count.prompt": 5,
        "gen_ai.conversation.id": "c1",
        "spanscore.content": False,
    }


def test_a_header_in_a_list_of_pairs_is_masked_but_a_list_of_names_is_not():
    masked = Redactor().text(
        '{"headers": [["X-Api-Key", "plain"], ["Accept", "*/*"]], "required": ["password", "user"]}'
    )
    assert "plain" not in masked
    assert '["Accept","*/*"]],"required":["password","user"]' in masked


@pytest.mark.parametrize(
    ("pattern", "secret", "skips"),
    [
        (r"ACME-\d+", "ACME-12", True),
        (r"ACMEx?\d+", "ACME12", True),
        (re.compile(r"acme-\d+", re.IGNORECASE), "ACME-12", False),
        (re.compile(r"AC ME-\d+", re.VERBOSE), "ACME-12", False),
        (r"ACME-\d+|Z\d+", "Z12", False),
    ],
)
def test_text_in_which_no_pattern_can_start_is_passed_over(pattern, secret, skips):
    redactor = Redactor([pattern])
    assert redactor.might_match(b"Nothing to hide.") is not skips
    assert secret not in redactor.text(f"Order {secret}.")
    assert "[redacted:" in redactor.text(f'["\\u{ord(secret[0]):04x}{secret[1:]}"]')


@pytest.mark.parametrize("start", ["411111111111111111", "675964982643845301", "501800000000000012", "630400000000001"])
def test_long_visa_and_maestro_numbers_are_masked_unless_they_are_an_orders(start):
    (number,) = [start + digit for digit in "0123456789" if PERSONAL.text(start + digit) != start + digit]
    grouped = [gap.join(re.findall(r"\d{1,4}", number)) for gap in " -"]
    (masked,) = {DEFAULT.text(f"Pay with {spelling}.") for spelling in (number, *grouped)}
    assert re.fullmatch(r"Pay with \[card:\w+\]\.", masked)
    for text in (f"Order {number}", f'{{"order_id": {number}}}', f"{start}{(int(number[-1]) + 1) % 10}"):
        assert DEFAULT.text(text) == text


def test_a_card_is_masked_before_any_three_digits():
    assert not any("1111" in DEFAULT.text(f"4111 1111 1111 1111 {code}") for code in range(100, 110))


@pytest.mark.parametrize("word", ["requires", "and", "or", "overrides", "without", "needs"])
def test_a_usage_message_is_no_password(word):
    text = f"error: --db-password {word} --db-user"
    assert DEFAULT.text(text) == text
