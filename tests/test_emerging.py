from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from oracles import labelled, matches, random_table

from eprc import EmergingMiner, Pattern, SearchLimitError, Table
from eprc.mine.items import find_items


def brute_force(X, y, weights, items, miner):
    baskets, found = matches(items, X), set()
    for label in np.unique(y):
        emerging = []
        for length in range(1, miner.max_length + 1):
            for chosen in combinations(range(len(items)), length):
                cover = baskets[:, chosen].all(axis=1)
                own, rest = (
                    Fraction(int(weights @ (cover & side)), int(weights @ side))
                    for side in (y == label, y != label)
                )
                if miner.min_growth is None:
                    contrasts = rest <= Fraction(str(miner.max_background))
                else:
                    contrasts = own >= Fraction(str(miner.min_growth)) * rest
                if own > 0 and own >= Fraction(str(miner.min_support)) and contrasts:
                    emerging.append(set(chosen))
        kept = [
            chosen for chosen in emerging if not (miner.minimal and any(other < chosen for other in emerging))
        ]
        found |= {(Pattern(part for item in chosen for part in items[item]), label) for chosen in kept}
    return found


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "miner",
    [
        EmergingMiner(0, 0, max_length=5),
        EmergingMiner(0.1, 0.1, max_length=4),
        EmergingMiner(0.1, 0.3, max_length=1),
        EmergingMiner(0.05, min_growth=3, max_length=4),
        EmergingMiner(0.1, min_growth=2, max_length=3, minimal=False),
    ],
    ids=["jumping", "constrained", "single", "growth", "not minimal"],
)
def test_the_miner_equals_brute_force(miner, seed):
    X, y = random_table(seed, 90, n_classes=2 + seed % 2)
    weights = np.random.default_rng(seed).integers(1, 4 if seed > 3 else 2, len(y))
    table = Table.from_data(X, y, weights)
    patterns, expected = miner(table), brute_force(X, y, weights, find_items(table), miner)
    assert expected and labelled(patterns) == expected and len(patterns) == len(expected)
    covered = [(weights * (y == label)) @ matches(patterns, X) for label in table.classes]
    assert np.array_equal(patterns.counts.T, covered)


@pytest.fixture(scope="module")
def flags():
    random = np.random.default_rng(0)
    return Table.from_data(pd.DataFrame(random.random((60, 22)) < 0.5), np.arange(60) < 20)


def test_a_search_that_outgrows_its_first_buffers_is_still_complete_and_minimal(flags):
    everything = EmergingMiner(0.05, 0, max_length=4, minimal=False)(flags)
    jumping = {(frozenset(pattern), label) for pattern, label in labelled(everything)}
    expected = {
        (parts, label)
        for parts, label in jumping
        if not any((parts - {part}, label) in jumping for part in parts)
    }
    found = labelled(EmergingMiner(0.05, 0, max_length=4)(flags))
    assert len(expected) > 10_000 and {(frozenset(pattern), label) for pattern, label in found} == expected


@pytest.mark.parametrize("limit", ["max_patterns", "max_candidates"])
def test_a_search_past_its_limit_is_refused_with_the_setting_to_change(flags, limit):
    with pytest.raises(SearchLimitError, match=f"{limit}.*max_length"):
        EmergingMiner(**{limit: 100})(flags)


def test_the_limit_on_patterns_is_exact(flags):
    most = np.bincount(EmergingMiner()(flags).labels).max()
    assert np.bincount(EmergingMiner(max_patterns=most)(flags).labels).max() == most
    with pytest.raises(SearchLimitError):
        EmergingMiner(max_patterns=most - 1)(flags)
