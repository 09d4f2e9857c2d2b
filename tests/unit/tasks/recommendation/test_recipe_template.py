"""`ctrflow init --user --item`, on generated events."""

import numpy as np
import pandas as pd
import pytest

from ctrflow.cli.init import create_recipe
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe
from ctrflow.tasks.recommendation import recipe_template
from ctrflow.testing.event_pipeline import BROWSING_COLUMNS
from tests.support.events import BROWSING_LOG, generate_grouped_events

RATINGS = generate_grouped_events(has_signal=False).drop_duplicates(["user", "item"])
DATES = pd.to_datetime(RATINGS["time"], unit="s").astype(str)
ID_OPTIONS = {"user": "user", "item": "item"}


@pytest.fixture
def draft_recipe(tmp_path, capsys):
    """Return the recipe and the printed message."""

    def draft_and_load(events, options=ID_OPTIONS, **csv_options):
        path, recipe_path = tmp_path / "events.csv", tmp_path / "recipe.yaml"
        events.to_csv(path, index=False, **csv_options)
        create_recipe(str(path), recipe_path, **options)
        return load_recipe(str(recipe_path)), capsys.readouterr().out

    return draft_and_load


def test_browsing_log_gets_every_role_and_a_split_by_time(draft_recipe):
    recipe, message = draft_recipe(BROWSING_LOG.drop(columns="rating"))
    assert recipe.columns.model_dump(mode="json", exclude_defaults=True) == BROWSING_COLUMNS
    assert (recipe.split.by, "The split is by time" in message) == ("time", True)
    assert recipe.models == ("two-tower", "ease", "recently-viewed", "popularity")


@pytest.mark.parametrize(
    ("ratings", "threshold", "expected"),
    [
        (RATINGS["rating"], None, 3.5),
        (2 * RATINGS["rating"], None, 7),
        (RATINGS["rating"], 2, 2),
        (np.where(RATINGS["user"] % 10, 1, 5), None, None),
    ],
    ids=["five stars", "ten points", "option", "few high ratings"],
)
def test_ratings_get_a_threshold_and_a_split_by_user(draft_recipe, ratings, threshold, expected):
    events = RATINGS.assign(rating=ratings).rename(columns={"rating": "Stars"})
    recipe, _ = draft_recipe(events, ID_OPTIONS | {"threshold": threshold})
    assert (recipe.columns.rating, recipe.sample.rating_above) == ("Stars", expected)
    assert (recipe.split.by, recipe.models) == ("user", ("ease", "popularity"))


def test_columns_of_a_file_without_a_header_are_inferred_from_their_values(draft_recipe):
    recipe, _ = draft_recipe(RATINGS, {"user": "1", "item": "2"}, header=False, sep="\t")
    columns = recipe.columns
    assert (columns.user, columns.item, columns.time, columns.rating) == columns.order


def test_attributes_of_users_and_items_are_not_mistaken_for_those_of_events(draft_recipe):
    events = RATINGS[["user", "item"]].assign(
        signup_date=DATES.sort_values().to_numpy(),
        name=RATINGS["user"].map("Customer {}".format),
        average_rating=RATINGS["item"] % 40 / 10,
        **{"product: name": RATINGS["item"].map("Product {}".format), "ordered_at": DATES},
    )
    columns = draft_recipe(events)[0].columns
    assert columns.model_dump(exclude_defaults=True) == {
        "time": "ordered_at",
        "title": "product: name",
    }


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (DATES.where(DATES.index != DATES.index[2]), "data row 3: the time is missing"),
        ([f"0{1 + i % 9}/0{1 + i % 7}/2026" for i in range(len(DATES))], "columns.time_format"),
    ],
    ids=["missing", "ambiguous"],
)
def test_invalid_time_column_is_reported_and_not_used(draft_recipe, times, cause):
    recipe, message = draft_recipe(RATINGS[["user", "item"]].assign(time=times))
    assert (recipe.columns.time, recipe.split.by) == (None, "user")
    assert cause in message


def test_short_histories_fall_back_to_a_split_by_time(draft_recipe):
    recipe, message = draft_recipe(RATINGS.groupby("user").head(3))
    assert recipe.split.by == "time"
    assert "split.by=user leaves fewer than two users" in message


def test_large_catalogue_gets_elsa_instead_of_ease(draft_recipe, monkeypatch):
    monkeypatch.setattr(recipe_template, "MAX_EASE_ITEMS", 100)
    assert draft_recipe(RATINGS)[0].models == ("elsa", "popularity")


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (RATINGS, {}, "pass either --label for a click model, or --user and --item"),
        (RATINGS, {"user": "user"}, "pass either"),
        (RATINGS, ID_OPTIONS | {"label": "rating"}, "pass either"),
        (RATINGS, ID_OPTIONS | {"positive": "5"}, "--positive requires --label"),
        (RATINGS, {"user": "user", "item": "User"}, "must be different columns"),
        (RATINGS, {"user": "1", "item": "01"}, "must be different columns"),
        (RATINGS, {"user": "user", "item": "sku"}, r"no column sku \(it has user, item"),
        (RATINGS, {"user": "1", "item": "5"}, "--item 5 is out of range: the file has 4 columns"),
        (RATINGS[["user", "item"]], ID_OPTIONS | {"threshold": 3}, "requires a rating column"),
        (RATINGS, ID_OPTIONS | {"threshold": 5}, "there are no events"),
        (RATINGS.assign(user=None), ID_OPTIONS, "there are no events; excluded: .* with no user"),
        (RATINGS[:0], ID_OPTIONS, "there are no data rows"),
        (RATINGS[:5], ID_OPTIONS, "too few events to evaluate a recommender"),
    ],
)
def test_invalid_input_is_rejected_and_writes_nothing(
    draft_recipe, tmp_path, events, options, message
):
    with pytest.raises(InputError, match=message):
        draft_recipe(events, options)
    assert not (tmp_path / "recipe.yaml").exists()


def test_existing_file_is_not_overwritten(draft_recipe):
    draft_recipe(RATINGS)
    with pytest.raises(InputError, match="exists; choose another --out"):
        draft_recipe(RATINGS)
