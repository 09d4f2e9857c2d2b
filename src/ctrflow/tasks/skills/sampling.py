"""The sample step: find each posting's candidate skills, and label them.

The output is a classification sample without features, so that task's split step can read it.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctrflow.arrays import Array, pack_integers, unpack_integers
from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.config.data import Columns
from ctrflow.data.categories import CategoryIndex
from ctrflow.data.fingerprint import open_source
from ctrflow.data.io.dialect_inference import resolve_dialect
from ctrflow.data.io.partitions import write_part
from ctrflow.data.sampling import SampleSummary
from ctrflow.data.schema import GROUP, LABEL, ROW, LabelCounts
from ctrflow.errors import InputError
from ctrflow.progress import report_progress
from ctrflow.tasks.skills.config import LabelConfig, MarketSource, PostingColumns
from ctrflow.tasks.skills.labels import (
    NO_LABEL,
    label_candidates,
    match_skill_lists,
)
from ctrflow.tasks.skills.packed_tokens import PackedTokens
from ctrflow.tasks.skills.readers import (
    COHORT,
    POSTING,
    SKILL_LIST,
    MarketReader,
    get_market_location,
    select_posting_columns,
)
from ctrflow.tasks.skills.records import (
    MEMBER_SKILLS_DIRECTORY,
    MEMBERS_DIRECTORY,
    POSTINGS_DIRECTORY,
    SKILLS_DIRECTORY,
    TAGGING_FILE,
    TOKENS_DIRECTORY,
    Labelling,
    TaggingSummary,
)
from ctrflow.tasks.skills.synthetic import write_synthetic_market
from ctrflow.tasks.skills.tagger import POSTING_BATCH_SIZE, SKILL, Tagger


def write_labelled_sample(
    source: MarketSource, config: LabelConfig, output_directory: Path
) -> None:
    """Write a row for each labelled candidate. Its `group` indexes the written postings."""
    columns, postings, side_tables = _read_market(source, output_directory.parent)
    posting_count = len(postings)
    if config.rows:
        ranks = np.random.default_rng(config.seed).permutation(posting_count)
        postings = postings.filter(ranks < config.rows)
    tagger = Tagger(side_tables["skills"], columns)
    posting_ids = CategoryIndex(postings[columns.posting].combine_chunks())
    candidates, token_batches = _find_candidates(postings, tagger)
    labels, counts_by_source, unmatched_count = label_candidates(
        candidates, side_tables, posting_ids, tagger, config
    )
    _require_both_classes(labels, source.name)

    is_labelled = labels != NO_LABEL
    labels = labels[is_labelled]
    posting_indices, skills = unpack_integers(candidates[is_labelled])
    labelled_postings, groups = np.unique(posting_indices, return_inverse=True)
    members = side_tables["members"]
    member_indices, member_skills = match_skill_lists(members[SKILL_LIST], tagger.matcher)
    if not len(member_skills):
        raise InputError(
            f"{source.side_tables['members']}: no member has a listed skill; "
            f"check columns.separator (currently {columns.separator!r})"
        )
    tagging = TaggingSummary(
        columns=columns,
        labelling=Labelling.from_source(source, config),
        posting_count=posting_count,
        labelled_posting_count=len(labelled_postings),
        skill_count=len(tagger.skill_names),
        member_count=len(members),
        candidate_count=len(candidates),
        label_counts=counts_by_source,
        unmatched_label_count=unmatched_count,
    )
    counts = LabelCounts.from_labels(labels)
    summary = SampleSummary(
        columns=Columns(numeric=columns.features, group=POSTING),
        before=counts,
        after=counts,
        empty_rows=0,
        rows_at_threshold=0,
    )
    rows = pa.table({ROW: np.arange(len(labels)), LABEL: labels, GROUP: groups, SKILL: skills})
    member_skill_rows = pa.table({ROW: member_indices, SKILL: member_skills})
    with create_atomic_directory(output_directory) as directory:
        write_part(directory, 0, rows)
        write_part(directory / POSTINGS_DIRECTORY, 0, postings.take(labelled_postings))
        is_written = np.bincount(labelled_postings, minlength=len(postings)) > 0
        _write_tokens(token_batches, is_written, columns, directory / TOKENS_DIRECTORY)
        write_part(directory / SKILLS_DIRECTORY, 0, tagger.skills)
        write_part(directory / MEMBERS_DIRECTORY, 0, members.select([COHORT]))
        write_part(directory / MEMBER_SKILLS_DIRECTORY, 0, member_skill_rows)
        (directory / TAGGING_FILE).write_text(tagging.model_dump_json(), encoding="utf-8")
        write_manifest(directory, summary, note=_describe_sample(source, tagging, counts))


def _read_market(
    source: MarketSource, scratch_directory: Path
) -> tuple[PostingColumns, pa.Table, dict[str, pa.Table]]:
    """Return the columns with their inferred dialect, the postings, and the side tables."""
    generate = partial(write_synthetic_market, side_table_keys=list(source.side_tables))
    location = get_market_location(source, source.side_tables)
    with open_source(source, location, scratch_directory, generate) as files:
        report_progress("reading")
        selection = select_posting_columns(source.columns, source.encoding)
        columns = resolve_dialect(source.columns, files.tables, selection)
        reader = MarketReader(columns, source.encoding)
        postings = reader.read_postings(files.tables)
        paths = zip(source.side_tables, files.side_tables, strict=True)
        return columns, postings, {key: reader.read_side_table(key, path) for key, path in paths}


def _find_candidates(postings: pa.Table, tagger: Tagger) -> tuple[Array, list[PackedTokens]]:
    """Return the sorted, packed (posting index, skill index) pairs, and each batch's tokens."""
    batches, token_batches = [], []
    for start in range(0, len(postings), POSTING_BATCH_SIZE):
        report_progress("finding skills", start / len(postings))
        tagged = tagger.tag_postings(postings.slice(start, POSTING_BATCH_SIZE))
        posting_indices, skills = tagged.candidates
        batches.append(pack_integers(posting_indices + start, skills))
        token_batches.append(PackedTokens.from_tagged(tagged))
    return np.concatenate(batches), token_batches


def _write_tokens(
    token_batches: list[PackedTokens], is_written: Array, columns: PostingColumns, directory: Path
) -> None:
    """Write a file for each batch that has a posting in the mask `is_written`."""
    directory.mkdir()
    for index, tokens in enumerate(token_batches):
        mask = is_written[index * POSTING_BATCH_SIZE :][:POSTING_BATCH_SIZE]
        if mask.any():
            selected_tokens = tokens.filter_texts(mask.repeat(len(columns.text_columns)))
            selected_tokens.save(directory / f"part-{index:05d}.safetensors")


def _require_both_classes(labels: Array, source_name: str) -> None:
    negative_count, positive_count = (np.count_nonzero(labels == label) for label in (0, 1))
    if not (negative_count and positive_count):
        raise InputError(
            f"{source_name}: of {len(labels):,} candidate skills, {negative_count:,} are labelled "
            f"negative and {positive_count:,} positive; both classes are required, and the labels "
            "must use the postings' ids and the listed skills"
        )


def _describe_sample(source: MarketSource, tagging: TaggingSummary, counts: LabelCounts) -> str:
    description = (
        f"{counts.total:,} labelled skills in {tagging.labelled_posting_count:,} of "
        f"{tagging.posting_count:,} {'postings' if source.path else 'generated postings'}, "
        f"{counts.ratio:.1%} positive"
    )
    if tagging.unmatched_label_count:
        description += (
            f"; excluded: {tagging.unmatched_label_count:,} labels of skills that their posting "
            "does not mention"
        )
    return description
