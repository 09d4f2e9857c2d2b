"""Map encoded fields to rows of the embedding table."""

import torch
from torch import Tensor, nn

from ctrflow.modules.bags import Bag, PackedLists
from ctrflow.modules.embedding import Lookup
from ctrflow.tasks.classification.encoding import OTHER, RESERVED_CODE_COUNT, Fields


class FieldLookup(nn.Module):
    """Converts a batch of encoded fields to table rows and their weights.

    A categorical field reads one row, and a multi-valued field the mean of its values' rows. A
    numeric field interpolates between the rows of the two nearest quantile knots or, if
    `is_linear`, scales one row: `e = x v`. Each field's first row is that of a missing value.

    With `shares_rows`, a sequence has no rows, and reads those of its source. Otherwise it is a
    multi-valued field.
    """

    row_offsets: Tensor
    code_counts: Tensor
    ramp_starts: Tensor
    ramp_slopes: Tensor

    def __init__(self, fields: Fields, is_linear: bool, shares_rows: bool = False) -> None:
        super().__init__()
        self.is_linear, self.numeric_count = is_linear, len(fields.numeric)
        max_knot_count = max((len(field.knots) for field in fields.numeric), default=2)
        self.field_row_counts = [2 if is_linear else 1 + max_knot_count] * self.numeric_count
        self.field_row_counts += [
            RESERVED_CODE_COUNT + field.kept_values for field in fields.categorical_and_multi_valued
        ]
        candidate_indices = fields.list_candidate_indices() if shares_rows else []
        self.sequence_count = len(candidate_indices)
        self.table_field_count = len(self.field_row_counts) - self.sequence_count
        self.field_row_counts[self.table_field_count :] = [0] * self.sequence_count
        row_counts = torch.tensor(self.field_row_counts)
        row_offsets = row_counts.cumsum(0) - row_counts
        row_offsets[self.table_field_count :] = row_offsets[candidate_indices]
        # Ramp k + 2 rises from 0 at knot k to 1 at knot k + 1. Ramps beyond the last knot are 0.
        ramp_starts, ramp_slopes = torch.zeros(2, self.numeric_count, max_knot_count + 2, 1)
        for index, field in enumerate(fields.numeric):
            knots = torch.tensor(field.knots)
            ramp_starts[index, 2 : len(knots) + 1, 0] = knots[:-1]
            ramp_slopes[index, 2 : len(knots) + 1, 0] = 1 / knots.diff()
        self.has_rare_codes = any(field.rare_values for field in fields.categorical)
        buffers = {
            "code_counts": row_counts[self.numeric_count :][: len(fields.categorical)].int(),
            "row_offsets": row_offsets.int(),
            "ramp_starts": ramp_starts,
            "ramp_slopes": ramp_slopes,
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.clone(), persistent=False)

    def list_reserved_rows(self) -> Tensor:
        """Return the rows of missing and unknown values, which training may never update."""
        category_offsets = self.row_offsets[self.numeric_count :]
        category_rows = [category_offsets + code for code in range(RESERVED_CODE_COUNT)]
        return torch.cat([self.row_offsets[: self.numeric_count], *category_rows])

    def merge_rare_codes(self, codes: Tensor) -> Tensor:
        """Replace the codes that have no table row with OTHER."""
        return codes.masked_fill(codes >= self.code_counts, OTHER) if self.has_rare_codes else codes

    def forward(self, numbers: Tensor, codes: Tensor, *lists: Tensor | PackedLists) -> Lookup:
        """`numbers` is (batch_size, numeric fields), NaN where missing.

        `codes` is (batch_size, categorical fields). Each of `lists` holds the codes of one
        list-valued field, packed or padded. All codes are int32.
        """
        interpolation_weights = self._compute_interpolation_weights(numbers)
        codes, offsets = self.merge_rare_codes(codes), self.row_offsets[self.numeric_count :]
        if not lists:
            return Lookup(interpolation_weights, codes + offsets)
        bags = tuple(
            bag._replace(ids=bag.ids + offset)
            for bag, offset in zip(map(Bag.from_lists, lists), offsets[-len(lists) :], strict=True)
        )
        ids = codes + offsets[: -len(lists)]
        return Lookup(interpolation_weights, ids, bags, self.sequence_count)

    def _compute_interpolation_weights(self, numbers: Tensor) -> Tensor:
        """Return (numeric fields, rows per field, batch_size)."""
        values = numbers.T.contiguous()
        is_missing = values.isnan()
        if self.is_linear:
            return torch.stack([is_missing.to(values), values.nan_to_num()], dim=1)
        # A row's weight is its ramp minus the next ramp. A missing value is below all knots.
        distances = values.nan_to_num(-1e30)[:, None] - self.ramp_starts
        ramps = distances.mul_(self.ramp_slopes).clamp_(0, 1)
        ramps[:, 0], ramps[:, 1] = 1, ~is_missing
        return ramps[:, :-1] - ramps[:, 1:]
