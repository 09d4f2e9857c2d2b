"""The labelled skills on which rankers are compared: from new data, or from a run's sample."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, unpack_integers
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.io.locations import LocalFiles, Location
from ctrflow.data.io.memory_writer import store_rows
from ctrflow.data.io.partitions import read_array, read_column, read_columns
from ctrflow.data.schema import GROUP, LABEL, SPLIT, SPLITS
from ctrflow.errors import InputError
from ctrflow.tasks.comparison import EvaluationData, LoadedModel
from ctrflow.tasks.skills.config import LabelConfig, MarketData
from ctrflow.tasks.skills.fitted_postings import read_labelling
from ctrflow.tasks.skills.labels import NO_LABEL, label_candidates
from ctrflow.tasks.skills.predictor import SkillPredictor
from ctrflow.tasks.skills.readers import LABEL_TABLES, MarketReader, get_market_location
from ctrflow.tasks.skills.records import POSTINGS_DIRECTORY, SKILLS_DIRECTORY, Labelling
from ctrflow.tasks.skills.tagger import SKILL

POSTINGS = "postings"


class LabelledSkills(NamedTuple):
    postings: pa.Table
    """Only those with a labelled skill."""
    posting_indices: Array
    skill_names: pa.Array
    labels: Array

    def select_rows(self, mask: Array) -> LabelledSkills:
        used_postings, indices = np.unique(self.posting_indices[mask], return_inverse=True)
        postings = self.postings.take(used_postings)
        return LabelledSkills(postings, indices, self.skill_names.filter(mask), self.labels[mask])


def read_test_skills(sample_directory: Path, split_directory: Path) -> LabelledSkills:
    names = read_column(sample_directory / SKILLS_DIRECTORY, SKILL).combine_chunks()
    groups, skills, labels = (read_array(sample_directory, name) for name in (GROUP, SKILL, LABEL))
    postings = read_columns(sample_directory / POSTINGS_DIRECTORY)
    is_test = read_array(split_directory, SPLIT) == SPLITS.index("test")
    return LabelledSkills(postings, groups, names.take(skills), labels).select_rows(is_test)


def read_new_skills(
    models: Mapping[str, LoadedModel[SkillPredictor]], data: EvaluationData
) -> LabelledSkills:
    """Label the first model's candidates with the settings that it was trained with."""
    first, directory = next(iter(models.values()))
    labelling = read_labelling(directory) or Labelling(config=LabelConfig(), file_names={})
    names = dict.fromkeys(name for model, _ in models.values() for name in model.columns.names)
    extra_names = (name for name in names if name not in first.columns.names)
    columns = first.columns.model_copy(update={"segments": (*first.columns.segments, *extra_names)})
    reader = MarketReader(columns, data.encoding)
    open_tables = _store_tables if data.path is None else _open_files
    with open_tables(data, labelling) as (posting_paths, label_paths):
        postings = reader.read_postings(posting_paths)
        tables = {key: reader.read_side_table(key, path) for key, path in label_paths.items()}
    candidates = first.find_candidates(postings)
    posting_ids = CategoryIndex(postings[columns.posting].combine_chunks())
    labels = label_candidates(
        candidates, tables, posting_ids, first.tagger, labelling.config
    ).labels
    posting_indices, skills = unpack_integers(candidates)
    rows = LabelledSkills(postings, posting_indices, first.tagger.skill_names.take(skills), labels)
    return rows.select_rows(labels != NO_LABEL)


def _list_label_keys(labelling: Labelling) -> list[str]:
    return LABEL_TABLES.get(labelling.config.labels, LABEL_TABLES["both"])


@contextmanager
def _open_files(
    data: EvaluationData, labelling: Labelling
) -> Iterator[tuple[list[Path], dict[str, Path]]]:
    """Yield the postings' files, and by key those of the label tables in their directory."""
    source = MarketData.model_construct(path=data.path, file=data.file_pattern)
    names = {
        key: labelling.file_names.get(key, MarketData.model_fields[key].default)
        for key in _list_label_keys(labelling)
    }
    with ExitStack() as stack:

        def open_location(location: Location) -> LocalFiles:
            return stack.enter_context(location.open_files())

        for selected in (names, *({key: name} for key, name in names.items())):
            try:
                files = open_location(get_market_location(source, selected))
            except InputError:
                continue
            yield files.tables, dict(zip(selected, files.side_tables, strict=True))
            return
        open_location(get_market_location(source, {}))  # Reports missing postings.
    raise InputError(
        f"{data.path}: the postings' directory has no {' or '.join(names.values())} with the labels"
    )


@contextmanager
def _store_tables(
    data: EvaluationData, labelling: Labelling
) -> Iterator[tuple[list[Path], dict[str, Path]]]:
    """Like `_open_files`, for a dict of tables in memory."""
    tables = data.source if isinstance(data.source, Mapping) else {}
    label_keys = [key for key in _list_label_keys(labelling) if key in tables]
    if POSTINGS not in tables or not label_keys:
        raise InputError(
            f"for a skill ranker, data must be a path, or a dict of tables with the keys "
            f"'{POSTINGS}' and {' or '.join(map(repr, _list_label_keys(labelling)))}"
        )
    with tempfile.TemporaryDirectory() as name:
        paths = {
            key: store_rows(tables[key], Path(name)).rename(Path(name, key))
            for key in (POSTINGS, *label_keys)
        }
        try:
            yield [paths.pop(POSTINGS)], paths
        except InputError as error:
            raise InputError(str(error).replace(f"{name}/", "")) from error
