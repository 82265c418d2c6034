from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from skinedge_export.data.dataset import Findings, Sample
from skinedge_export.data.split import folds, split


def samples_of(pairs):
    return [Sample(str(i), Path(), label, {}, "", group=str(group)) for i, (label, group) in enumerate(pairs)]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, max_size=80),
    st.integers(0, 9),
)
def test_a_split_loses_nothing_parts_no_group_and_trains_every_class(pairs, seed):
    samples = samples_of(pairs)
    parts = split(samples, None, seed, Findings())
    assert sorted(int(sample.id) for part in parts.values() for sample in part) == list(range(len(samples)))
    assert sum(len({sample.group for sample in part}) for part in parts.values()) == len(
        {g for _, g in pairs}
    )
    assert {sample.label for sample in parts["train"]} == {label for label, _ in pairs}
    assert parts == split(samples, None, seed, Findings())


def test_a_split_is_stratified_and_names_a_class_that_is_too_small():
    samples, findings = samples_of(zip("a" * 200 + "b" * 20 + "c", range(221), strict=True)), Findings()
    parts = split(samples, None, 0, findings)
    for part in ("validation", "test"):
        assert Counter(sample.label for sample in parts[part]) == {"a": 20, "b": 2}
    assert list(findings.lines()) == ["Classes too small to split, trained but not validated (1): c"]
    assert parts != split(samples, None, 1, Findings())


@given(st.integers(2, 5), st.integers(0, 9))
def test_folds_test_every_lesion_once_and_leave_a_given_test_alone(count, seed):
    samples = samples_of((label, f"{label}{n // 2}") for label in "ab" for n in range(30))
    samples[0].fields["split"] = "test"
    tested = []
    for which in range(count):
        parts = split(samples, None, seed, Findings(), (which, count))
        groups = [{sample.group for sample in part} for part in parts.values()]
        assert sum(map(len, groups)) == len(set.union(*groups)) == 29 and all(groups)
        tested += [int(sample.id) for sample in parts["test"]]
    assert sorted(tested) == list(range(2, 60))


def test_folds_keep_groups_whole_and_classes_even():
    samples = samples_of((label, f"{label}{n // 2}") for label in "ab" for n in range(12))
    numbers = folds(samples, 3, 0)
    assert numbers[::2] == numbers[1::2]
    assert set(Counter(zip(numbers, (sample.label for sample in samples), strict=True)).values()) == {4}
