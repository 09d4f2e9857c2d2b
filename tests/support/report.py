"""Parse the tables and figures of a report, and check them against its results.csv."""

import html
import re

from tests.support.steps import read_results

COMPARED_METRICS = {
    "AUROC": "auroc",
    "log loss": "logloss",
    "NDCG@5": "ndcg_at_5",
    "NDCG@100": "ndcg_at_100",
    "Recall@20": "recall_at_20",
    "RMSE": "rmse",
    "MAE": "mae",
}


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def find_element(page, tag, name):
    """Return the content of the `tag` element whose data-name attribute is `name`."""
    match = re.search(rf'<{tag}[^>]* data-name="{name}">(.*?)</{tag}>', page, re.DOTALL)
    assert match, f"the report has no {tag} named {name!r}"
    return match[1]


def parse_table(page, name):
    """Return the text of the table's data cells, as a list of rows."""
    body = find_element(page, "table", name).partition("<tbody>")[2]
    return [
        [extract_text(cell) for cell in re.findall(r"<td.*?</td>", row, re.DOTALL)]
        for row in body.split("</tr>")[:-1]
    ]


def parse_figure_text(page, name):
    """Return the figure's titles, labels and annotations, in drawing order."""
    elements = re.findall(r"<text.*?</text>", find_element(page, "figure", name), re.DOTALL)
    return [extract_text(element) for element in elements]


def assert_report_matches_results(output_directory):
    """Check the report of a run with one seed per configuration and no failed variant."""
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    results = read_results(output_directory)
    _assert_ranking_matches(page, results)
    anchors = set(re.findall(r'<h2 id="(\w+)"', page))
    assert set(re.findall(r'<a href="#(\w+)"', page)) == anchors
    if len(results) > 1:
        labels = parse_figure_text(page, "differences")
        assert [label for label in labels if label in results.index] == list(results.index)
    if "logloss_gap" in results:
        _assert_click_section_matches(page, results)


def _assert_ranking_matches(page, results):
    titles = re.findall(r">Test (.*?)</th>", find_element(page, "table", "variants"))
    primary_metric, secondary_metric = (COMPARED_METRICS[title] for title in titles)

    def format_cells(row, metric):
        value, low, high = (row[metric + suffix] for suffix in ("", "_low", "_high"))
        difference = ""
        if row["verdict"] != "leader":
            gap = row[f"{metric}_gap"]
            difference = f"{gap:+.4f} ± {row[f'{metric}_gap_high'] - gap:.4f}"
        return [f"{value:.4f}", f"{low:.4f}\N{EN DASH}{high:.4f}", difference]

    assert [cells[:-1] for cells in parse_table(page, "variants")] == [
        [
            str(rank),
            variant,
            f"{row[f'val_{primary_metric}']:.4f}",
            *format_cells(row, primary_metric),
            row["verdict"],
            *format_cells(row, secondary_metric),
            f"{row['parameters']:,}",
        ]
        for rank, (variant, row) in enumerate(results.iterrows(), start=1)
    ]


def _assert_click_section_matches(page, results):
    assert parse_table(page, "threshold") == [
        [
            variant,
            *(
                f"{row[name]:.3f}"
                for name in ("threshold", "accuracy", "precision", "recall", "f1")
            ),
            *(f"{row[name]:,.7g}" for name in ("tp", "fp", "tn", "fn")),
        ]
        for variant, row in results.iterrows()
    ]
    for figure, column, annotation_format in (
        ("scores", "threshold", "{:.3f}"),
        ("reliability", "ece", "ECE {:.4f}"),
        ("equal_width_reliability", "ece_equal_width", "ECE {:.4f}"),
    ):
        panels = re.split(r'<g id="axes_\d+">', find_element(page, "figure", figure))[1:]
        assert len(panels) == len(results)
        for variant, value in results[column].items():
            configuration = variant.rpartition("-s")[0]
            (panel,) = (panel for panel in panels if f">{configuration}</text>" in panel)
            assert f">{annotation_format.format(value)}</text>" in panel
    assert "false positive rate" in parse_figure_text(page, "roc")
