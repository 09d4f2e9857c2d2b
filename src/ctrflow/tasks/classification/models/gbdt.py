"""Boosted trees, scored from plain arrays so that a saved model needs no scikit-learn."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ctrflow.modules.embedding import Lookup
from ctrflow.tasks.classification.config import Variant
from ctrflow.tasks.classification.encoding import Fields
from ctrflow.tasks.classification.models.base import Classifier
from ctrflow.tasks.classification.models.crosses import CrossTable
from ctrflow.tasks.classification.models.field_lookup import FieldLookup


class BoostedTrees(Classifier):
    """Finds each tree's exit leaf without traversal, as QuickScorer does (Lucchese et al., 2015).

    A node at which a row goes right excludes the leaves of its left subtree. The exit leaf is the
    leftmost one that no node excludes. So each feature's value selects one bit mask per tree.

    `state` has one value per internal node in `trees`, `features`, `thresholds`, `left_leaves` (a
    bit mask) and `missing_left`; the values of each tree's `leaves`; a `bias`; the click
    `rates` of the table rows; and, if there are crosses, each array of a CrossTable as `cross_*`.
    """

    leaves: Tensor
    rates: Tensor

    def __init__(self, fields: Fields, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.lookup = FieldLookup(fields, is_linear=False)
        for name, values in state.items():
            self.register_buffer(name, values)
        trees, features, thresholds, left_leaves, missing_left = (
            state[name].numpy()
            for name in ("trees", "features", "thresholds", "left_leaves", "missing_left")
        )
        self.crosses = None
        if "cross_keys" in state:
            self.crosses = CrossTable(
                *(state[f"cross_{name}"].numpy() for name in CrossTable._fields)
            )
        self.mask_tables = []
        for feature in np.unique(features):
            nodes = features == feature
            missing_right_nodes = nodes & ~missing_left
            edges, edge_indices = np.unique(thresholds[nodes], return_inverse=True)
            # One row of masks per bin of the edges, and a last row for a missing value.
            masks = np.full((len(edges) + 2, len(self.leaves)), -1, np.int32)
            np.bitwise_and.at(masks, (edge_indices + 1, trees[nodes]), ~left_leaves[nodes])
            masks[:-1] = np.bitwise_and.accumulate(masks[:-1])
            np.bitwise_and.at(
                masks[-1], trees[missing_right_nodes], ~left_leaves[missing_right_nodes]
            )
            self.mask_tables.append((feature, torch.from_numpy(edges), torch.from_numpy(masks)))

    def forward(self, *features: Tensor) -> Tensor:
        click_rates = look_up_click_rates(self.lookup(*features), self.rates)
        inputs = build_tree_inputs(features, self.lookup, click_rates)
        if self.crosses:
            cross_values = self.crosses.look_up(features[1].numpy())
            inputs = torch.cat([inputs, torch.from_numpy(cross_values)], 1)
        columns = inputs.T.contiguous()
        reachable = torch.full((len(inputs), len(self.leaves)), -1, dtype=torch.int32)
        for feature, edges, masks in self.mask_tables:
            values = columns[feature]
            bins = torch.bucketize(values, edges).masked_fill_(values.isnan(), len(masks) - 1)
            reachable &= masks.index_select(0, bins)
        lowest_bits = reachable & -reachable
        exit_leaves = torch.frexp(lowest_bits.float()).exponent - 1
        return (self.bias + self.leaves.T.gather(0, exit_leaves.long()).sum(1)).float()

    def count_parameters(self) -> int:
        encoding_count = len(self.rates) + (self.crosses.values.size if self.crosses else 0)
        return encoding_count + len(self.get_buffer("thresholds")) + self.leaves.numel()


def build_tree_inputs(
    features: Sequence[Tensor], field_lookup: FieldLookup, click_rates: Tensor
) -> Tensor:
    """Concatenate the numbers, the category codes (ranks by count) and the fields' click rates."""
    codes = field_lookup.merge_rare_codes(features[1])
    return torch.cat([features[0], codes, click_rates], 1).double()


def pool_click_rates(lookup: Lookup, rates: Sequence[Tensor]) -> Tensor:
    """`rates` are those of `lookup.ids`, then those of each bag, whose field gets their mean."""
    pairs = zip(lookup.bags, rates[1:], strict=True)
    return torch.cat([rates[0], *(bag.average_entries(each[..., None]) for bag, each in pairs)], 1)


def look_up_click_rates(lookup: Lookup, row_rates: Tensor) -> Tensor:
    ids = [lookup.ids, *(bag.ids for bag in lookup.bags)]
    return pool_click_rates(lookup, [row_rates.take(each.long()) for each in ids])


def load_boosted_trees(
    variant: Variant, fields: Fields, state: Mapping[str, Tensor]
) -> BoostedTrees:
    return BoostedTrees(fields, state)
