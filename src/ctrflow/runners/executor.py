"""Schedule the jobs of a parsed pipeline on this machine."""

import asyncio
import json
import signal
import uuid
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.progress import parse_progress
from ctrflow.runners.cache import OutputStore
from ctrflow.runners.job import Backend, Job, JobError, JobId, read_outputs
from ctrflow.runners.resources import Machine, ResourceAllocation
from ctrflow.runners.spec_parser import Loop, NamedValues, Node, Scope, Step, iterate_steps

AcquireResources = Callable[[], Awaitable[ResourceAllocation]]
"""Waits until resources are free for a job, and returns them."""


class SharedGpuError(Exception):
    """A job failed on a shared GPU, possibly because other jobs held the GPU's memory."""


class JobListener(Protocol):
    """Receives job events. A cached job reports `on_job_finish` without `on_job_start`."""

    def on_job_start(self, job_id: JobId) -> None: ...
    def on_job_progress(self, job_id: JobId, message: str, fraction: float | None) -> None: ...
    def on_job_finish(self, job_id: JobId, outputs: NamedValues) -> None: ...
    def on_job_failure(self, job_id: JobId, error: str) -> None: ...


@dataclass(frozen=True)
class _Iteration:
    """The loop item that a sequence of nodes runs for. Outside a loop, both fields are None."""

    item: Any = None
    variant_name: str | None = None


