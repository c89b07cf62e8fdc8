"""Copies, entities and the folds that keep them together."""

import numpy as np
import pandas as pd
import pytest

import eprc
from eprc.datasets import BENCH_SETS, load_bench, load_case
from eprc.refine.editing import table_like
from eprc.table import Table
from eprc.table.folds import hold_out, make_folds


def noise(n_rows, seed=0, n_columns=3):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(n_rows, n_columns)).round(3)), random.permutation(
        n_rows
    ) < n_rows / 10


def customers(names="C{}".format, n=250, each=12, attributes=("age", "limit"), purity=1.0):
    random = np.random.default_rng(0)
    own = pd.DataFrame({"age": random.integers(18, 90, n), "limit": random.integers(5, 500, n) * 100})
    who = random.permutation(np.repeat(np.arange(n), each))
    X = own[list(attributes)].assign(c=list(map(names, range(n)))).iloc[who].reset_index(drop=True)
    y = (random.random(n) < 0.08)[who] & (random.random(len(who)) < purity)
    return X.assign(amount=random.lognormal(4, 1, len(who)).round(2)), y, who


def left_out(table):
    return {column.name: column.left_out for column in table.schema.columns if column.left_out}


def same_groups(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


class TestCopies:
    @pytest.mark.parametrize(("n_rows", "n_columns"), [(300, 3), (2000, 1), (30_000, 3)])
    def test_copies_are_one_unit(self, n_rows, n_columns):
        X, y = noise(n_rows, 0, n_columns)
        X[0] += np.arange(n_rows) * 1e-9
        rows = np.repeat(np.arange(n_rows), np.where(y, 9, np.random.default_rng(0).integers(1, 4, n_rows)))
        assert same_groups(Table.from_data(X.iloc[rows].assign(row=range(len(rows))), y[rows]).units, rows)

    def test_rows_that_are_equal_by_chance_are_separate_units(self):
        random = np.random.default_rng(0)
        city = random.choice(list("abcd"), 3000)
        flags = pd.DataFrame(random.random((3000, 4)) < 0.3)
        codes = pd.DataFrame(
            {"code": random.integers(0, 150, 3000).astype(str), "sex": random.random(3000) < 0.5}
        )
        for X, y in [
            (pd.DataFrame({"city": city, "country": np.char.upper(city)}), city == "a"),
            (flags, flags[0] & flags[1]),
            (codes, codes["code"].isin(["1", "2", "3"])),
        ]:
            assert Table.from_data(X, y).independent

    def test_the_counter_and_the_identifier_of_an_oversampled_table_are_left_out(self):
        X, y = noise(400)
        X = X.assign(n=range(400), ref=[f"R{n}" for n in range(400)], paid=np.arange(400) ** 2)
        rows = np.repeat(np.arange(400), np.where(y, 8, 1))
        table = Table.from_data(X.iloc[rows], y[rows])
        assert set(left_out(table)) == {"n", "ref"} and same_groups(table.units, rows)

    def test_copies_join_the_entities_that_hold_them(self):
        X, y = noise(200)
        X.iloc[199], y[199] = X.iloc[0], y[0]
        groups = np.arange(200) // 4
        assert same_groups(Table.from_data(X, y, groups=groups).units, np.where(groups == 49, 0, groups))


class TestEntities:
    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"names": int},
            {"names": lambda n: float(n + 12_000)},
            {"names": lambda n: n * 7919 % 899_981 + 10},
            {"names": lambda n: 10**18 + n},
            {"purity": 0.3},
            {"n": 1500, "each": 2},
            {"n": 60, "each": 80},
            {"n": 20_000, "each": 5, "names": int},
        ],
    )
    def test_a_column_that_fixes_others_groups_the_folds_and_stays_in_use(self, options):
        X, y, who = customers(**options)
        for rows in (np.arange(len(y)), np.argsort(who)):
            table = Table.from_data(X.iloc[rows], y[rows])
            assert not left_out(table) and "'c'" in table.notes[0]
            assert same_groups(table.groups, who[rows])

    @pytest.mark.parametrize(
        "form", [lambda times: times, lambda times: times.astype(str), lambda times: times.time]
    )
    def test_a_time_groups_the_rows_of_an_event(self, form):
        X, y, who = customers()
        X["c"] = form(pd.Timestamp("2024-01-01") + pd.to_timedelta(who * 331, "s"))
        assert same_groups(Table.from_data(X, y).groups, who)

    def test_a_town_and_what_it_fixes_group_nothing(self):
        X, y, _ = customers(n=60, each=80)
        X["latitude"] = np.sin(X["limit"] + X["age"])
        assert Table.from_data(X.rename(columns={"c": "town"}), y).groups is None

    @pytest.mark.parametrize("n_patients", [3, 18])
    def test_named_entities_may_be_few(self, n_patients):
        X, y, who = customers(n=n_patients, each=100)
        table = Table.from_data(X.rename(columns={"c": "patient_id"}), np.arange(len(y)) % 9 == 0)
        assert list(left_out(table)) == ["patient_id"] and same_groups(table.groups, who)
        assert not left_out(Table.from_data(X.assign(student=np.where(who == 1, "yes", "no")), who == 0))

    def test_a_banned_column_still_shapes_the_folds_also_in_an_edit(self):
        X, y, who = customers()
        table = Table.from_data(X, y, ban="c")
        assert left_out(table) == {"c": "banned"} and same_groups(table.groups, who)
        assert same_groups(table_like(eprc.PatternSet.from_patterns(["age > 50"], table), X, y).groups, who)

    def test_a_name_is_enough_and_a_declaration_overrules_it(self):
        X, y = noise(1000)
        X["CustomerID"] = np.arange(1000) % 100
        assert list(left_out(Table.from_data(X, y))) == ["CustomerID"]
        table = Table.from_data(X, y, kinds={"CustomerID": "category"})
        assert not left_out(table) and table.groups is None

    @pytest.mark.parametrize(
        ("n_rows", "risk", "base"), [(3000, 0.5, 0.01), (2000, 1, 0), (20_000, 0.3, 0.02)]
    )
    @pytest.mark.parametrize("names", ["D{}".format, int])
    def test_three_risky_codes_among_150_stay(self, n_rows, risk, base, names):
        random = np.random.default_rng(0)
        code = random.integers(0, 150, n_rows)
        X = pd.DataFrame(
            {"c": list(map(names, code)), "chapter": (code % 9).astype(str), "x": random.random(n_rows)}
        )
        table = Table.from_data(X, random.random(n_rows) < np.where(np.isin(code, [7, 50, 99]), risk, base))
        assert not left_out(table) and table.groups is None

    def test_related_measurements_are_no_entities(self):
        age = np.random.default_rng(0).integers(18, 90, 2000)
        X = pd.DataFrame(
            {
                "age": age,
                "born": 2020 - age,
                "band": (age // 10).astype(str),
                "months": 12 * age,
                "log": np.log(age),
                "square": (age - 50) ** 2,
            }
        )
        table = Table.from_data(X, age > 78)
        assert not left_out(table) and table.groups is None

    def test_real_tables(self, data_folder):
        for name, entity in [("retail", "CustomerID"), ("diabetes", "patient_nbr")]:
            X, y = load_case(name)
            assert same_groups(Table.from_data(X, y).groups, X[entity])
        unnamed = X.set_axis(range(X.shape[1]), axis=1)
        assert same_groups(Table.from_data(unnamed, y).groups, X["patient_nbr"])
        for name in BENCH_SETS:
            X, y = load_bench(name)
            x = X[X.select_dtypes("number").nunique().idxmax()].astype(float)
            table = Table.from_data(X.assign(log=np.log1p(x - x.min()), square=x**2), y)
            assert not table.notes and set(left_out(table).values()) <= {"constant", "empty"}
        for path in (data_folder / "keel").glob("[psv]*.dat"):  # those with many whole-number measurements
            frame = eprc.read_table(path)
            assert Table.from_data(frame.iloc[:, :-1], frame.iloc[:, -1]).notes == ()


class TestFolds:
    @pytest.mark.parametrize("seed", range(3))
    def test_folds_part_the_entities_evenly(self, seed):
        X, y, who = customers()
        folds = make_folds(Table.from_data(X, y, groups="c"), 4, seed)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
        assert all(
            len(train) + len(test) == len(y) and not {*who[train]} & {*who[test]} for train, test in folds
        )
        assert np.ptp([y[test].sum() for _, test in folds]) <= 12

    @pytest.mark.parametrize("seed", range(3))
    def test_folds_depend_neither_on_row_order_nor_on_how_repeats_are_given(self, seed):
        (X, y), random = noise(200, seed), np.random.default_rng(seed)
        weights = random.integers(1, 4, 200)
        rows = random.permutation(np.repeat(np.arange(200), weights))
        weighted = make_folds(Table.from_data(X, y, weights), 4, seed)
        repeated = make_folds(Table.from_data(X.iloc[rows], y[rows]), 4, seed)
        assert [set(test) for _, test in weighted] == [set(rows[test]) for _, test in repeated]

    @pytest.mark.parametrize("way", [None, "%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
    def test_held_out_rows_come_later_and_are_of_other_entities(self, way):
        X, y, who = customers()
        day = pd.Timestamp("2021-01-01") + pd.to_timedelta(
            np.random.default_rng(0).integers(0, 300, len(y)), "D"
        )
        table = Table.from_data(X.assign(day=day.strftime(way) if way else day), y, time="day")
        splits = [*make_folds(table, 3, 0), hold_out(table, 0.25, 0)]
        assert len(splits) == 4 and left_out(table)["day"] == "given as time"
        for train, test in splits:
            assert day[train].max() < day[test].min() and not {*who[train]} & {*who[test]}
            assert y[train].any() and y[test].any()

    def test_folds_shrink_to_the_rare_units_and_always_train_on_every_class(self):
        X, _ = noise(60)
        y = np.repeat([0, 1, 2], [57, 2, 1])
        folds = make_folds(Table.from_data(X, y, pos_label=1, strays=True), 5, 0)
        assert [np.bincount(y[train])[1:].tolist() for train, _ in folds] == [[1, 1], [1, 1]]
        alone = Table.from_data(X, y > 0, groups=np.minimum(np.arange(60), 57))
        assert make_folds(alone, 5, 0) == [] and not len(hold_out(alone, 0.5, 0)[1])

    def test_a_hold_out_takes_its_share_of_each_class(self):
        X, y = noise(400)
        train, test = hold_out(Table.from_data(X, y), 0.25, 0)
        assert np.bincount(y[test]).tolist() == [90, 10] and sorted([*train, *test]) == list(range(400))

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"groups": "amuont"}, "Did you mean 'amount'"),
            ({"groups": [1, 2]}, "one entry for each"),
            ({"time": ["03/04/2021", "05/06/2021"] * 1500}, "to_datetime"),
            ({"time": [1, None] * 1500}, "missing on 1,500"),
            ({"value": [1, -1] * 1500}, "negative"),
        ],
    )
    def test_bad_roles_are_refused(self, options, message):
        with pytest.raises(ValueError, match=message):
            Table.from_data(*customers()[:2], **options)
