"""Types of the settings whose value is selected on the validation split."""

from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from ctrflow.config.training import Auto

L2Penalty = PositiveFloat | Auto
SortedValues = Annotated[
    tuple[NonNegativeFloat, ...],
    Field(min_length=1, max_length=32),
    AfterValidator(lambda values: tuple(sorted(set(values)))),
]
