from types import SimpleNamespace

from ctrflow.report.style import ModelStyle
from ctrflow.tasks.classification.models.registry import MODELS


def test_plugins_get_distinct_colors_and_do_not_change_those_of_builtin_models():
    plugins = {f"plugin{index}": SimpleNamespace(is_baseline=index == 0) for index in range(5)}
    models = MODELS.builtins | plugins
    styles = {name: ModelStyle.from_registry(models, name) for name in models}
    assert len({style.color for style in styles.values()}) == len(models)
    assert styles["gbdt"] == ModelStyle.from_registry(MODELS.builtins, "gbdt")
    line_styles = [styles[name].get_line_options()["linestyle"] for name in plugins]
    assert line_styles == [":", "-", "-", "-", "-"]
