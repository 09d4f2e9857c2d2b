import random

from ctrflow.config.data import Columns
from ctrflow.steps.parameters import serialize_parameter


def test_template_syntax_in_names_is_escaped_and_round_trips():
    rng = random.Random(0)
    for _ in range(200):
        name = "a" + "".join(rng.choices(["$", "(", ")", "{", "}", "\\", '"', "u0024"], k=8))
        text = serialize_parameter(Columns(numeric=[name]))
        assert "$" not in text
        assert "{{" not in text
        assert Columns.model_validate_json(text).numeric == (name,)