@dataclass
class Executor:
    """Runs steps sequentially, and the iterations of a loop concurrently.

    A failed iteration is excluded from the loop's collected outputs. Any other failure ends the
    run. An iteration that fails on a shared GPU is first retried on an unshared GPU.
    """

    store: OutputStore
    backend: Backend
    code_version: str
    """Part of every cache key."""
    machine: Machine
    scratch_directory: Path
    listener: JobListener
    selected_variants: Collection[str] = ()
    """The names of the variants to run. If empty, all variants run."""
    outputs: dict[JobId, NamedValues] = field(default_factory=dict, init=False)
    errors: dict[JobId, str] = field(default_factory=dict, init=False)

    def run_nodes(self, nodes: Sequence[Node], parameters: NamedValues) -> None:
        """Fill `outputs` and `errors`. SIGINT, SIGTERM and SIGHUP raise KeyboardInterrupt."""

        async def acquire_all_cores() -> ResourceAllocation:
            return ResourceAllocation(self.machine.core_count)

        async def main() -> None:
            dag = self._run_dag(nodes, {None: parameters}, _Iteration(), acquire_all_cores)
            future = asyncio.ensure_future(dag)
            for signal_number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
                    asyncio.get_running_loop().add_signal_handler(signal_number, future.cancel)
            await future

        try:
            asyncio.run(main())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        except ExceptionGroup as group:  # Raised by a loop's TaskGroup.
            raise group.exceptions[0] from None

    async def _run_dag(
        self,
        nodes: Sequence[Node],
        scope: Scope,
        iteration: _Iteration,
        acquire_resources: AcquireResources,
    ) -> bool:
        """Add each node's outputs to `scope`. Stop and return False when a step fails."""
        for node in nodes:
            if isinstance(node, Loop):
                scope[node.name] = await self._run_loop(node, scope)
            elif isinstance(node, Step):
                job_id = JobId(node.name, iteration.item, iteration.variant_name)
                job = Job(
                    job_id, node, node.resolve_parameters(scope), node.resolve_artifacts(scope)
                )
                try:
                    outputs = await self._run_job(job, acquire_resources)
                except JobError as error:
                    self.errors[job_id] = str(error)
                    self.listener.on_job_failure(job_id, str(error))
                    return False
                scope[node.name] = self.outputs[job_id] = outputs
                self.listener.on_job_finish(job_id, outputs)
        return True

    async def _run_loop(self, loop: Loop, scope: Scope) -> NamedValues:
        """Return the outputs that `loop` collects from its successful iterations, in item order."""
        items = loop.resolve_parameters(scope)[loop.items_parameter]
        if any(step.name == "train" for step in iterate_steps(loop.body)):
            iterations, machine = self._select_variants(items), self.machine
        else:
            iterations = [_Iteration(item) for item in items]
            machine = Machine(self.machine.core_count, self.machine.memory_bytes)  # No GPUs.

        indexed = dict(enumerate(iterations))
        scopes = await self._run_iterations(loop, scope, indexed, machine)
        if retries := {index: indexed[index] for index in indexed if index not in scopes}:
            unshared_machine = replace(machine, gpu_free_bytes=0)
            scopes |= await self._run_iterations(loop, scope, retries, unshared_machine)

        successful_scopes = [inner for index in indexed if (inner := scopes[index])]
        return {
            name: [source.resolve_value(inner) for inner in successful_scopes]
            for name, source in loop.collected_outputs.items()
        }

    def _select_variants(self, items: Sequence[str]) -> list[_Iteration]:
        """Each item is a JSON object whose field `name` is the variant's name."""
        iterations = [_Iteration(item, json.loads(item)["name"]) for item in items]
        return [
            iteration
            for iteration in iterations
            if not self.selected_variants or iteration.variant_name in self.selected_variants
        ]

    async def _run_iterations(
        self, loop: Loop, scope: Scope, iterations: dict[int, _Iteration], machine: Machine
    ) -> dict[int, Scope | None]:
        """Return each iteration's scope, or None if it failed. Omit failures on a shared GPU."""
        parameters, artifacts = loop.resolve_parameters(scope), loop.resolve_artifacts(scope)
        free_allocations: asyncio.Queue[ResourceAllocation] = asyncio.Queue()
        uncached_indices: set[int] = set()
        scopes: dict[int, Scope | None] = {}

        async def run_iteration(index: int, iteration: _Iteration) -> None:
            allocation: ResourceAllocation | None = None

            async def acquire_resources() -> ResourceAllocation:
                nonlocal allocation
                if allocation is None:  # All steps of an iteration use one allocation.
                    uncached_indices.add(index)
                    allocation = await free_allocations.get()
                return allocation

            inner: Scope = {None: parameters | artifacts | {loop.item_parameter: iteration.item}}
            with suppress(SharedGpuError):
                succeeded = await self._run_dag(loop.body, inner, iteration, acquire_resources)
                scopes[index] = inner if succeeded else None
            if allocation is not None:
                free_allocations.put_nowait(allocation)

        async with asyncio.TaskGroup() as group:
            for index, iteration in iterations.items():
                group.create_task(run_iteration(index, iteration))
            # Let the cached iterations finish, so that only the others are allocated resources.
            await asyncio.sleep(0)
            input_bytes, working_bytes = _measure_inputs(artifacts.values())
            iteration_count = len(uncached_indices)
            for slot in machine.allocate_resources(iteration_count, input_bytes, working_bytes):
                free_allocations.put_nowait(slot)
        return scopes

    async def _run_job(self, job: Job, acquire_resources: AcquireResources) -> NamedValues:
        """Return the stored outputs of `job`, after running it if the store has none."""

        def on_log_line(line: str) -> None:
            if progress := parse_progress(line):
                self.listener.on_job_progress(job.id, *progress)

        cache_key = job.compute_cache_key(self.code_version)
        if (outputs := self.store.find_outputs(job, cache_key)) is not None:
            return outputs

        allocation = await acquire_resources()
        self.listener.on_job_start(job.id)
        output_directory = self.scratch_directory / f"{job.step.name}-{uuid.uuid4().hex[:12]}"
        try:
            await self.backend(job, allocation, output_directory, on_log_line)
        except JobError as error:
            if allocation.is_gpu_shared:
                self.listener.on_job_progress(job.id, "waiting to retry on an unshared GPU", None)
                raise SharedGpuError from error
            raise
        job.write_record(output_directory, cache_key)
        stored_directory = self.store.store_outputs(job, cache_key, output_directory)
        outputs = read_outputs(stored_directory, cache_key, verify_files=False)
        if outputs is None:
            raise JobError(f"the outputs of step {job.step.name} changed while being stored")
        return outputs


def _measure_inputs(inputs: Collection[Path | list[Path]]) -> tuple[int, int]:
    """Return the total file size of `inputs`, and the total of their `working_bytes` hints."""
    artifacts = [path for each in inputs for path in (each if isinstance(each, list) else [each])]
    input_bytes = sum(path.stat().st_size for root in artifacts for path in root.rglob("*"))
    working_bytes = sum(read_manifest(root).get("working_bytes", 0) for root in artifacts)
    return input_bytes, working_bytes
