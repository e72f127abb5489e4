import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st

from spanscore_console.rows import write_rows

text = st.text(st.one_of(st.sampled_from('\x1b\x9b\x07\r\n\t\u202e\u2028=+-@",'), st.characters(codec="utf-8")))


class Screen(io.StringIO):
    def isatty(self):
        return True


def written(columns, rows, row_format, out=None):
    out = out or io.StringIO()
    write_rows(columns, rows, row_format, out)
    return out.getvalue()


@given(text, st.sampled_from(["table", "jsonl", "csv"]))
def test_nothing_that_a_terminal_would_obey_reaches_the_screen(value, row_format):
    assert not set(written([value], [[value], [[value]]], row_format, Screen())) & set("\x1b\x9b\x07\r\u202e")


@given(text)
def test_jsonl_keeps_each_value_on_its_line(value):
    assert [json.loads(line) for line in written(["a"], [[value]], "jsonl").splitlines()] == [{"a": value}]


@given(text)
def test_csv_keeps_each_value_in_its_cell(value):
    [_, [cell, _]] = csv.reader(io.StringIO(written(["a", "b"], [[value, 1]], "csv"), newline=""))
    assert cell in (value, "'" + value)


def test_a_formula_stays_text_and_a_number_stays_a_number():
    assert written(["=a", "b", "c", "d"], [["=1+1", " @x", -3, "-4.5"]], "csv") == "'=a,b,c,d\n'=1+1,' @x,-3,-4.5\n"


def test_columns_of_one_name_both_survive_in_jsonl():
    assert json.loads(written(["id", "id"], [[1, float("nan")]], "jsonl")) == {"id": 1, "id:1": None}


def test_a_table_is_cut_to_fit_a_screen_but_never_in_a_pipe(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rows = [["f" * 32, "long " * 100 + "end"]] * 1500
    on_screen = written(["id", "text"], rows, "table", Screen()).splitlines()
    assert (len(on_screen), max(map(len, on_screen))) == (1502, 80)
    assert on_screen[-1].startswith("f" * 32)
    assert written(["id", "text"], rows, "table").count("end\n") == 1500
