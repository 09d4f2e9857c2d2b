"""Fit a two-tower model for each value of `network.skip_minutes`, and select the best."""

from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ctrflow.arrays import Array
from ctrflow.errors import TrainingError
from ctrflow.tasks.recommendation.config import Variant
from ctrflow.tasks.recommendation.dataset import MAX_TUNING_QUERIES, EncodedDataset
from ctrflow.tasks.recommendation.fit_result import FitResult, get_resolved_hyperparameters
from ctrflow.tasks.recommendation.histories import Queries
from ctrflow.tasks.recommendation.item_features import ContentEncoder
from ctrflow.tasks.recommendation.models.two_tower.attention_loss import (
    SampledSoftmax,
    group_queries,
)
from ctrflow.tasks.recommendation.models.two_tower.attention_model import AttentionTwoTower
from ctrflow.tasks.recommendation.models.two_tower.cluster_retrieval import fit_centroids
from ctrflow.tasks.recommendation.models.two_tower.cold_items import resolve_cold_fraction
from ctrflow.tasks.recommendation.models.two_tower.model import EventTensors, InBatchSoftmax
from ctrflow.tasks.recommendation.models.two_tower.ranker import (
    TwoTowerModel,
    TwoTowerRanker,
    build_two_tower,
    compute_item_vectors,
)
from ctrflow.tasks.recommendation.models.two_tower.spec import TwoTowerConfig
from ctrflow.tasks.recommendation.records import Diagnostics, DiversityResult, StalenessCurve
from ctrflow.tasks.recommendation.schema import (
    CONTENT_FILE,
    ENCODER_DIRECTORY,
    ITEMS,
    NO_ITEM,
    TEST,
    TRAIN,
    VAL,
)
from ctrflow.training.checkpoint import Checkpoint
from ctrflow.training.device import Hardware
from ctrflow.training.examples import Examples
from ctrflow.training.trainer import Trainer

REPORTED_CLUSTER_COUNTS = (None, 5, 10, 20)
MIN_VALIDATION_BATCH_SIZE = 64


def fit_two_tower(
    dataset: EncodedDataset, variant: Variant, hardware: Hardware
) -> FitResult[TwoTowerRanker]:
    """Select the model with the largest area under its validation staleness curve."""
    content = load_file(dataset.directory / CONTENT_FILE)[ITEMS].to(hardware.device)
    has_staleness = dataset.catalogue.has_staleness
    queries = dataset.log.get_queries(TRAIN)
    results = {}
    for skip_minutes in variant.network.skip_minutes if has_staleness else (0,):
        stale_queries = _drop_empty_histories(
            dataset.log.withhold_recent_events(queries, skip_minutes)
        )
        if len(stale_queries.users):  # With short sessions, skipping can empty every history.
            results[skip_minutes] = _train_model(
                dataset, variant, hardware, content, stale_queries, skip_minutes
            )
    if not results:
        raise TrainingError(
            "no training event has an earlier event of the same user; "
            "check columns.time and network.skip_minutes"
        )

    curves = [
        _measure_staleness(dataset, result.model, skip_minutes, variant.evaluate.staleness_minutes)
        for skip_minutes, result in results.items()
        if has_staleness
    ]
    curves.sort(key=lambda curve: -curve.val_area)
    best_result = results[curves[0].skip_minutes if curves else 0]

    training_vectors = best_result.model.item_vectors[: dataset.catalogue.candidates[TRAIN]]
    centroids = fit_centroids(training_vectors, variant.train.seed)
    ranker = replace(best_result.model, centroids=centroids)
    return replace(
        best_result,
        model=ranker,
        weights=ranker.export_weights(),
        parameter_count=sum(parameter.numel() for parameter in ranker.model.parameters()),
        diagnostics=Diagnostics(staleness=curves, diversity=_measure_diversity(dataset, ranker)),
    )


