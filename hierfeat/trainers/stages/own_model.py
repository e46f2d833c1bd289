"""The keys that put a user's torch module in the place of our network."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from hierfeat.cells.options import DOTTED, NULL, TABLE, setting
from hierfeat.cells.options.catalogue import TRAINER_GROUPS
from hierfeat.cells.options.signatures import given_arguments, parameters_of
from hierfeat.errors import InputError, one_line
from hierfeat.numerics.deferred import torch
from hierfeat.problems import Problem
from hierfeat.trainers.base import Trainer


@contextmanager
def blaming(setting: str) -> Iterator[None]:
    """Turn an error in the user's code into a message that names the setting."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace("the model", setting, 1)) from None
    except Exception as error:
        reason = one_line(error)[:300].rstrip(".")
        raise InputError(f"{setting} fails when tried: {reason}.\nCorrect it.") from None


UNSEEDED = (
    "the model starts from other weights each time, with the same seed.\n"
    "Draw them from the global generators of torch or numpy, which hierfeat seeds."
)


@dataclass(frozen=True, kw_only=True)
class OwnModelTrainer(Trainer):
    model: str | None = setting(
        None,
        DOTTED | NULL,
        "Your class or function that makes a torch module from d, in place of network",
        formerly=None,
    )
    model_args: dict[str, Any] = setting(
        {}, TABLE, "Its other arguments, as in trainer.model_args.width=64", formerly={}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model_args and not self.model:
            raise InputError(
                "trainer.model_args has no effect without a model.\nAdd trainer.model=MODULE.NAME."
            )

    def named_code(self) -> dict[str, str]:
        return super().named_code() | ({"trainer.model": self.model} if self.model else {})

    def unused_groups(self) -> tuple[str, ...]:
        return TRAINER_GROUPS if self.model else super().unused_groups()

    def own_module(self, problem: Problem) -> "torch.nn.Module":
        """Call the user's class or function. d goes by name, or else as the first argument."""
        make = problem.imported(str(self.model))
        parameters = parameters_of(make)
        name = "d" if "d" in parameters else next(iter(parameters), None)
        if name is None:
            raise InputError("the model takes no arguments.\nGive it d, the inputs' dimension.")
        supplied = {"d" if parameters[name].kind is Parameter.VAR_KEYWORD else name: problem.d}
        prefix = "trainer.model_args."
        arguments = given_arguments(make, self.model_args, prefix, problem.d, supplied)
        module: torch.nn.Module = make(**arguments)
        return module
