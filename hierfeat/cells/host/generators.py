"""The global random generators of Python, numpy and torch. It imports none of them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

# No cell's usual seed: a teacher that is drawn at import must not equal seed 0's first sample.
IMPORT_SEED = 2**32 - 1


class Generator(NamedTuple):
    """How to use one library's generator. Each function takes the library's module."""

    seed: Callable[[Any, int], Any]
    get: Callable[[Any], Any]
    put: Callable[[Any, Any], Any]
    comparable: Callable[[Any], Any]  # of what `get` gives


def _torch_states(torch: Any) -> list[Any]:
    """The CPU's, then each GPU's. Asking for those would start CUDA, so it must be running."""
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_gpus]


def _set_torch_states(torch: Any, states: list[Any]) -> None:
    torch.set_rng_state(states[0])
    if on_gpus := states[1:]:
        torch.cuda.set_rng_state_all(on_gpus)
    elif torch.backends.cuda.is_built():  # CUDA would have started from the caller's last seed
        torch.cuda.manual_seed_all(torch.initial_seed())


GENERATORS = {
    "random": Generator(
        lambda m, seed: m.seed(seed), lambda m: m.getstate(), lambda m, x: m.setstate(x), tuple
    ),
    "numpy.random": Generator(
        lambda m, seed: m.seed(seed),
        lambda m: m.get_state(),
        lambda m, x: m.set_state(x),
        lambda state: [x.tobytes() if hasattr(x, "tobytes") else x for x in state],
    ),
    "torch": Generator(
        lambda m, seed: m.manual_seed(seed),
        _torch_states,
        _set_torch_states,
        lambda states: [state.numpy().tobytes() for state in states],
    ),
}


def _imported() -> dict[str, tuple[Generator, Any]]:
    return {name: (x, sys.modules[name]) for name, x in GENERATORS.items() if sys.modules.get(name)}


def seed_generators(seed: int) -> None:
    """Seed the generator of each library that has been imported."""
    for generator, module in _imported().values():
        generator.seed(module, seed)


def generator_state(name: str) -> Any:
    """A value that differs after any draw."""
    generator = GENERATORS[name]
    try:
        return generator.comparable(generator.get(sys.modules[name]))
    except Exception:  # torch can't give it inside torch.func.grad, or while it compiles
        return None


def generator_states() -> dict[str, Any]:
    return {name: generator_state(name) for name in _imported()}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators within the block, and restore their states afterwards."""
    before = [(x, module, x.get(module)) for x, module in _imported().values()]
    seed_generators(seed)
    try:
        yield
    finally:
        for generator, module, state in before:
            generator.put(module, state)
