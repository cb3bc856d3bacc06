"""Every form of one small log must give the clean file's events."""

import bz2
import gzip
import io
import json
import lzma
import os
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.text import Text, as_text

EVENTS = [
    ("NA", "007", 1705311000),
    ("NA", "7", 1706979910),
    ("Zoë", "NA", 1704182400),
    ("Zoë", "007", 1711065599),
    ("Zoë", "A€1", 1711065599),
]
NAMES = ["user_id", "item_id", "timestamp"]
HEADER = "user_id,item_id,timestamp\n"
ROWS = [f"{user},{item},{time}\n" for user, item, time in EVENTS]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
RECORDS = [dict(zip(NAMES, event, strict=True)) for event in EVENTS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FRAME = pl.DataFrame(RECORDS)


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("events.csv", text)
    return buffer.getvalue()


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def naive(seconds):
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "text that starts like bzip2": "BZh9 export\n" + CLEAN,
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "JSON Lines": JSON_LINES,
    "JSON Lines with a BOM, CRLF and gaps": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "JSON Lines with a comment and commas": "# export\n" + JSON_LINES.replace("}", "},"),
    "JSON Lines with NaN": JSON_LINES.replace("}", ', "rating": NaN}'),
    "JSON Lines with a shifting key": JSON_LINES.replace('"7"', '"7", "x": [1]').replace(
        '"007"', '"007", "x": {"a": 1}'
    ),
    "JSON array": json.dumps(RECORDS, indent=2),
    "Parquet": parquet(FRAME),
    "xlsx": workbook(log=[NAMES, *EVENTS]),
    "xlsx with a cover, a title and dates": workbook(
        cover=[["Sales"]], log=[["Export"], [], NAMES, *[(u, i, naive(t)) for u, i, t in EVENTS]]
    ),
    "RecBole": "user_id:token\titem_id:token\ttimestamp:float\n"
    + BODY.replace(",", "\t").replace("\n", ".0\n"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "an Arrow stream": FRAME.write_ipc_stream(None).getvalue(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title rows": 'Sales, 12" discs\nUser,anna\n\n' + CLEAN,
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted line breaks": "note," + HEADER + "".join(f'"a\n""b"", c",{row}' for row in ROWS),
    "stray quotes": "note," + HEADER + "".join(f'12" disc,{row}' for row in ROWS),
    "backslash escapes": "note," + HEADER + "".join(f'"12\\" disc, red",{row}' for row in ROWS),
    "an unclosed quote": "note," + HEADER + '"' + "".join(f"x,{row}" for row in ROWS),
    "decimal commas": HEADER.replace(",", ";") + BODY.replace(",", ";").replace("\n", ",0\n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": HEADER + "".join(f'"{u}" , "{i}" , {t}\n' for u, i, t in EVENTS),
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "a pandas index": "," + HEADER + "".join(f"{n},{row}" for n, row in enumerate(ROWS)),
    "NUL padding": CLEAN.replace("Zoë", "Zoë\0\0"),
    "Excel's text formula": CLEAN.replace("007", '"=""007"""'),
    "another row order": HEADER + "".join(ROWS[n] for n in (3, 1, 4, 2, 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_events(read, write, form):
    assert read(write(FORMS[form], "export [1]")).events == EVENTS


def test_a_legacy_byte_after_the_first_megabyte_is_noticed(read, write):
    filler = "".join(f"u,{'i' * 200},{1705311000 + n}\n" for n in range(6000))
    assert read(write((HEADER + filler + BODY).encode("cp1252"))).events[:5] == EVENTS


def test_padded_quotes_in_late_legacy_rows_are_no_part_of_an_id(read, write):
    filler = "".join(f"u,{'i' * 200},{1705311000 + n}\n" for n in range(6000))
    path = write((HEADER + filler + 'Zoë, "7",1705311000\n').encode("cp1252"))
    assert read(path).events[0] == ("Zoë", "7", 1705311000)


@pytest.mark.parametrize("form", ["clean", "gzip", "xz"])
def test_a_misleading_extension_is_ignored(read, write, form):
    assert read(write(FORMS[form], "events.csv.bz2")).events == EVENTS


@pytest.mark.parametrize("form", ["clean", "gzip", "zip", "Windows-1252", "stray quotes"])
def test_a_pipe(read, form):
    content = FORMS[form]
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(content.encode() if isinstance(content, str) else content)
    with os.fdopen(reader, "rb"):
        assert read(f"/dev/fd/{reader}").events == EVENTS


@pytest.mark.parametrize("filler", [0, 6000])
def test_a_file_that_mixes_encodings_is_refused(read, write, filler):
    between = "".join(f"u,{'i' * 200},{1705311000 + n}\n" for n in range(filler))
    with pytest.raises(InputError, match="mixes encodings"):
        read(write((CLEAN + between).encode() + BODY.encode("cp1252")))


@pytest.mark.parametrize("user", ["ann", "Zoë", "日本"])
@pytest.mark.parametrize("offset", [100, 2**20 - 1, 2**20 + 100])
def test_utf_8_is_streamed_wherever_its_first_letter_falls(write, user, offset):
    path = write(HEADER.ljust(offset, "\n") + f"{user},a,1705311000\n")
    assert as_text(path, "log", None) == Text(path, "UTF-8")


def test_legacy_text_padded_with_nuls_is_read_once_its_encoding_is_named(read, write):
    path = write(CLEAN.replace(",", "\0,").encode("cp1252"))  # its NULs make it look like UTF-16
    with pytest.raises(InputError):
        read(path)
    assert read(path, encoding="cp1252").events == EVENTS


def test_a_named_encoding(read, write):
    path = write((HEADER + "ユーザー,1,1705311000\n").encode("shift_jis"))
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        read(path)
    assert read(path, encoding="shift_jis").events == [("ユーザー", "1", 1705311000)]


def test_parts_are_read_in_natural_order(read, write, tmp_path):
    write(HEADER + "".join(ROWS[:2]), "log/part-1.csv")
    write(parquet(FRAME[2:4].rename({"user_id": "User ID"})), "log/part-2.parquet")
    write(gzip.compress((HEADER + ROWS[4]).encode()), "log/part-10.csv.gz")
    write(HEADER, "log/part-11.csv")
    write("", "log/part-12.csv")
    write("", "log/_SUCCESS")
    write("About", "log/README.md")
    from_folder = read(tmp_path / "log")
    assert from_folder.events == read(f"{tmp_path}/log/part-*").events == EVENTS
    assert "README.md" in from_folder.warnings


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        [FRAME[:2], FRAME[2:].with_columns(pl.from_epoch("timestamp"))],
        FRAME.cast({"user_id": pl.Categorical, "timestamp": pl.UInt32}),
        FRAME.with_columns(pl.from_epoch("timestamp").dt.convert_time_zone("Asia/Tokyo")),
        pd.DataFrame(RECORDS),
        pd.DataFrame(RECORDS).set_index("user_id"),
        pd.DataFrame(RECORDS).assign(item_id=["007", 7, "NA", "A€1", "007"]),
        pd.DataFrame(RECORDS).assign(timestamp=lambda f: pd.to_datetime(f.timestamp, unit="s")),
    ],
)
def test_frames(read, frame):
    assert read(frame).events == EVENTS


def test_a_log_without_a_header_needs_its_names(read, write):
    path = write(BODY)
    with pytest.raises(InputError, match="--header"):
        read(path)
    assert read(path, header=NAMES).events == EVENTS


def test_one_workbook_can_hold_both_tables(read, write):
    path = write(workbook(log=[NAMES, *EVENTS], shop=[["sku", "title"], [7, "Pen"]]))
    reading = read(path, path)
    assert (reading.events, reading.items["7"]) == (EVENTS, {"title": "Pen"})


def test_rival_sheets_need_a_choice(read, write):
    path = write(workbook(old=[NAMES, EVENTS[0]], new=[[], NAMES, *EVENTS, ("", "7", 1705311000)]))
    with pytest.raises(InputError, match="--events-sheet"):
        read(path)
    reading = read(path, events_sheet="new")
    assert (reading.events, reading.skipped) == (EVENTS, {"no user": [8]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER, "a header but no events"),
        (HEADER + "\n\n", "no events"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (parquet(FRAME)[:-20], "can't be read"),
        (bytes(range(256)), "is not CSV"),
        (b"\xd0\xcf\x11\xe0 no workbook", "can't be read as a workbook"),
        ('[{"user_id": 1', "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_gets_one_line(read, write, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(write(content))
    assert "\n" not in str(caught.value)


def test_a_missing_file(read, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
