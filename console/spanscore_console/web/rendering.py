"""Fills the templates, for the server or for a report that has no server behind it."""

import shlex
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.rows import cell_text
from spanscore_console.web import blame, claims, formats, markdown
from spanscore_console.web.params import url
from spanscore_scorer.results import case_outcome, crash_of, first_fault, verdict_of

STATIC = Path(__file__).with_name("static")
STYLESHEETS = ("base.css", "charts.css", "cases.css")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


class Site(NamedTuple):
    """What every page knows of its server and its reader. A report has neither."""

    database: Path | None = None
    address: str = ""
    receives: bool = False
    senders_need_token: bool = False
    signed_in: bool = False

    def command(self, words: str) -> str:
        """One that works on this database from any folder."""
        return f"spanscore {words}" + (f" --db {shlex.quote(str(self.database))}" if self.database else "")


def render(page: Page, site: Site, left_out: list[str]) -> str:
    """`left_out` says why parts of the address were ignored."""
    return _environment(served=True).get_template(page.template).render(page.values, site=site, left_out=left_out)


def render_report(page: Page) -> str:
    """One file with its styles inside, no script, and no link to a server."""
    styles = "".join((STATIC / name).read_text("utf-8") for name in STYLESHEETS)
    digest = b64encode(sha256(styles.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    template = _environment(served=False).get_template(page.template)
    return template.render(page.values, site=Site(), styles=Markup(styles), policy=policy, written_at=datetime.now(UTC))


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
    environment.globals.update(served=served, stylesheets=STYLESHEETS, url=url)
    environment.globals.update(first_fault=first_fault, crash_of=crash_of, case_outcome=case_outcome)
    environment.globals.update(claims_in=claims.claims_in, marked=claims.marked, marks_of=blame.marks_of)
    environment.globals.update(as_markdown=markdown.as_markdown)
    environment.filters.update(formats.FILTERS, line=one_line, cell=cell_text, outcome=verdict_of)
    return environment


def _visible(value: object) -> object:
    """Spells out control characters: they can reorder a page's text, and reach a terminal in a report or a copy."""
    if type(value) is str and not value.isprintable():
        return for_terminal(value.replace("\r\n", "\n"))
    return "" if value is None else value
