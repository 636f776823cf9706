"""Which commits are chosen, and what follows what."""

import pytest

from stepwatch.model.records import Revision
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import Selection, select_commits
from stepwatch.sources.lineage import Lineage


@pytest.mark.parametrize(
    ("selection", "measured", "expected"),
    [
        (Selection(), [], [8]),
        (Selection(("v1", "main~1", "v1")), [], [2, 7]),
        (Selection(("v1^!",)), [], [2]),
        (Selection(("v1..main~3",)), [], [3, 4, 5]),
        (Selection(("main~2..",)), [], [7, 8]),
        (Selection(last=2), [], [7, 8]),
        (Selection(("v1",), last=2), [], [1, 2]),
        (Selection(steps=3), [], [0, 4, 8]),
        (Selection(("v1..main",), steps=2), [], [3, 8]),
        (Selection(("v1..main",), steps=1), [], [8]),
        (Selection(("main~2..main",), steps=5), [], [7, 8]),
        (Selection(new=True), [], [8]),
        (Selection(new=True), [1, 6], [7, 8]),
        (Selection(new=True), [8], []),
        (Selection(("main",), new=True), [], [8]),
        (Selection(("v1..main",), new=True), [], [3, 4, 5, 6, 7, 8]),
    ],
)
def test_selection(toy, selection, measured, expected):
    commits = [toy.commit() for _ in range(9)]
    toy.git("tag", "-a", "-m", "first", "v1", commits[2])
    chosen = select_commits(
        Repository(toy.repo), ["main"], selection, {commits[i] for i in measured}
    )
    assert [commits.index(each.id) for each in chosen] == expected
    assert [each.label for each in chosen if each.tags] == ["v1"] * (2 in expected)


def test_a_range_follows_first_parents_and_a_tag_on_a_side_branch_still_has_a_neighbour(toy):
    fork = toy.commit()
    toy.git("checkout", "-q", "-b", "side")
    side = toy.commit(files={"side.txt": ""})
    toy.git("checkout", "-q", "main")
    toy.commit()
    later = toy.commit()
    toy.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    repository = Repository(toy.repo)
    chosen = select_commits(repository, [], Selection((f"{fork}..main",)), ())
    assert len(chosen) == 3
    assert side not in [each.id for each in chosen]

    def lines(*commits):
        return Lineage(repository.describe(commits), repository).lines()

    assert lines(later, side) == [[side, later]]
    assert sorted(lines(later, side, fork)) == sorted([[fork, side], [fork, later]])


def test_ancestry_outranks_dates(toy):
    commits = [toy.commit() for _ in range(3)]
    backdated = [Revision(commit, date=-i) for i, commit in enumerate(commits)]
    assert Lineage(backdated, Repository(toy.repo)).lines() == [commits]
    assert Lineage(backdated, None).lines() == [commits[::-1]]
