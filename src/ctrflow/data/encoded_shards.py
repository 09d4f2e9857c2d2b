"""Present the encoded rows of several tasks as one data set."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.data.io.partitions import get_part_path, list_parts
from ctrflow.data.schema import SPLITS
from ctrflow.data.shards import require_all_shards

SHARD_LIST_FILE = "shards.json"
"""In an encoded data set: the fingerprints of the shards whose rows precede its own."""


def write_shard_list(fingerprints: Sequence[str], directory: Path) -> None:
    (directory / SHARD_LIST_FILE).write_text(json.dumps(fingerprints), encoding="utf-8")


@contextmanager
def link_encoded_shards(
    encoded_directory: Path, shard_directories: Sequence[Path]
) -> Iterator[Path]:
    """Yield a directory of links to all rows, or `encoded_directory` if it lists no shards."""
    if not (list_path := encoded_directory / SHARD_LIST_FILE).exists():
        yield encoded_directory
        return
    fingerprints = json.loads(list_path.read_bytes())
    by_fingerprint = {read_manifest(path)["fingerprint"]: path for path in shard_directories}
    sources = [by_fingerprint[each] for each in fingerprints if each in by_fingerprint]
    require_all_shards(len(sources), len(fingerprints), "encoded")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for path in encoded_directory.iterdir():
            if path.name not in SPLITS:
                (directory / path.name).symlink_to(path.absolute())
        for split in SPLITS:
            (directory / split).mkdir()
            paths = (
                path
                for source in (*sources, encoded_directory)
                for path in list_parts(source / split)
            )
            for part_index, path in enumerate(paths):
                get_part_path(directory / split, part_index).symlink_to(path.absolute())
        yield directory
