"""Fills the templates, for the server or for a report that has no server behind it."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanscore.errors import SpanscoreError
from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.rows import cell_text
from spanscore_console.web import claims, formats
from spanscore_scorer.results import case_outcome, first_failed_score, verdict_of
from spanscore_scorer.runs import Run

T = TypeVar("T")
Params = Mapping[str, str]
"""A request's query, form and path parameters, without the empty ones."""

STATIC = Path(__file__).with_name("static")
STYLESHEETS = ("base.css", "charts.css", "cases.css")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


def read_params(params: Params, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape, strict=False)
    except msgspec.ValidationError as error:
        raise SpanscoreError(f"the address or form has a bad value: {error}") from error


def url(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, safe=':')}" if given else path


def cases_of(run: Run, **filters: object) -> str | None:
    """The list that holds a run's cases. Ready-made cases have no traces, and so are in none."""
    traced = next((attempt for attempt in run.attempts if attempt.trace_ids), None)
    return url("/conversations" if traced.case.turns else "/traces", run=run.id, **filters) if traced else None


def render(page: Page, *, database: str) -> str:
    return _environment(served=True).get_template(page.template).render(page.values, database=database)


def render_report(page: Page) -> str:
    """One file with its styles inside, no script, and no link to a server."""
    styles = "".join((STATIC / name).read_text("utf-8") for name in STYLESHEETS)
    digest = b64encode(sha256(styles.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    template = _environment(served=False).get_template(page.template)
    return template.render(page.values, styles=Markup(styles), policy=policy, written_at=datetime.now(UTC))


def warm_up() -> None:
    """Compiles the templates, which would otherwise slow the first visit."""
    environment = _environment(served=True)
    for name in environment.list_templates():
        environment.get_template(name)


@cache
def _environment(*, served: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        served=served, stylesheets=STYLESHEETS, url=url, cases_of=cases_of, first_fault=first_failed_score
    )
    environment.globals.update(case_outcome=case_outcome, claims_in=claims.claims_in, highlighted=claims.highlighted)
    environment.filters.update(formats.FILTERS, line=one_line, cell=cell_text, outcome=verdict_of)
    return environment


def _visible(value: object) -> object:
    """Spells out control characters: they can reorder a page's text, and reach a terminal in a report or a copy."""
    if type(value) is str and not value.isprintable():
        return for_terminal(value.replace("\r\n", "\n"))
    return "" if value is None else value
