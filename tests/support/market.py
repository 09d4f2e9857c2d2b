"""Run the skills task's steps in this process."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ctrflow.data.io.partitions import read_columns
from ctrflow.data.splitting import write_split
from ctrflow.tasks.classification.training import write_trained_model
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tasks.skills.config import PostingColumns
from ctrflow.tasks.skills.evaluation import evaluate_scores
from ctrflow.tasks.skills.markup import extract_visible_text
from ctrflow.tasks.skills.preprocessing import write_features
from ctrflow.tasks.skills.readers import fingerprint_market
from ctrflow.tasks.skills.sampling import write_labelled_sample
from ctrflow.tasks.skills.synthetic import generate_market
from ctrflow.tasks.skills.tagger import Tagger

NO_EXPLANATION = {"explain.rows": 0}
SKILLS = [
    *("Go", "R", "C", "C++", "C#", "AI", "Java", "PHP", "CSS", "HTML", "GitHub", "Python", "SQL"),
    *("Machine Learning", "Research & Development", "Microsoft Excel", "ASP.NET", "Copywriting"),
]
TAGGER = Tagger(
    pa.table({"skill": SKILLS, "aliases": pa.array([[]] * len(SKILLS), pa.list_(pa.string()))}),
    PostingColumns(),
)


def tag_posting(text, title=None):
    texts = {"title": title, "text": text}
    arrays = {name: extract_visible_text(pa.array([texts[name]], pa.string())) for name in texts}
    return TAGGER.tag_postings(pa.table(arrays))


def find_skills(text, title=None):
    return [SKILLS[index] for index in tag_posting(text, title).mentions.values]


def generate_market_tables(posting_count):
    """Return the synthetic market as DataFrames, with each list joined by "|"."""
    tables = {name: table.to_pandas() for name, table in generate_market(posting_count).items()}
    for name, column in (("skills", "aliases"), ("members", "skills"), ("applicants", "skills")):
        tables[name][column] = tables[name][column].map("|".join)
    return tables


class SkillsPipeline:
    """Writes `tables` as CSV files and runs the sample step."""

    def __init__(self, tables, parent_directory, settings=None):
        self.directory = Path(tempfile.mkdtemp(dir=parent_directory))
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(self.directory / f"{name}.csv", index=False)
        overrides = [("data.path", str(self.directory)), *(settings or {}).items()]
        self.recipe = load_recipe("skills", overrides)
        source = fingerprint_market(self.recipe)
        write_labelled_sample(source, self.recipe.sample, self.directory / "sample")

    def read_labelled_rows(self):
        """Return the sample's rows, with their posting's id and their skill's name."""
        rows, postings, skills = (
            read_columns(self.directory / "sample" / name).to_pandas()
            for name in ("", "postings", "skills")
        )
        ids, names = postings["posting"].to_numpy(), skills["skill"].to_numpy()
        return rows.assign(posting=ids[rows["group"]], skill=names[rows["skill"]])

    def preprocess(self):
        """Run the split and preprocess steps."""
        sample, split, *outputs = (
            self.directory / name for name in ("sample", "split", "encoded", "encoder", "profile")
        )
        write_split(sample, self.recipe.split, split)
        write_features(sample, split, self.recipe.get_step_configs()[2], *outputs)
        return self

    def read_features(self, split):
        return read_columns(self.directory / "encoded" / split)

    def train_and_evaluate(self, model):
        (variant,) = (
            variant for variant in self.recipe.expand_variants() if variant.alias == model
        )
        weights, scores = (self.directory / model / name for name in ("weights", "scores"))
        write_trained_model(self.directory / "encoded", variant, weights, scores)
        return evaluate_scores(scores, self.directory / "encoder", variant)
