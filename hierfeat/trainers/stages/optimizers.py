"""The optimizer of a descent: ours, one of torch's, or the user's own."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hierfeat.cells.options import AUTO, DOTTED, NON_NEGATIVE, POSITIVE, TABLE, one_of, setting
from hierfeat.cells.options.signatures import given_arguments, parameters_of
from hierfeat.errors import InputError
from hierfeat.networks.modules import trained_parameters
from hierfeat.numerics.deferred import Tensor, torch
from hierfeat.problems import Problem
from hierfeat.trainers.base import Trainer

DEFAULTS = {
    "adamw": {"lr": 3e-3, "weight_decay": 0.3, "fused": True},
    "sgd": {"lr": 2e-2, "weight_decay": 5e-4, "momentum": 0.9},
}
SHARED_KEYS = ("lr", "weight_decay")
ARGS = "trainer.optimizer_args."


class Stepper:
    """One optimizer, or several that each have some of the parameters."""

    def __init__(self, optimizers: Sequence["torch.optim.Optimizer"]) -> None:
        self.optimizers = optimizers
        self._with_closure = [_wants_closure(each, len(optimizers) == 1) for each in optimizers]

    @property
    def groups(self) -> list[dict[str, Any]]:
        return [group for each in self.optimizers for group in each.param_groups]

    def step(self, loss_of: Callable[[], Tensor]) -> Tensor:
        """The gradient is always there first, as an optimizer may never call its closure."""

        def closure() -> Tensor:
            for each in self.optimizers:
                each.zero_grad()
            with torch.enable_grad():
                loss = loss_of()
                loss.backward()
            return loss.detach()

        loss = closure()
        for each, with_closure in zip(self.optimizers, self._with_closure, strict=True):
            if with_closure:
                each.step(closure)  # type: ignore[arg-type]
            else:
                each.step()
        return loss

    def set_mode(self, mode: str) -> None:
        """`train` or `eval`. Optimizers that average the weights have these, as modules do."""
        for each in self.optimizers:
            getattr(each, mode, dict)()

    def scale_rates(self, factor: float) -> None:
        for group in self.groups:
            if isinstance(group.get("lr"), int | float | torch.Tensor):
                group["lr"] = group["lr"] * factor

    @property
    def resumable(self) -> bool:
        """Whether `state_dict` is known to hold all that the optimizers remember."""
        standard = vars(torch.optim.Optimizer([torch.zeros(())], {})).keys()
        return all(
            (_is_torchs(each) or vars(each).keys() <= standard)
            and not (each._optimizer_step_pre_hooks or each._optimizer_step_post_hooks)
            for each in self.optimizers
        )


def _is_torchs(optimizer: object) -> bool:
    return type(optimizer).__module__.startswith("torch.")


def _wants_closure(optimizer: "torch.optim.Optimizer", alone: bool) -> bool:
    """Beside others, a needless call would give it the gradient from after their steps."""
    closure = next(iter(inspect.signature(optimizer.step).parameters.values()), None)
    return bool(
        closure and (closure.default is closure.empty or (alone and not _is_torchs(optimizer)))
    )


@dataclass(frozen=True, kw_only=True)
class OptimizingTrainer(Trainer):
    optimizer: str = setting(
        "adamw",
        one_of(*DEFAULTS) | DOTTED,
        "sgd has momentum 0.9. Or torch.optim.RMSprop, or a class or function of yours.",
    )
    optimizer_args: dict[str, Any] = setting(
        {}, TABLE, "Its other arguments, as in trainer.optimizer_args.eps=1e-6", formerly={}
    )
    lr: float | str = setting("auto", POSITIVE | AUTO, "The rate. auto depends on the optimizer.")
    weight_decay: float | str = setting("auto", NON_NEGATIVE | AUTO, "Likewise")

    def named_code(self) -> dict[str, str]:
        own = {} if self.optimizer in DEFAULTS else {"trainer.optimizer": self.optimizer}
        return super().named_code() | own

    def stepper(self, network: "torch.nn.Module", problem: Problem) -> Stepper:
        if shared := self.optimizer_args.keys() & set(SHARED_KEYS):
            key = min(shared)
            raise InputError(f"{ARGS}{key} has a key of its own.\nUse trainer.{key}.")
        chosen = {key: getattr(self, key) for key in SHARED_KEYS if getattr(self, key) != "auto"}
        plain = [(value, 1.0) for value in trained_parameters(network).values()]
        factors = getattr(network, "rate_factors", lambda _: plain)(self.optimizer)
        if self.optimizer in DEFAULTS:
            return Stepper([self._ours(factors, chosen, problem.d)])
        if any(factor != 1 for _, factor in factors):
            raise InputError(
                "rates that differ by layer, as under mup, are known only for adamw and sgd.\n"
                "Use one of those as trainer.optimizer."
            )
        made = self._theirs(network, [value for value, _ in factors], chosen, problem)
        optimizers = list(made) if isinstance(made, list | tuple) else [made]
        if not (optimizers and all(isinstance(x, torch.optim.Optimizer) for x in optimizers)):
            raise InputError(
                f"trainer.optimizer={self.optimizer} gives a {type(made).__name__}.\n"
                "Make it a subclass of torch.optim.Optimizer, or return a list of those."
            )
        return Stepper(optimizers)

    def _ours(
        self, factors: list[tuple[Tensor, float]], chosen: dict[str, float], d: int
    ) -> "torch.optim.Optimizer":
        kind = torch.optim.SGD if self.optimizer == "sgd" else torch.optim.AdamW
        given = given_arguments(kind, self.optimizer_args, ARGS, d, {"params": None})
        keys: dict[str, Any] = DEFAULTS[self.optimizer] | chosen | given
        if any(value.is_complex() for value, _ in factors):
            keys["fused"] = False  # those kernels take only real numbers
        # torch multiplies the decay by the rate, and muP keeps their product fixed.
        keys["params"] = [
            {
                "params": [value for value, its in factors if its == factor],
                "lr": keys["lr"] * factor,
                "weight_decay": keys["weight_decay"] / factor,
            }
            for factor in dict.fromkeys(factor for _, factor in factors)
        ]
        return kind(**keys)

    def _theirs(
        self,
        network: "torch.nn.Module",
        trained: list[Tensor],
        chosen: dict[str, float],
        problem: Problem,
    ) -> Any:
        """A class gets the parameters and a function the model, unless a name says otherwise."""
        make = problem.imported(self.optimizer)
        parameters = parameters_of(make)
        first = next(iter(parameters), "model")
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for key in SHARED_KEYS:
            if key in chosen and not (key in parameters or takes_any):
                raise InputError(
                    f"trainer.{key} has no effect, as {self.optimizer} takes no {key}.\nRemove it."
                )
            if (
                key in parameters.keys() - chosen
                and parameters[key].default is inspect.Parameter.empty
            ):
                raise InputError(f"{self.optimizer} has no default {key}.\nGive trainer.{key}.")
        wants_model = first == "model" or not (inspect.isclass(make) or first.startswith("param"))
        supplied = chosen | {first: network if wants_model else trained}
        arguments = given_arguments(make, self.optimizer_args, ARGS, problem.d, supplied)
        return make(arguments.pop(first), **arguments)
