"""Extraction of zip and tar archives."""

import gzip
import io
import tarfile
import zipfile

import pytest

from ctrflow.data.io import archives
from ctrflow.data.io.locations import Location
from ctrflow.errors import InputError
from tests.support.tables import read_table


def write_archive(path, contents):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in contents.items():
                file.writestr(name, data)
        return
    with tarfile.open(path, "w:gz") as file:
        for name, data in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))


@pytest.mark.parametrize("name", ["data.zip", "data.tar.gz"])
def test_archive_extracts_only_needed_members_within_the_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MIN_SIZE_LIMIT", 1000)
    table = b"label,site\n1,a\n"
    contents = {"x/test.csv": bytes(2_000_000), "x/train.csv": table, "x/meta/sites.csv": table}
    write_archive(tmp_path / name, contents)
    with Location(
        str(tmp_path / name), None, ["meta/sites.csv"], ["train.*"]
    ).open_files() as files:
        extracted = {path for path in files.tables[0].parent.rglob("*") if path.is_file()}
        assert extracted == {*files.tables, *files.side_tables}
        assert len(extracted) == 2
    with (
        pytest.raises(InputError, match=r"test\.csv \(2,000,000 bytes\) exceeds the limit"),
        Location(str(tmp_path / name), "test.csv").open_files(),
    ):
        pass


def test_archive_without_a_preferred_name_gives_all_data_files(tmp_path):
    contents = {"day=1/a.csv": b"label\n1\n", "day=2/b.csv.gz": gzip.compress(b"label\n0\n")}
    write_archive(tmp_path / "data.tgz", contents | {"README": b"generated"})
    table = read_table(tmp_path / "data.tgz", categorical=["day"])
    assert table == {"label": [1, 0], "day": ["1", "2"]}
