"""Load an HTML template, which may extend the shared ones."""

import statistics
from pathlib import Path

import jinja2

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def load_template(directory: Path, name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([directory, TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"fmt": format, "mean": statistics.fmean, "stdev": statistics.stdev}
    return environment.get_template(name)
