import csv
import gzip
import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from triage import InputError
from triage.cases.reading import Reader
from triage.cases.records import Record, Rejection, read_records
from triage.cases.times import read_time
from triage.domain.config import Config

READER = Reader(Config())
RECORDS = [
    {"id": "1", "time": "2026-10-24T10:02:11Z", "title": "Café, closed", "user": {"name": "ann"}},
    {"id": "2", "time": "2026-10-02T10:00:00Z", "title": "Scan", "user": {"name": "bob"}},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
TABLE = 'id,time,title,user.name\n1,2026-10-24T10:02:11Z,"Café, closed",ann\n'
TABLE += "2,2026-10-02 10:00,Scan,bob\n"
SEMICOLONS = "ID;Time;Title;user.name\r\n1;24.10.2026 10:02:11;Café, closed;ann\r\n"
SEMICOLONS += "2;02.10.2026 10:00;Scan;bob\r\n"


def read(tmp_path, content):
    path = tmp_path / "input"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [item if isinstance(item, Rejection) else item.case for item in READER.read(path)]


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\n" + LINES.replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2).encode("utf-16"),
        json.dumps({"total": 2, "alerts": RECORDS}, indent=1),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        gzip.compress(LINES.encode()),
        TABLE,
        gzip.compress(TABLE.encode("utf-8-sig")),
        "Alerts, week 43\n\n" + TABLE + ",,,\n",
        "Alerts of the week,,,\n" + TABLE,
        "sep=;\n" + SEMICOLONS,
        f"```csv\n{TABLE}```\n",
        SEMICOLONS.encode("cp1252"),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        TABLE.replace("2026-10-24T10:02:11Z", "10/24/2026 10:02:11 AM").replace(
            "2026-10-02", "10/02/2026"
        ),
        TABLE.replace("2026-10-24T10:02:11Z", "24/10/2026 10:02:11").replace(
            "2026-10-02", "02/10/2026"
        ),
    ],
)
def test_every_form_gives_the_same_cases(tmp_path, content):
    expected = [(i.case.id, i.case.content_hash) for i in READER.read(RECORDS)]
    cases = read(tmp_path, content)
    assert [(case.id, case.content_hash) for case in cases] == expected
    assert (cases[0].title, cases[0].time) == (
        "Café, closed",
        datetime(2026, 10, 24, 10, 2, 11, tzinfo=UTC),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": 1, "a": 1}\n{"id": 2,\n{"id": 3, "a": 1}\n', "line 2: not valid JSON"),
        ('{"id": 2,\n{"id": 1, "a": 1}\n{"id": 3, "a": 1}\n', "line 1: not valid JSON"),
        ('[{"id": 1, "a": 1}, 7, {"id": 3, "a": 1}]', "item 2: expected an object"),
        ('{"id": 1, "a": 1}\n{"id": 2}\n{"id": 3, "a": 1}\n', "line 2: the record holds nothing"),
        (
            '{"id": 1, "a": 1}\n{"a": ' + "[" * 5000 + "]" * 5000 + '}\n{"id": 3, "a": 1}\n',
            "line 2: nested",
        ),
        ("id,a\n1,x\n2,x,y\n3,x\n", "line 3: 3 cells under 2 headings"),
        ("id,a,time\n1,x,\n2,x,01/02/2026\n3,x,\n", "line 3: '01/02/2026' may be day first"),
    ],
)
def test_one_bad_record_is_named_and_costs_no_other(tmp_path, content, message):
    items = read(tmp_path, content)
    assert [item.id for item in items if not isinstance(item, Rejection)] == ["1", "3"]
    (rejection,) = (item for item in items if isinstance(item, Rejection))
    assert message in str(rejection)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,title\n1,不審、遮断\n".encode("shift_jis"), "not UTF-8 or Windows-1252"),
        (gzip.compress(LINES.encode())[:-20], "ended before"),
        (json.dumps(RECORDS, indent=2)[:-30], r"line \d+: not valid JSON"),
        ("id,a,a\n1,2,3\n", "two columns are headed 'a'"),
    ],
)
def test_an_unreadable_file_is_one_clear_error(tmp_path, content, message):
    with pytest.raises(InputError, match=f"input.*{message}"):
        read(tmp_path, content)


