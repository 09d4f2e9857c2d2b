"""Search a variant's settings with Optuna, on the validation rows."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import optuna
import torch
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from ctrflow.config.training import ValidationRecord
from ctrflow.config.tuning import Range, SearchSpace
from ctrflow.errors import InputError, TrainingError
from ctrflow.progress import prefix_progress, report_progress
from ctrflow.results.records import Trial
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.memory_estimate import estimate_memory
from ctrflow.tasks.classification.models.base import FitContext, FitResult
from ctrflow.tasks.classification.search_space import resolve_search_space
from ctrflow.training import distributed
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.memory_check import require_memory

RANDOM_TRIAL_COUNT = 5
"""After this many trials, the sampler proposes settings from the results so far."""
UNPRUNED_TRIAL_COUNT = 3
UNPRUNED_FRACTION = 0.3
"""Of the first trial's validations: a slow start with strong regularization is not pruned."""
MAX_PROPOSALS = 20
"""The search ends after this many consecutive proposals of settings that were already tried."""
TRIAL_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def tune_variant(context: FitContext) -> tuple[FitResult, list[Trial]]:
    """Return the best trial's fit, and all trials. The first has the variant's own settings."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    variant, row_count = context.variant, int(context.train_mask.sum())
    space = resolve_search_space(variant, row_count, len(context.fields.names))
    if not space:
        return variant.spec.fit(context), []
    checkpoint = context.checkpoint and context.checkpoint.with_label("search")
    trials, best = _load_search(checkpoint, context)
    while len(trials) < variant.tune.trials:
        proposal, settings = _propose_settings(trials, space, variant.train.seed)
        if settings is None:
            break
        with prefix_progress(f"trial {len(trials) + 1} of {variant.tune.trials}: "):
            trial, result = _run_trial(context, len(trials), settings, proposal)
        if all((trial.val_score or 0) > (other.val_score or 0) for other in trials):
            best = result or best
        trials.append(trial)
        if checkpoint and distributed.get_rank() == 0:
            _save_search(checkpoint, trials, best)
    if best is None:
        raise TrainingError(f"all {len(trials)} trials failed; the first: {trials[0].error}")
    return replace(best, seconds=sum(trial.seconds for trial in trials)), trials


def _propose_settings(
    trials: Sequence[Trial], space: SearchSpace, seed: int
) -> tuple[optuna.Trial, dict[str, Any] | None]:
    """Rebuild the study from `trials`, so that a resumed search proposes the same settings."""
    distributions = {key: _build_distribution(values) for key, values in space.items()}
    warmup_steps = round(UNPRUNED_FRACTION * len(trials[0].val_scores)) if trials else 0
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIAL_COUNT, seed=(seed * 1009 + len(trials)) % 2**32
        ),
        pruner=optuna.pruners.MedianPruner(UNPRUNED_TRIAL_COUNT, warmup_steps),
    )
    for trial in trials:
        parameters = {
            key: value if isinstance(values := space[key], Range) else values.index(value)
            for key, value in trial.settings.items()
        }
        study.add_trial(
            create_trial(
                state=TRIAL_STATES.get(trial.state, TrialState.FAIL),
                value=trial.val_score,
                params=parameters,
                distributions={key: distributions[key] for key in parameters},
                intermediate_values=dict(enumerate(trial.val_scores)),
            )
        )
    if not trials:
        return study.ask(), {}
    for _ in range(MAX_PROPOSALS):
        proposal = study.ask(distributions)
        settings = {
            key: value if isinstance(values := space[key], Range) else values[value]
            for key, value in proposal.params.items()
        }
        if all(settings != trial.settings for trial in trials):
            return proposal, settings
        study.sampler = optuna.samplers.RandomSampler((seed + proposal.number) % 2**32)
    return proposal, None


def _build_distribution(values: Range | list[Any]) -> BaseDistribution:
    """Choices are sampled by index, because Optuna's categories must be scalars."""
    if not isinstance(values, Range):
        return CategoricalDistribution(range(len(values)))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _run_trial(
    context: FitContext, index: int, settings: dict[str, Any], proposal: optuna.Trial
) -> tuple[Trial, FitResult | None]:
    start_time, scores = time.perf_counter(), list[float]()

    def prune_if_behind(record: ValidationRecord) -> None:
        proposal.report(record.val_score, len(scores))
        scores.append(record.val_score)
        if proposal.should_prune():
            raise optuna.TrialPruned

    def build_record(**outcome: Any) -> Trial:
        seconds = time.perf_counter() - start_time
        return Trial(settings=settings, val_scores=scores, seconds=seconds, **outcome)

    variant = context.variant.replace_settings(settings)
    checkpoint = context.checkpoint and context.checkpoint.with_label(index)
    row_counts = int(context.train_mask.sum()), len(context.validation_examples.targets)
    try:
        estimates = estimate_memory(variant, context.fields, *row_counts, context.entry_count)
        require_memory(estimates, context.hardware)
        torch.manual_seed(variant.train.seed)
        result: FitResult = variant.spec.fit(
            replace(context, variant=variant, on_validation=prune_if_behind, checkpoint=checkpoint)
        )
    except optuna.TrialPruned:
        return build_record(state="pruned"), None
    except (InputError, TrainingError) as error:  # It does not fit in memory, or diverged.
        return build_record(state="failed", error=str(error)), None
    _, auroc = distributed.broadcast_values(context.validate(result.model), context.hardware.device)
    result = replace(result, variant=result.variant or variant)
    return build_record(state="complete", val_score=auroc), result


def _save_search(checkpoint: Checkpoint, trials: Sequence[Trial], best: FitResult | None) -> None:
    metadata: dict[str, Any] = {"trials": [trial.model_dump() for trial in trials]}
    if best and best.variant:
        metadata["best"] = {
            "variant": best.variant.model_dump(mode="json"),
            "history": [record.model_dump() for record in best.history],
            "resolved_hyperparameters": dict(best.resolved_hyperparameters),
            "exhausted_limit": best.exhausted_limit,
        }
    checkpoint.save(best.model.state_dict() if best else {}, metadata)


def _load_search(
    checkpoint: Checkpoint | None, context: FitContext
) -> tuple[list[Trial], FitResult | None]:
    """Return the finished trials of an interrupted search, and the fit of the best."""
    if not (state := checkpoint and checkpoint.load()):
        return [], None
    weights, metadata = state
    trials = [Trial(**trial) for trial in metadata["trials"]]
    report_progress(f"resuming after trial {len(trials)}", is_logged=True)
    if not (best := metadata.get("best")):
        return trials, None
    variant = Variant.model_validate(best.pop("variant"))
    history = [ValidationRecord(**record) for record in best.pop("history")]
    model = variant.spec.load(variant, context.fields, weights).to(context.hardware.device).eval()
    return trials, FitResult(model, 0, history=history, variant=variant, **best)
