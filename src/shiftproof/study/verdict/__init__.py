"""Which method to use: a pure function of what each run got right. See docs/verdict.md."""

from shiftproof.study.verdict.goals import check_goal
from shiftproof.study.verdict.inputs import Criteria, Outcome, Truth
from shiftproof.study.verdict.judgement import judge

__all__ = ["Criteria", "Outcome", "Truth", "check_goal", "judge"]
