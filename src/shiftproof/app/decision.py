"""The trade between misses, false alarms and abstentions: `--cost` and `--coverage`, on sliders."""

from shiftproof.app.live import LiveJob


def state(live: LiveJob) -> dict[str, object]:
    options = live.job.inputs.options
    return {
        "costs": list(options.costs.items()),
        "coverage": options.coverage,
        "isGuaranteed": options.max_error is not None,
    }


def set_cost(live: LiveJob, name: str, cost: float) -> None:
    options = live.job.inputs.options
    costs = {each: x for each, x in (options.costs | {name: cost}).items() if x != 1}
    live.job.decide(cost=costs, recall=options.recalls, coverage=options.coverage)
    live.changed()


def set_coverage(live: LiveJob, coverage: float | None) -> None:
    options = live.job.inputs.options
    live.job.decide(cost=options.costs, recall=options.recalls, coverage=coverage)
    live.changed()
