"""Which method to use: a pure function of what each run got right. See docs/verdict.md."""

from shiftproof.study.verdict.goals import check_goal as check_goal
from shiftproof.study.verdict.inputs import Criteria as Criteria
from shiftproof.study.verdict.inputs import Outcome as Outcome
from shiftproof.study.verdict.inputs import Truth as Truth
from shiftproof.study.verdict.judgement import judge as judge
