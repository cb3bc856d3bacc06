"""Past a limit, a file is refused quickly, with the setting's name."""

import gzip
import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from tigon_models.errors import InputError

HEADER = b"user_id,item_id,timestamp\n"
ROW = b"u,a,1772442900\n"
NESTED = {"user": "u", "item": "a", "time": 1772442900, "more": [[[[1]]]]}


@pytest.mark.parametrize(
    ("content", "setting", "low"),
    [
        (HEADER + ROW, "max_file_bytes", 30),
        (gzip.compress(HEADER + ROW * 100), "max_unpacked_bytes", 1_000),
        (HEADER + b"u" * 100 + ROW, "max_line_bytes", 100),
        (json.dumps(NESTED), "max_nesting", 4),
        (json.dumps([NESTED]), "max_nesting", 4),
        (HEADER + ROW, "max_columns", 2),
    ],
    ids=["size", "unpacked", "line", "JSON Lines", "array", "columns"],
)
def test_each_limit_is_a_setting(read, write, content, setting, low):
    with pytest.raises(InputError, match=f"--{setting.replace('_', '-')}"):
        read(write(content), **{setting: low})
    assert read(write(content), **{setting: 2 * low}).events


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from tigon_offline.data.reading.load import InputError, read_dataset
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (600 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        read_dataset(path)
    except InputError as error:
        print(str(error).split()[-1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_refusals_at_the_default_limits_need_little_memory(tmp_path, write, monkeypatch):
    def sparse(name, size):
        with (path := write(HEADER, name)).open("ab") as file:
            file.truncate(size)
        return path

    with zipfile.ZipFile(archive := tmp_path / "claims.zip", "w") as file:
        file.writestr("events.csv", HEADER)
        file.filelist[0].file_size = 3 << 30
    deep = pl.DataFrame([NESTED])
    for _ in range(40):
        deep = deep.with_columns(more=pl.struct("more"))
    deep.write_parquet(tmp_path / "deep.parquet")
    rows, letters = gzip.compress(ROW * 2**17), gzip.compress(b"a" * 2**21)
    files = {
        sparse("huge.csv", 65 << 30): "--max-file-bytes",
        sparse("one-line.csv", 4 << 30): "--max-line-bytes",
        write(gzip.compress(HEADER) + rows * 1_000, "rows.gz"): "--max-unpacked-bytes",
        write(letters * 1_000, "line.gz"): "--max-line-bytes",
        archive: "--max-unpacked-bytes",
        write(b'{"a":' * 10**6 + b"1" + b"}" * 10**6, "deep.jsonl"): "--max-nesting",
        write(b"[" * 10**6 + b"]" * 10**6, "deep.json"): "--max-nesting",
        tmp_path / "deep.parquet": "--max-nesting",
        write(b"a," * 10**6 + b"\n", "wide.csv"): "--max-columns",
    }
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *files], capture_output=True, text=True, check=False
    )
    assert done.stdout.split() == list(files.values()), done.stderr
