"""Seeded corruption of files and recipes. Each is either read, or rejected with one line."""

import os
import random
import shutil

import pandas as pd
import pytest
import yaml

from ctrflow.config.base import flatten_settings
from ctrflow.config.data import Columns, DataConfig, SampleConfig, SplitConfig
from ctrflow.data.inference.recipe_template import write_recipe_template
from ctrflow.data.sampling import fingerprint_click_log, write_sample
from ctrflow.data.splitting import write_split
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import list_packaged_recipes, load_recipe, parse_recipe

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "40"))
FRAGMENTS = [
    b'"',
    b"\0",
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b"\xff",
    b"::",
    b"1e999",
    b"-",
    b"{",
    b"}",
]
FRAGMENTS += [
    b"[",
    b"]",
    b"null",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"&a ",
    b"*a",
    b"!!binary ",
    b": ",
    b"? ",
]
VALUES = [
    None,
    True,
    -1,
    0,
    1e300,
    10**30,
    float("nan"),
    "",
    "auto",
    "a\nb",
    "\0",
    "~no/x",
    "s3://",
]
VALUES += [[], [[]], [None], [0], ["a", "a"], {}, {1: 2}, {"a": {"b": []}}, b"\xff", "x" * 5000]
COLUMNS = Columns(numeric=["price"], categorical=["shop"], multi_valued=["tags"], time="day")


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(content) + 1) if rng.random() < 0.7 else rng.randrange(40)
        fragment = rng.choice(
            [b"", rng.randbytes(1), rng.choice(FRAGMENTS), content[offset : offset + 60]]
        )
        content[offset : offset + rng.choice([0, 1, 1, 7, len(content) // 3])] = fragment
    return bytes(content)


def is_rejected(function):
    try:
        function()
    except InputError as error:
        assert len(str(error).splitlines()) == 1, str(error)
        return True
    return False


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.zip", "a.tar"])
def test_corrupt_table_is_read_or_rejected_with_one_line(tmp_path, name):
    rng, path, rows = random.Random(name), tmp_path / name, range(60)
    frame = pd.DataFrame(
        {"label": [index % 2 for index in rows], "price": [index / 4 for index in rows]}
    )
    frame["shop"], frame["tags"] = [f"é{index % 7}" for index in rows], "a|b"
    frame["day"] = [f"2026-03-{index // 3 + 1:02}" for index in rows]
    if name == "a.jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif name == "a.parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    original = path.read_bytes()

    def sample_and_split():
        source = fingerprint_click_log(DataConfig(path=str(path)), COLUMNS)
        write_sample(source, SampleConfig(), tmp_path / "out" / "sample")
        write_split(tmp_path / "out" / "sample", SplitConfig(by="time"), tmp_path / "out" / "split")

    rejections = []
    for content in [original, *(corrupt_bytes(original, rng) for _ in range(ROUND_COUNT))]:
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        path.write_bytes(content)
        rejections.append(is_rejected(sample_and_split))
        is_rejected(
            lambda: write_recipe_template(
                str(path), "label", tmp_path / "out" / "a.yaml", None, None, "utf-8"
            )
        )
    assert any(rejections)
    assert not rejections[0]


@pytest.mark.parametrize("name", ["demo", "criteo-study", "retail", "reviews", "skills"])
def test_corrupt_recipe_is_loaded_or_rejected_with_one_line(tmp_path, name):
    rng, path = random.Random(name), tmp_path / "recipe.yaml"
    original = load_recipe(name, [("data.path", "log.csv")]).to_yaml()
    keys = list(flatten_settings(yaml.safe_load(original)))
    keys += [f"grid.{key}" for key in keys[::9]] + [key.partition(".")[0] for key in keys[::3]]

    def load(*overrides):
        recipe = load_recipe(str(path), overrides)
        assert parse_recipe(recipe.model_dump_json()).expand_variants() == recipe.expand_variants()

    rejections = []
    for _ in range(ROUND_COUNT):
        path.write_bytes(corrupt_bytes(list_packaged_recipes()[name].read_bytes(), rng))
        rejections.append(is_rejected(lambda: load(("data.path", "log.csv"))))
        for _ in range(4):
            rejections.append(
                is_rejected(
                    lambda: load_recipe(
                        name, [("data.path", "log.csv"), (rng.choice(keys), rng.choice(VALUES))]
                    ).expand_variants()
                )
            )
    assert any(rejections)
    assert not all(rejections)


@pytest.mark.parametrize(
    "text",
    [
        "grid: &a {train: *a}",
        "models: " + "[" * 5000,
        "a0: &a0 [x, x]\n"
        + "".join(f"a{index + 1}: &a{index + 1} [*a{index}, *a{index}]\n" for index in range(60))
        + "task: *a60",
        "data: {generated_rows: 100}\nseeds: 1" + "0" * 30,
        'data: {generated_rows: 100}\nname: "\\ud800"',
    ],
    ids=["loop", "deep", "doubling", "huge", "surrogate"],
)
def test_pathological_yaml_is_rejected(tmp_path, text):
    (tmp_path / "recipe.yaml").write_text(text)
    assert is_rejected(lambda: load_recipe(str(tmp_path / "recipe.yaml")))
