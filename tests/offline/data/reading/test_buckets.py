"""Logs and catalogues in a bucket."""

import gc
import gzip
import io
import tempfile

import polars as pl
import pytest

from tigon_models.buckets.client import Bucket
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset


def day(number):
    rows = [(f"u{user}", f"i{user + number}", 1_750_000_000 + number) for user in range(3)]
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


@pytest.fixture
def files():
    day(3).write_parquet(parquet := io.BytesIO())
    return {
        "log/day=2/part.csv": day(1).write_csv().encode(),
        "log/day=10/part.csv.gz": gzip.compress(day(2).write_csv().encode()),
        "log/day=11/part.parquet": parquet.getvalue(),
        "log/_tmp/part.csv": day(4).write_csv().encode(),
        "log/notes.md": b"no data",
        "items.csv": b"item_id,title\ni3,Lamp\ni9,Desk\n",
    }


@pytest.mark.parametrize("log", ["log", "log/day=1*", "log/**/*.csv*"])
def test_a_url_reads_as_the_same_files_on_a_disk(s3_url, files, tmp_path, log):
    for name, data in files.items():
        Bucket(s3_url).write(name, data)
        if "_tmp" not in name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)

    def read(place):
        dataset, report = read_dataset(f"{place}/{log}", f"{place}/items.csv", InputOptions())
        said = [*report.findings.notes, *report.findings.warnings]
        items = dataset.catalogue.item_ids.gather(dataset.log.items).to_list()
        return items, dataset.log.timestamps.tolist(), [it.replace(place, "") for it in said]

    assert read(s3_url) == read(str(tmp_path))


def test_a_bad_file_is_named_by_its_url_and_no_copy_stays(s3_url, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Bucket(s3_url).write("log.csv.gz", gzip.compress(day(1).write_csv().encode())[:-9])
    with pytest.raises(InputError, match=f"^{s3_url}/log.csv.gz is damaged"):
        read_dataset(f"{s3_url}/log.csv.gz", None, InputOptions())
    gc.collect()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_file_past_the_limit_is_not_downloaded(s3_url, monkeypatch):
    Bucket(s3_url).write("log.csv", day(1).write_csv().encode())
    monkeypatch.delattr(Bucket, "download")
    with pytest.raises(InputError, match="--max-file-bytes"):
        read_dataset(f"{s3_url}/log.csv", None, InputOptions(max_file_bytes=10))
