"""The specs of the skills task. `test_classifiers.py` covers the models that they train."""

from ctrflow.tasks.registry import get_task
from ctrflow.testing import ModelSpecContract


class TestSkillRankerSpec(ModelSpecContract):
    task_name = "skills"
    model_names = get_task(task_name).models.builtins
