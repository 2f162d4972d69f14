from dataclasses import replace

import torch
import toys


def epoch(examples, seed=0, number=0, size=16):
    return list(examples.batches(size, seed, number, toys.CPU))


def test_an_epoch_visits_each_example_once_in_even_batches():
    examples = toys.examples(33)
    batches = epoch(examples)
    assert [len(batch) for batch in batches] == [11, 11, 11]
    assert sorted(torch.cat([batch.indices for batch in batches]).tolist()) == list(range(33))
    for batch in batches:
        assert torch.equal(batch.inputs, examples.images[batch.indices])
        assert torch.equal(batch.targets.argmax(1), examples.labels[batch.indices])


def test_the_order_depends_on_seed_and_epoch():
    def order(seed, number):
        return epoch(toys.examples(), seed, number)[0].indices.tolist()

    assert order(0, 0) == order(0, 0)
    assert order(0, 0) not in (order(1, 0), order(0, 1))


def test_repeats_keep_their_weights():
    planned = replace(
        toys.examples(), indices=torch.tensor([5, 5, 7]), weights=torch.tensor([1.0, 2.0, 3.0])
    )
    (batch,) = epoch(planned)
    visits = sorted(zip(batch.indices.tolist(), batch.weights.tolist(), strict=True))
    assert visits == [(5, 1), (5, 2), (7, 3)]


def test_no_batch_holds_a_single_example():
    assert [len(batch) for batch in epoch(toys.examples(5), size=2)] == [3, 2]
