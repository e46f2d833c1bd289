"""Functions whose IDs in an earlier release are known. Those hash this file, so never edit it."""

import functools
import random


def plain(d, n, seed, centre=True, clip=None, shape=(1, 2), norm="none"):
    return d / n


def unseeded(d, n):
    return random.random()


def names_all(d, n, seed, **settings):
    return settings.get("scale", 1) * d / n


def ignores_the_rest(d, n, **rest):
    return d / n


def by_keywords(**settings):
    return settings.get("d", 1) ** 2 / settings.get("n", 1)


def seed_by_keyword(d, n, **settings):
    return (lambda: settings.get("seed", 0))()


def _takes_the_seed(function):
    @functools.wraps(function)
    def wrapper(*, seed=0, **settings):
        return function(**settings) + seed

    return wrapper


@_takes_the_seed
def decorated(d, n):
    return 0


@functools.cache
def cached(d, n):
    return d / n


bound = functools.partial(plain, clip=2.0)
