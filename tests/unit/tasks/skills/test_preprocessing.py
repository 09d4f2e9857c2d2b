import re

import numpy as np
from sklearn.metrics import roc_auc_score

from ctrflow.data.io.partitions import read_array
from ctrflow.tasks.skills import sampling
from ctrflow.text import tokenizer
from tests.support.market import NO_EXPLANATION, SkillsPipeline

POSTER_LABELS = {"sample.labels": "poster"}


def test_held_out_postings_do_not_affect_fitted_statistics(market_tables, tmp_path):
    original = SkillsPipeline(market_tables, tmp_path, POSTER_LABELS).preprocess()
    posting_ids = original.read_labelled_rows()["posting"].astype(int)
    held_out_ids = set(posting_ids[read_array(original.directory / "split", "split") > 0])
    assert not held_out_ids & set(posting_ids[original.read_features("train")["row"].to_numpy()])

    postings, labels = market_tables["postings"].copy(), market_tables["labels"].copy()
    mask = postings["posting"].isin(held_out_ids)
    postings.loc[mask, "title"] = "R, C# and legal writing"
    postings.loc[mask, "text"] = postings.loc[mask, "text"].str.replace("must", "need not")
    labels["label"] ^= labels["posting"].isin(held_out_ids)
    tables = market_tables | {"postings": postings, "labels": labels}
    modified = SkillsPipeline(tables, tmp_path, POSTER_LABELS).preprocess()

    path = "encoder/model/market.safetensors"
    assert (modified.directory / path).read_bytes() == (original.directory / path).read_bytes()
    actual, expected = (
        run.read_features("train").drop_columns("row").to_pandas() for run in (modified, original)
    )
    assert actual.equals(expected)
    feature = "x:sentence salience"
    assert modified.read_features("test")[feature] != original.read_features("test")[feature]


def test_cohorts_ignore_letter_case_and_may_be_missing(pipeline, market_tables, tmp_path):
    def compute_cohort_pmi(members):
        run = SkillsPipeline(market_tables | {"members": members}, tmp_path).preprocess()
        return run.read_features("test")["x:cohort PMI"]

    members = market_tables["members"].copy()
    members.loc[1::2, "cohort"] = members["cohort"].str.upper()
    assert compute_cohort_pmi(members) == pipeline.read_features("test")["x:cohort PMI"]
    assert compute_cohort_pmi(members.assign(cohort=None)).to_pandas().isna().all()


def test_sentence_scores_are_out_of_fold(market_tables, tmp_path):
    """Each posting has a unique word, from which a model could memorize its random labels."""
    postings, labels = market_tables["postings"].copy(), market_tables["labels"].copy()
    postings["text"] = [
        re.sub(r"\.( |$)", f" word{index}. ", text) for index, text in enumerate(postings["text"])
    ]
    labels["label"] = np.random.default_rng(0).random(len(postings))[labels["posting"]] < 0.5
    tables = market_tables | {"postings": postings, "labels": labels}
    train = SkillsPipeline(tables, tmp_path, POSTER_LABELS).preprocess().read_features("train")
    assert roc_auc_score(train["label"], train["x:sentence salience"]) < 0.56


def test_each_title_and_text_is_tokenized_once(market_tables, tmp_path, monkeypatch):
    postings, tokenized_texts = market_tables["postings"].copy(), []
    postings.loc[0, ["title", "text"]] += " sentinel"
    split_texts = tokenizer._split_texts

    def record_texts(texts, rule):
        tokenized_texts.extend(texts.to_pylist())
        return split_texts(texts, rule)

    monkeypatch.setattr(tokenizer, "_split_texts", record_texts)
    run = SkillsPipeline(market_tables | {"postings": postings}, tmp_path).preprocess()
    assert run.read_labelled_rows()["posting"][0] == str(postings["posting"][0])
    assert sum("sentinel" in text for text in tokenized_texts) == 2


def test_batch_without_labelled_postings_is_skipped(market_tables, tmp_path, monkeypatch):
    labels = market_tables["labels"]
    tables = market_tables | {"labels": labels[~labels["posting"].between(150, 450)]}
    expected = SkillsPipeline(tables, tmp_path, POSTER_LABELS).preprocess().read_features("train")
    monkeypatch.setattr(sampling, "POSTING_BATCH_SIZE", 200)
    run = SkillsPipeline(tables, tmp_path, POSTER_LABELS).preprocess()
    assert len(list((run.directory / "sample" / "tokens").iterdir())) == 4
    assert run.read_features("train").to_pandas().equals(expected.to_pandas())


def test_features_do_not_depend_on_the_batch_size(pipeline, market_tables, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "POSTING_BATCH_SIZE", 200)
    actual = (
        SkillsPipeline(market_tables, tmp_path, NO_EXPLANATION).preprocess().read_features("test")
    )
    assert actual.to_pandas().equals(pipeline.read_features("test").to_pandas())
