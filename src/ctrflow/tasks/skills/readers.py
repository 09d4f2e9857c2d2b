"""Read postings and their side tables."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ctrflow.config.data import Columns, DataConfig
from ctrflow.data.fingerprint import fingerprint_data
from ctrflow.data.io.column_selection import ColumnSelection
from ctrflow.data.io.label_parser import LabelParser
from ctrflow.data.io.locations import Location
from ctrflow.data.io.raw_batch import RawBatch
from ctrflow.data.io.reader import read_raw_batches
from ctrflow.data.join_keys import reject_duplicate_keys
from ctrflow.data.schema import LABEL
from ctrflow.errors import InputError
from ctrflow.tasks.skills.config import MarketData, MarketSource, PostingColumns
from ctrflow.tasks.skills.markup import extract_visible_text
from ctrflow.tasks.skills.recipe import SkillsRecipe
from ctrflow.tasks.skills.tagger import ALIASES, SKILL

POSTING, SKILL_LIST, COHORT, PASSED = "posting", "skills", "cohort", "passed"
LABEL_TABLES = {
    "poster": ["labels"],
    "applicants": ["applicants"],
    "both": ["labels", "applicants"],
}
"""The keys under `data` that each value of `sample.labels` reads."""
MAX_SKILLS_PER_CELL = 1_000


def get_market_location(data: DataConfig, side_tables: dict[str, str]) -> Location:
    return Location(data.path or "", data.file or "postings.*", list(side_tables.values()))


def select_side_tables(recipe: SkillsRecipe) -> dict[str, str]:
    """Return the file names of the side tables to read, by their keys under `data`.

    `sample.labels: auto` selects the label tables in the directory of local postings, and defaults
    to `data.labels`.
    """
    data, label_source = recipe.data, recipe.sample.labels
    label_keys = LABEL_TABLES.get(label_source, LABEL_TABLES["both"])
    if label_source == "auto" and data.path:
        location = get_market_location(data, {})
        posting_paths = location.find_local_files().tables[:1] if location.is_direct else []
        file_names = {key: getattr(data, key) for key in label_keys}
        label_keys = [
            key
            for key, file_name in file_names.items()
            # A table that the recipe names must exist, so that a wrong path is an error.
            if file_name != MarketData.model_fields[key].default
            or any((path.parent / file_name).is_file() for path in posting_paths)
        ]
    return {key: getattr(data, key) for key in ("skills", "members", *(label_keys or ["labels"]))}


def fingerprint_market(recipe: SkillsRecipe) -> MarketSource:
    data, side_tables = recipe.data, select_side_tables(recipe)
    selection = select_posting_columns(recipe.columns, data.encoding)
    source = fingerprint_data(data, get_market_location(data, side_tables), selection)
    return MarketSource(**dict(source), columns=recipe.columns, side_tables=side_tables)


def select_posting_columns(columns: PostingColumns, encoding: str) -> ColumnSelection:
    return ColumnSelection(
        columns.names, encoding=encoding, headerless_requirement="one", dialect=columns, numeric=()
    )


def read_posting_texts(batch: RawBatch, columns: PostingColumns) -> dict[str, pa.Array]:
    """Return the visible text of every posting column except the id."""
    names = (name for name in columns.names if name != columns.posting)
    texts = {name: extract_visible_text(batch.read_multiline_text(name)) for name in names}
    # A title is one sentence with or without a final period, which would count as a token.
    return texts | {columns.title: pc.utf8_rtrim(texts[columns.title], ". ")}


class MarketReader:
    def __init__(self, columns: PostingColumns, encoding: str) -> None:
        self._columns, self._encoding = columns, encoding

    def read_postings(self, paths: list[Path]) -> pa.Table:
        id_column = self._columns.posting

        def convert_batch(batch: RawBatch) -> dict[str, pa.Array]:
            ids = _read_ids(batch, id_column)
            return {id_column: ids} | read_posting_texts(batch, self._columns)

        table = self._read_table(paths, convert_batch, self._columns.names)
        reject_duplicate_keys(table[id_column], f"{paths[0]}, column {id_column}")
        return table

    def read_side_table(self, key: str, path: Path) -> pa.Table:
        """Read the table that the recipe names as `data.<key>`."""
        readers = {
            "skills": self._read_skills,
            "members": self._read_members,
            "labels": self._read_labels,
            "applicants": self._read_screened_applicants,
        }
        return readers[key](path)

    def _read_skills(self, path: Path) -> pa.Table:
        def convert_batch(batch: RawBatch) -> dict[str, pa.Array]:
            return {SKILL: _read_ids(batch, SKILL), ALIASES: self._read_lists(batch, ALIASES)}

        return self._read_table([path], convert_batch, [SKILL], optional=[ALIASES])

    def _read_members(self, path: Path) -> pa.Table:
        def convert_batch(batch: RawBatch) -> dict[str, pa.Array]:
            (cohorts,) = batch.read_categories([COHORT])
            return {SKILL_LIST: self._read_lists(batch, SKILL_LIST), COHORT: cohorts}

        return self._read_table([path], convert_batch, [SKILL_LIST, COHORT])

    def _read_labels(self, path: Path) -> pa.Table:
        id_column, parser = self._columns.posting, LabelParser(Columns(label=LABEL))

        def convert_batch(batch: RawBatch) -> dict[str, pa.Array]:
            return {
                POSTING: _read_ids(batch, id_column),
                SKILL: _read_ids(batch, SKILL),
                LABEL: parser.parse_labels(batch),
            }

        return self._read_table([path], convert_batch, [id_column, SKILL, LABEL])

    def _read_screened_applicants(self, path: Path) -> pa.Table:
        id_column, parser = self._columns.posting, LabelParser(Columns(label=PASSED))

        def convert_batch(batch: RawBatch) -> dict[str, pa.Array]:
            return {
                POSTING: _read_ids(batch, id_column),
                SKILL_LIST: self._read_lists(batch, SKILL_LIST),
                PASSED: parser.parse_labels(batch),
            }

        table = self._read_table([path], convert_batch, [id_column, SKILL_LIST, PASSED])
        return table.filter(pc.field(PASSED) == 1)

    def _read_lists(self, batch: RawBatch, name: str) -> pa.Array:
        if name not in batch.columns:
            return pa.array([[]] * len(batch), pa.list_(pa.string()))
        return batch.read_lists(name, self._columns.separator, MAX_SKILLS_PER_CELL, truncate=False)

    def _read_table(
        self,
        paths: list[Path],
        convert_batch: Callable[[RawBatch], dict[str, pa.Array]],
        required: Iterable[str],
        optional: Iterable[str] = (),
    ) -> pa.Table:
        selection = select_posting_columns(self._columns, self._encoding)
        selection = selection._replace(required=[*required], optional=[*optional])
        batches = filter(len, read_raw_batches(paths, selection))
        tables = [pa.table(convert_batch(batch)) for batch in batches]
        if not tables:
            raise InputError(f"{paths[0]}: there are no data rows")
        return pa.concat_tables(tables)


def _read_ids(batch: RawBatch, name: str) -> pa.Array:
    (ids,) = batch.read_categories([name])
    batch.reject_any([name], ids.is_null(), "is empty")
    return ids