def test_ids_are_never_rounded_and_missing_ones_are_stable(tmp_path):
    content = '{"id": 1750789915.1194130, "a": 1}\n'
    content += '{"id": 123456789012345678901234567890, "a": NaN, "b": 1}\n{"a": 1}\n'
    first, second = ([case.id for case in read(tmp_path, content)] for _ in range(2))
    assert first[:2] == ["1750789915.1194130", "123456789012345678901234567890"]
    assert first == second


def test_earlier_verdicts_are_set_aside_and_evidence_is_kept():
    evidence = {"http": {"status": 404}, "classification": "Trojan activity", "tags": ["linux"]}
    leaks = {
        "label": "1",
        "Status": "Closed",
        "tags": ["linux", "false_positive"],
        "assignee": "ann",
    }
    leaks["details"] = json.dumps({"LastVerdict": "Malicious", "comment": "fine", "port": 22})
    (item,) = READER.read([evidence | leaks])
    assert item.case.content == evidence | {"details": {"port": 22}}
    assert json.loads(item.original) == evidence | leaks


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01T01:00:00+0100",
        "1767225600",
        "1767225600000",
        "46023",
        "1 Jan 2026",
        "Thu, 01 Jan 2026 00:00:00 GMT",
        "2026/01/01",
        "2026-01-01T00:00:00.000000000Z",
    ],
)
def test_times(text):
    assert read_time(text) == datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["noon", "12", "Jan 21 00:02:27", "1 Jan 2026 10:00 IST", "9" * 400]
)
def test_a_partial_time_is_not_guessed(text):
    assert read_time(text) is None


@given(st.binary(max_size=200) | st.text('{}[]",:;\t\n\\ua0d8', max_size=60).map(str.encode))
def test_any_bytes_give_records_rejections_or_a_clear_error(tmp_path_factory, content):
    try:
        items = read(tmp_path_factory.mktemp("fuzz"), content)
    except InputError as error:
        assert "input" in str(error)
    else:
        assert all(isinstance(item, Rejection) or item.id for item in items)


cell = st.text('ab ,;|"\n', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_table_is_read_back(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "text"), *rows])
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    found = [
        record.values if isinstance(record, Record) else record for record in read_records(path)
    ]
    assert found == [{"id": first, "text": second} for first, second in rows]


def test_rows_of_totals_and_units_are_not_cases(open_workspace, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "id,title,severity,size\n-,,,[MB]\na,Odd\xa0login,High.,3\nTotal,,,3\n"
    )
    workspace = open_workspace()
    assert [r.place[-6:] for r in workspace.add(file).rejections] == ["line 2", "line 4"]
    assert [(d.title, d.severity) for d in workspace.decisions()] == [("Odd login", "high")]


@pytest.mark.parametrize("header", ["", "id,title\n", "id,title,,,\n"])
def test_no_record_vanishes_as_a_header(tmp_path, header):
    (tmp_path / "a.csv").write_text(header + "a1,Login,ann,x,y\na2,Scan,bob,x,z\na3,Scan,cy,x,z\n")
    with pytest.raises(InputError, match=r"no header, as 'a1' .* a heading over every column"):
        list(READER.read(tmp_path / "a.csv"))


def test_a_first_row_without_digits_is_known_by_a_value_that_the_next_repeats(tmp_path):
    with pytest.raises(InputError, match="no header, as 'ann'"):
        read(tmp_path, "Login,ann,web\nScan,ann,db\n")
    assert len(read(tmp_path, "title,alert\nLogin,alert\n")) == 1


def test_a_first_column_with_no_heading_is_dropped_only_if_it_numbers_rows(tmp_path):
    first, second = read(tmp_path, ",title,user\n0,Login,ann\nevil.example,Login,ann\n")
    assert first.content == {"user": "ann"}
    assert second.content == {"column 1": "evil.example", "user": "ann"}


@pytest.mark.parametrize("form", ["{0}\n{0}\n", "[{0}]"])
def test_every_value_of_a_repeated_key_is_evidence(tmp_path, form):
    record = '{"id": "1", "id": "1", "process": {"command": "mimikatz", "command": "dir"}}'
    case = read(tmp_path, form.format(record))[0]
    assert (case.id, case.content) == ("1", {"process": {"command": ["mimikatz", "dir"]}})
