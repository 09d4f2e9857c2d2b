"""Render the page with a minimal section, whose task and models report/ does not know."""

import jinja2
import pytest

from ctrflow.report.page import render_page
from ctrflow.report.section import SECTION_TEMPLATE, Section
from ctrflow.report.style import ModelStyle
from ctrflow.tasks.classification.recipe import ClassifyRecipe
from tests.support.report import extract_text, parse_figure_text, parse_table
from tests.support.results import compare_results, make_key, make_result

TEMPLATE = """{% extends "report.html" %}
{% set observation_unit, links, table_anchors = "user", [], [] %}
{% block data %}{{ note }}{% endblock %}"""


def make_section(directory, **template_variables):
    (directory / SECTION_TEMPLATE).write_text(TEMPLATE)
    recipe = ClassifyRecipe(name="test", data={"generated_rows": 1000})
    return Section(
        recipe=recipe,
        row_counts={},
        template_directory=directory,
        template_variables=template_variables,
        figures=[],
        get_model_style=lambda model: ModelStyle("#123456", is_baseline=model == "c"),
    )


def test_page_summarises_and_ranks_configurations_by_the_primary_metric(tmp_path):
    results = [
        make_result(model, val_rmse=rmse + 0.1, rmse=rmse + seed * 0.02, seed=seed)
        for model, rmse in (("c", 1.5), ("b", 1.01), ("a", 1.0))
        for seed in (0, 1)
    ]
    page = render_page(compare_results(results, tmp_path), make_section(tmp_path, note=""))
    text = extract_text(page)
    assert "a-s0 ranks first by validation RMSE." in text
    assert "on the test split): b. Significantly worse: c." in text
    assert "The baseline c is significantly worse than the best variant (RMSE +0.5000 ±" in text
    # Name, seeds, validation RMSE; mean, standard deviation and verdict of the test RMSE.
    assert [row[:3] + row[6:8] + row[9:] for row in parse_table(page, "configurations")] == [
        ["a", "2", "1.1000", "1.0100", "0.0141", "leader"],
        ["b", "2", "1.1100", "1.0200", "0.0141", "tied"],
        ["c", "2", "1.6000", "1.5100", "0.0141", "worse"],
    ]
    labels = parse_figure_text(page, "differences")
    assert [label for label in labels if label in ("a", "b", "c")] == ["a", "b", "c"]
    assert "Test RMSE (lower is better)" in labels
    assert "Test RMSE by parameters" in parse_figure_text(page, "cost")


def test_page_without_a_successful_variant_lists_failures_and_escapes_text(tmp_path):
    comparison = compare_results([], tmp_path, missing_variants=[make_key("<i>")])
    page = render_page(comparison, make_section(tmp_path, note="<script>"))
    assert "0 of 1 variants trained" in page
    assert "<li><b>&lt;i&gt;-s0</b>: a step stopped" in page
    assert "&lt;script&gt;" in page
    assert "<figure" not in page


def test_undefined_template_variable_raises(tmp_path):
    with pytest.raises(jinja2.UndefinedError, match="'note' is undefined"):
        render_page(compare_results([], tmp_path), make_section(tmp_path))
