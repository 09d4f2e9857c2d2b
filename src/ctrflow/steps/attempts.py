"""Record a variant's last failure on a cluster as its result, so that the report still runs.

KFP skips every step after a failed one. So train and evaluate get one retry beyond
`cluster.retries`, which only records that the pod of the last real attempt was killed.
"""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from ctrflow.artifacts.manifest import create_atomic_directory, write_manifest
from ctrflow.config.variant import VariantKey
from ctrflow.environment import RETRIES
from ctrflow.errors import describe_error
from ctrflow.results.records import VariantFailure

RETRY_INDEX = "KFP_RETRY_INDEX"
"""Set by the KFP backend: 0 in a task's first pod."""


def run_attempt(
    step_name: str,
    run_step: Callable[[], object],
    variant: VariantKey,
    output_directories: Sequence[Path],
) -> None:
    """Call `run_step`. If no retry remains, write a failure to `output_directories` instead."""
    if RETRIES not in os.environ:
        run_step()
        return
    retry_count = int(os.environ[RETRIES])
    remaining_retries = retry_count - int(os.environ[RETRY_INDEX])
    if remaining_retries < 0:
        message = (
            f"the {step_name} pod was killed on its last attempt (cluster.retries={retry_count}); "
            f"if it ran out of memory, increase cluster.resources.{step_name}.memory"
        )
    else:
        try:
            run_step()
            return
        except Exception as error:
            if remaining_retries:
                raise
            logging.getLogger(__name__).exception("the last attempt failed")
            message = describe_error(error)
    write_failure(VariantFailure.from_key(variant, message), output_directories)


def write_failure(failure: VariantFailure, output_directories: Sequence[Path]) -> None:
    for output_directory in output_directories:
        shutil.rmtree(output_directory, ignore_errors=True)
        with create_atomic_directory(output_directory) as directory:
            write_manifest(directory, failure)
