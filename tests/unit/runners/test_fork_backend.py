"""ForkBackend runs in a new interpreter, because it requires a process without threads."""

import subprocess
import sys

from tests.support.paths import REPOSITORY

SCRIPT = """
import asyncio, importlib, pathlib, sys
from ctrflow.runners.fork_backend import ForkBackend
from ctrflow.runners.job import JobError
from ctrflow.runners.resources import ResourceAllocation
from tests.support.jobs import make_job

SOURCE = '''
def train():
    import sys
    is_preloaded = {name: name in sys.modules for name in ("colorsys", "wave")}
    from colorsys import rgb_to_hls
    raise OSError(is_preloaded)
'''
directory = pathlib.Path(sys.argv[1])
assert not {"colorsys", "wave"} & sys.modules.keys()
backend = ForkBackend(directory, lambda name: importlib.import_module({"train": "wave"}[name]))
job = make_job(name="train", function_name="train", source_code=SOURCE, output_types={})
try:
    asyncio.run(backend(job, ResourceAllocation(1), directory / "output", print))
except JobError as error:
    print(error)
"""


def test_child_inherits_the_imports_of_the_component_and_of_preload_step(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    output = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    assert output == "{'colorsys': True, 'wave': True}\n"
    assert not list(tmp_path.glob("*.log"))


PRELOAD_SCRIPT = """
import asyncio, pathlib, sys
from ctrflow.runners.fork_backend import ForkBackend
from ctrflow.runners.resources import ResourceAllocation
from tests.support.jobs import make_job

SOURCE = '''
def run():
    import pathlib, time
    deadline = time.monotonic() + {timeout}
    while not pathlib.Path({path!r}).exists() and time.monotonic() < deadline:
        time.sleep(0.01)
'''
directory = pathlib.Path(sys.argv[1])
later_steps = iter([make_job(name="train", source_code="").step])
backend = ForkBackend(directory, lambda name: (directory / name).touch(), {"sample": later_steps})
for name, timeout in (("plan", 0.1), ("sample", 30)):
    source = SOURCE.format(timeout=timeout, path=str(directory / "train"))
    job = make_job(name=name, function_name="run", source_code=source, output_types={})
    asyncio.run(backend(job, ResourceAllocation(1), directory / f"{name}-output", print))
    print((directory / "train").exists())
"""


def test_later_steps_are_preloaded_only_during_the_named_job(tmp_path):
    command = [sys.executable, "-c", PRELOAD_SCRIPT, tmp_path]
    assert subprocess.check_output(command, cwd=REPOSITORY, text=True) == "False\nTrue\n"
