"""No value of an OTEL_* variable stops the application or its tracing."""

import os
import subprocess
import sys

import pytest
from opentelemetry import environment_variables as api_variables
from opentelemetry.sdk import environment_variables as sdk_variables

import spanscore
from spanscore import guard, settings

VARIABLES = {
    name
    for module in (api_variables, sdk_variables)
    for name in vars(module).values()
    if isinstance(name, str) and name.startswith("OTEL_")
}
APPLICATION = """
import os, spanscore, starlette.applications
from concurrent.futures import ThreadPoolExecutor
from spanscore import guard

before = dict(os.environ)
for url, protocol in [("http", "http/protobuf"), ("http", "grpc"), ("https", "grpc")]:
    spanscore.init(endpoint=url + "://127.0.0.1:1", protocol=protocol)  # nothing is sent
spanscore.shutdown()
with spanscore.record() as recording:
    spanscore.tool(len)("text")
spanscore.init()
spanscore.tool(len)("text")
print(len(recording.trace_ids), spanscore.flush(), spanscore.stats().exported, guard.failures, os.environ == before)
"""


@pytest.fixture(autouse=True)
def no_earlier_warnings(monkeypatch):
    monkeypatch.setattr(guard, "_warned", set())


@pytest.mark.parametrize("value", ["5s", "-1", "nan", "none", ""])
def test_every_variable_that_opentelemetry_knows_may_be_wrong(value):
    variables = VARIABLES - {"OTEL_TRACES_EXPORTER"} if value == "none" else VARIABLES
    environment = os.environ | dict.fromkeys(variables, value)
    done = subprocess.run([sys.executable, "-c", APPLICATION], env=environment, capture_output=True, text=True)
    assert done.stdout == "1 True 1 Counter() True\n", done.stderr
    assert done.stderr.count("ignores $OTEL_BSP_SCHEDULE_DELAY") == bool(value)


@pytest.mark.parametrize(
    "setting",
    [
        "OTEL_BSP_SCHEDULE_DELAY=5s",
        "OTEL_TRACES_SAMPLER=xray",
        "OTEL_TRACES_SAMPLER_ARG=25",
        "OTEL_TRACES_EXPORTER=zipkin",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=4k",
        "OTEL_EXPORTER_OTLP_ENDPOINT=collector:4318",
    ],
)
def test_a_bad_value_is_named_once_and_the_default_holds(tracing, monkeypatch, caplog, setting):
    name, value = setting.split("=")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "traceidratio")
    monkeypatch.setenv(name, value)
    spanscore.init()
    spanscore.tool(len)("text")
    assert len(tracing.spans()) == 1
    assert [f"ignores ${name}" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(("port", "protocol"), [(4318, "http/protobuf"), (4317, "grpc")])
def test_an_unsupported_protocol_leaves_the_choice_to_the_port(monkeypatch, caplog, port, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    assert settings.destination(None, f"http://127.0.0.1:{port}", None).protocol == protocol
    assert "http/json" in caplog.text
