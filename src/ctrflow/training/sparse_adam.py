"""Adam for an embedding table, at the cost of the rows that a batch touches."""

import math

import torch
from torch import Tensor

from ctrflow.training.dense_adam import BETA2, EPSILON

CLOCK_COLUMNS = 4
"""The float32 columns that hold a row's two float64 clock values."""
MIN_EXPONENT = -20
"""Keeps long-idle rows clear of subnormal numbers, which are slow."""
FLUSH_BATCH_ELEMENTS = {"cpu": 1 << 19, "cuda": 1 << 24}


class SparseAdam:
    """Follows dense Adam with L2, without visiting the rows that a batch does not read.

    Dense Adam does two things to an idle row, and plain sparse Adam loses both:

    - Momentum spreads each gradient over the next steps. Here the whole update is applied at once
      (beta1 = 0), which has the same sum and needs no first moment.
    - L2 shrinks the row at every step by `learning_rate * l2 / sqrt(second moment)`. Here the
      steps that a row missed are applied in closed form when it is next read.

    A step is `read_rows`, `advance_clock`, `update_rows`. None of them reads a value on the host,
    so a CUDA graph can replay them. `weight_decay` is decoupled, as in AdamW. Updates reach
    `weight` only through `flush_weights`. `rate_scale` multiplies each step's learning rate.
    """

    def __init__(
        self, weight: Tensor, l2: float, weight_decay: float, rate_scale: float = 1.0
    ) -> None:
        self.weight, self.l2, self.weight_decay = weight, l2, weight_decay
        self.rate_scale = rate_scale
        # (Step count, sum of learning rates.) Float32 would lose a small rate in a large sum.
        self.clock = weight.new_empty(2, dtype=torch.float64)
        # Not 0-dimensional: torch.compile may take that for a Python float, and drop updates.
        self.bias_correction = weight.new_empty(1, dtype=torch.float64)
        # Seeking a random row costs more than reading it, so a row's state is contiguous: the
        # clock at its last update, its weights, their second moments, and padding to 16 bytes.
        width = weight.shape[1]
        self.state = weight.new_empty(len(weight), CLOCK_COLUMNS + 4 * math.ceil(width / 2))
        self.column_counts = [CLOCK_COLUMNS, width, width, 2 * (width % 2)]
        self.reset_state()

    def reset_state(self) -> None:
        """Restart from `weight`, in place."""
        self.clock.zero_()
        self.bias_correction.fill_(1)
        self.state.zero_().split(self.column_counts, 1)[1].copy_(self.weight)

    def get_state_tensors(self) -> list[Tensor]:
        return [self.state, self.clock, self.bias_correction]

    def read_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return copies of the weights and second moments of `rows`, as of the current step."""
        clocks, weight, moment, _ = self.state.index_select(0, rows).split(self.column_counts, 1)
        clocks = clocks.view(torch.float64)
        missed_steps, missed_rate = ((self.clock[i] - clocks[:, i, None]).float() for i in (0, 1))
        decay = (missed_steps * math.log(BETA2)).clamp_(min=MIN_EXPONENT).exp_()
        weight, moment = weight.contiguous(), moment * decay
        if self.l2:
            moment.addcmul_(weight.square(), (1 - decay) * self.l2**2)
            l2_sum = missed_rate * (-self.l2 * self.bias_correction).float()
            denominator = self._compute_denominator(moment)
            exponent = torch.div(l2_sum, denominator, out=denominator)
            weight *= exponent.clamp_(min=MIN_EXPONENT).exp_()
        if self.weight_decay:
            weight *= (missed_rate * -self.weight_decay).exp()
        return weight, moment

    def advance_clock(self, learning_rate: float | Tensor) -> None:
        self.clock[0].add_(1)
        self.clock[1].add_(learning_rate, alpha=self.rate_scale)
        self.bias_correction.copy_((1 - BETA2 ** self.clock[0]).sqrt())

    def update_rows(
        self,
        rows: Tensor,
        weight: Tensor,
        moment: Tensor,
        gradient: Tensor,
        learning_rate: float | Tensor,
    ) -> None:
        """Update `rows` from the `weight` and `moment` that `read_rows` returned for them.

        A row may repeat if each occurrence has its whole `gradient`. All three are overwritten.
        """
        gradient.add_(weight, alpha=self.l2)
        moment.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
        if self.weight_decay:
            weight *= 1 - learning_rate * (self.rate_scale * self.weight_decay)
        gradient.mul_((-learning_rate * self.bias_correction).float())
        weight.addcdiv_(gradient, self._compute_denominator(moment), value=self.rate_scale)
        self._write_rows(rows, weight, moment)

    def flush_weights(self, fraction: float = 1.0) -> None:
        """Interpolate `weight` towards the current rows by `fraction`."""
        row_count = max(FLUSH_BATCH_ELEMENTS[self.weight.device.type] // self.weight.shape[1], 1)
        rows = torch.arange(len(self.weight), device=self.weight.device)
        for chunk, weight in zip(rows.split(row_count), self.weight.split(row_count), strict=True):
            weight.lerp_(self.read_rows(chunk)[0], fraction)

    def _compute_denominator(self, moment: Tensor) -> Tensor:
        """Adam's denominator, multiplied by `bias_correction`."""
        return moment.sqrt().add_((EPSILON * self.bias_correction).float())

    def _write_rows(self, rows: Tensor, weight: Tensor, moment: Tensor) -> None:
        if torch.compiler.is_compiling():  # It fuses this form, and has no complex dtypes.
            clocks = self.clock.view(torch.float32).expand(len(rows), -1)
            padding = clocks[:, : self.column_counts[-1]]
            self.state.index_copy_(0, rows, torch.cat([clocks, weight, moment, padding], 1))
            return
        values = self.state.new_empty(len(rows), self.state.shape[1])
        clocks, weights, moments, _ = values.split(self.column_counts, 1)
        clocks.view(torch.float64).copy_(self.clock)
        weights.copy_(weight)
        moments.copy_(moment)
        # The copy is elementwise, so it is fastest in the widest dtype.
        self.state.view(torch.complex128).index_copy_(0, rows, values.view(torch.complex128))