def _train_model(
    dataset: EncodedDataset,
    variant: Variant,
    hardware: Hardware,
    content: Tensor,
    train_queries: Queries,
    skip_minutes: float,
) -> FitResult[TwoTowerRanker]:
    """Early stopping uses histories without their last `skip_minutes`, as `train_queries` do."""
    log, network, config = dataset.log, variant.network, variant.resolve_train_config()
    val_queries = log.withhold_recent_events(dataset.validation_subset, skip_minutes)

    torch.manual_seed(config.seed)
    encoder = ContentEncoder.load(dataset.directory / ENCODER_DIRECTORY)
    model = build_two_tower(variant, encoder.vocabulary_sizes, dataset.catalogue)
    model.to(hardware.device)
    frequencies = _compute_target_frequencies(train_queries, log.item_count)
    loss, examples = _build_loss(model, content, train_queries, frequencies, network)
    val_loss, val_examples = _build_loss(
        model, content, _drop_empty_histories(val_queries), frequencies, network
    )

    # The train settings count queries, of which an example may have several.
    query_count = len(train_queries.users)
    plan = config.resolve_plan(query_count)
    batch_size = max(round(plan.batch_size * len(examples.targets) / query_count), 1)
    config = config.model_copy(update=plan._asdict() | {"batch_size": batch_size})
    trainer = Trainer(loss, examples, config, hardware)

    first_cold_item = dataset.catalogue.candidates[TRAIN]
    cold_fraction = resolve_cold_fraction(network, dataset.catalogue)

    def build_ranker() -> TwoTowerRanker:
        item_vectors = compute_item_vectors(model, content, np.arange(len(content)))
        return TwoTowerRanker(
            model, network, item_vectors, log.item_count, first_cold_item, cold_fraction
        )

    @torch.no_grad()
    def validate_model(_: nn.Module) -> tuple[float, float]:
        generator = torch.Generator().manual_seed(0)
        order = torch.randperm(len(val_examples.targets), generator=generator)
        batches = order.to(hardware.device).split(max(batch_size, MIN_VALIDATION_BATCH_SIZE))
        losses = [val_loss(val_examples.take_rows(rows)).item() for rows in batches if len(rows)]
        user_scores = dataset.evaluate_ranker(build_ranker(), val_queries)
        return fmean(losses or [0]), float(user_scores.mean())

    checkpoint = Checkpoint.from_variant(dataset.directory, variant, skip_minutes)
    history = trainer.fit(validate_model, checkpoint=checkpoint)
    hyperparameters = get_resolved_hyperparameters(trainer)
    hyperparameters |= {"batch_size": plan.batch_size, "skip_minutes": skip_minutes}
    hyperparameters["cold_fraction"] = cold_fraction
    return FitResult(build_ranker(), resolved_hyperparameters=hyperparameters, history=history)


def _build_loss(
    model: TwoTowerModel,
    content: Tensor,
    queries: Queries,
    target_frequencies: Array,
    network: TwoTowerConfig,
) -> tuple[nn.Module, Examples]:
    """Return a module that maps a batch of examples to its loss, and the examples of `queries`."""
    move_array = partial(torch.as_tensor, device=content.device)
    settings = network.history, network.temperature
    if isinstance(model, AttentionTwoTower):
        loss = SampledSoftmax(model, content, queries, target_frequencies, *settings)
        return loss, Examples((), move_array(group_queries(queries, network.history)))
    events = EventTensors(
        move_array(queries.histories.items), move_array(queries.histories.event_types)
    )
    examples = Examples(
        (move_array(queries.histories.get_bounds()),), move_array(queries.targets.get_bounds())
    )
    frequencies = move_array(target_frequencies, dtype=torch.float32)
    return InBatchSoftmax(model, content, events, frequencies, *settings), examples


def _drop_empty_histories(queries: Queries) -> Queries:
    """The popularity fallback scores those."""
    return queries.take_rows(np.flatnonzero(queries.histories.lengths))


def _compute_target_frequencies(queries: Queries, item_count: int) -> Array:
    """For each item, the fraction of `queries` with it as a target, counting at least one."""
    _, items = queries.targets.get_distinct_items(item_count)
    return np.bincount(items, minlength=item_count).clip(min=1) / len(queries.users)


def _measure_staleness(
    dataset: EncodedDataset, ranker: TwoTowerRanker, skip_minutes: float, minutes: tuple[float, ...]
) -> StalenessCurve:
    val_recalls = dataset.compute_staleness_curve(ranker, dataset.validation_subset, VAL, minutes)
    if len(minutes) > 1:
        val_area = np.trapezoid(val_recalls, minutes) / np.ptp(minutes)
    else:
        val_area = val_recalls[0]
    test_queries = dataset.log.get_queries(TEST)
    test_recalls = dataset.compute_staleness_curve(ranker, test_queries, TEST, minutes)
    return StalenessCurve(skip_minutes=skip_minutes, val_area=val_area, test=test_recalls)


def _measure_diversity(dataset: EncodedDataset, ranker: TwoTowerRanker) -> list[DiversityResult]:
    """Return no results if there is no complete, personalized list of at least two items."""
    queries = dataset.log.get_queries(TEST).sample_rows(MAX_TUNING_QUERIES)
    results = []
    for cluster_count in REPORTED_CLUSTER_COUNTS:
        retriever = ranker.with_clusters(cluster_count) if cluster_count else ranker
        lists = dataset.rank_items(retriever, queries, TEST, 20)
        is_complete = (lists.items != NO_ITEM).all(1)
        items = torch.from_numpy(lists.items[lists.is_personalized & is_complete])
        list_count, k = items.shape
        if not list_count or k < 2:
            return []
        # For unit vectors, |sum of v|^2 = k + the sum of the cosines of all ordered pairs.
        squared_norms = ranker.item_vectors.cpu()[items].sum(1).square().sum(1)
        similarities = (squared_norms - k) / (k * (k - 1))
        recall = dataset.compute_user_metrics(lists, queries, "recall_at_20").mean()
        distance = 1 - similarities.mean().item()
        results.append(
            DiversityResult(clusters=cluster_count, recall_at_20=recall, distance=distance)
        )
    return results
