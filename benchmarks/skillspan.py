"""Turn SkillSpan and skill2vec into the tables of the skills pipeline.

Usage: python -m benchmarks.skillspan DIRECTORY OUT, then: ctrflow run skills --data OUT

DIRECTORY has skillspan_*.jsonl.gz (Zhang et al., 2022) and skill2vec_50K.csv.gz (Van-Duyet et al.,
2017). A skill is positive in a posting if a mention overlaps a span that SkillSpan's annotators
tagged as a skill or as knowledge. skill2vec's jobs stand in for members.
"""

import csv
import gzip
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ctrflow.tasks.skills.phrase_matcher import PhraseMatcher
from ctrflow.text.tokenizer import tokenize

MIN_JOBS = 10
"""A skill is on the skill list if at least this many jobs name it."""
TECH = {"java", "python", "javascript", "sql", "linux", "html", "c++", ".net", "php", "oracle"}
"""A job that lists one is in the cohort `tech`, and any other in `house`: SkillSpan's sources."""


def read_jobs(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [
            sorted({cell.strip().lower() for cell in row[1:]} - {""}) for row in csv.reader(file)
        ]


def read_postings(directory: Path) -> dict[tuple[str, str, int], list[dict]]:
    postings: dict[tuple[str, str, int], list[dict]] = {}
    for path in sorted(directory.glob("skillspan_*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            for sentence in map(json.loads, file):
                key = path.name.partition(".")[0], sentence["source"], sentence["idx"]
                postings.setdefault(key, []).append(sentence)
    return postings


def label_skills(sentences: list[dict], matcher: PhraseMatcher) -> dict[int, bool]:
    words, tagged = [], []
    for sentence in sentences:
        words += [*sentence["tokens"], "\n"]
        tags = zip(sentence["tags_skill"], sentence["tags_knowledge"], strict=True)
        tagged += [*(pair != ("O", "O") for pair in tags), False]
    # Tokenized separately, each word ends in a line-break token, which marks the boundary.
    word_tokens = tokenize(pa.array(words))
    word_indices = word_tokens.text_indices[
        word_tokens.text_indices == np.concatenate([word_tokens.text_indices[1:], [-1]])
    ]
    in_span, labels = np.array(tagged)[word_indices], {}
    for start, end, skill in zip(
        *matcher.find_matches(tokenize(pa.array([" ".join(words)]))), strict=True
    ):
        labels[skill] = labels.get(skill, False) or bool(in_span[start:end].any())
    return labels


def main(directory: str, out: str) -> None:
    jobs, postings = (
        read_jobs(Path(directory, "skill2vec_50K.csv.gz")),
        read_postings(Path(directory)),
    )
    counts = Counter(skill for job in jobs for skill in job)
    skills = [skill for skill, count in counts.most_common() if count >= MIN_JOBS]
    skills = [skill for skill in skills if skill not in ENGLISH_STOP_WORDS]  # Jobs list "and".
    matcher, rows, labels = PhraseMatcher(skills, range(len(skills))), [], []
    for key, sentences in postings.items():
        name = "-".join(map(str, key))
        title, *lines = (" ".join(sentence["tokens"]) for sentence in sentences)
        rows.append({"posting": name, "title": title, "text": "\n".join(lines), "industry": key[1]})
        skill_labels = label_skills(sentences, matcher)
        labels += [
            {"posting": name, "skill": skills[n], "label": skill_labels[n]} for n in skill_labels
        ]
    members = [
        {"skills": "|".join(job), "cohort": "tech" if TECH & {*job} else "house"} for job in jobs
    ]
    tables = {"postings": rows, "skills": {"skill": skills}, "members": members, "labels": labels}
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(Path(out, f"{name}.csv"), index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
