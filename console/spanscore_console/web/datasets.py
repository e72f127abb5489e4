"""The datasets, and the form that changes a golden. Every change is a new version."""

from typing import Any
from urllib.parse import quote

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.store import Store
from spanscore_console.web.golden_form import as_golden, edited, texts_of, typed_in
from spanscore_console.web.params import Params, read_params, url
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import PAGE_ROWS, PageNumber, dataset_versions, read_dataset
from spanscore_scorer.datasets import Dataset, pull_dataset, replace_golden, save_dataset
from spanscore_scorer.goldens import AnyGolden, ConversationalGolden, golden_fields, golden_ids

_NEWS = {"saved": "The golden is saved.", "removed": "The golden is removed.", "restored": "That version is restored."}


class Wanted(Struct):
    name: str
    version: int | None = None
    golden: str | None = None
    """Its id. The form is for a new golden without it."""
    page: PageNumber = 1


def listing(store: Store, params: Params) -> Page:
    with store.read() as con:
        return Page("datasets.html", {"rows": dataset_versions(con, latest_only=True)})


def page(store: Store, params: Params) -> Page:
    wanted = read_params(params, Wanted)
    with store.read() as con:
        shown = read_dataset(con, wanted.name, wanted.version, wanted.page)
    return Page("dataset.html", {**shown._asdict(), "wanted": wanted, "news": _NEWS.get(params.get("done", ""))})


def form(store: Store, params: Params) -> Page:
    wanted = read_params(params, Wanted)
    dataset, golden = _find(store, wanted)
    return Page("golden.html", _form_values(wanted, dataset, golden))


def save(store: Store, params: Params) -> Page | Response:
    """The form names the version that it showed, so that it cannot undo what someone else has saved since."""
    wanted = read_params(params, Wanted)
    dataset, old = _find(store, wanted)
    try:
        new = None if "remove" in params else edited(old, params) if old else as_golden(typed_in(params))
        saved = replace_golden(dataset.name, old, new, db=store)
    except SpanscoreError as error:
        return Page("golden.html", _form_values(wanted, dataset, old) | {"typed": params, "error": str(error)}, 400)
    position = min(dataset.goldens.index(old) if old else len(saved), len(saved) - 1)
    place = {"page": position // PAGE_ROWS + 1 if position >= PAGE_ROWS else None}
    if new is None:
        return _show(saved, done="removed", **place)
    return _show(saved, done="saved", golden=golden_ids(saved)[position], **place)


def restore(store: Store, params: Params) -> Response:
    wanted = read_params(params, Wanted)
    earlier = pull_dataset(wanted.name, wanted.version, db=store)
    return _show(save_dataset(earlier.name, earlier, db=store), done="restored")


def _find(store: Store, wanted: Wanted) -> tuple[Dataset, AnyGolden | None]:
    dataset = pull_dataset(wanted.name, wanted.version, db=store)
    goldens = dict(zip(golden_ids(dataset), dataset, strict=True))
    if wanted.golden and wanted.golden not in goldens:
        raise NotFound(f"{dataset.name} has no golden {wanted.golden}; it may have been changed or removed")
    return dataset, goldens.get(wanted.golden or "")


def _form_values(wanted: Wanted, dataset: Dataset, golden: AnyGolden | None) -> dict[str, Any]:
    fields = golden_fields(golden) if golden else {}
    return {
        "dataset": dataset,
        "golden_id": wanted.golden,
        "fields": fields,
        "is_conversation": isinstance(golden or next(iter(dataset), None), ConversationalGolden),
        "typed": texts_of(fields),
        "error": None,
    }


def _show(dataset: Dataset, **query: object) -> Response:
    return RedirectResponse(url(f"/datasets/{quote(dataset.name)}", **query), 303)
