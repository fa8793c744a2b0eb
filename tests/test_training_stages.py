"""What the training loop does with its time, with a stage that diverges, and with random numbers."""

import math
from functools import partial
from itertools import count, pairwise
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_networks import Overshoot

from lowpet import InputError
from lowpet.learn import training
from lowpet.learn.muon import Muon
from lowpet.learn.networks.unrolled import Residual, Stepwise
from lowpet.learn.parts import Stage, adam, constant, nrmse
from lowpet.learn.step import data_hash
from lowpet.learn.training import Budget, train_network


def stage(rate=0.001, **settings):
    return Stage(nrmse, adam, rate, constant, **settings)


def timed(stages, budget, checkpoint=None):
    """Each stage's number of steps, on a clock by which a step takes a second."""
    task, ticks, clock = Overshoot(), count(1), SimpleNamespace(now=0)

    def batch(step):
        clock.now = next(ticks)
        return Overshoot.batch(task, step)

    task.batch = batch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "time", SimpleNamespace(monotonic=lambda: clock.now))
        history = train_network(task.network, stages, task, budget, checkpoint)["history"]
    ends = [0, *{row["stage"]: row["step"] for row in history}.values()]
    return [stop - start for start, stop in pairwise(ends)]


@given(shares=st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_every_stage_gets_its_share_of_the_minutes(shares):
    found = timed([stage(share=share) for share in shares], Budget(10**6, minutes=0.5))
    assert found == pytest.approx([30 * share / sum(shares) for share in shares], abs=1.01)


def test_time_that_a_stage_leaves_goes_to_the_next():
    found = timed([stage(0.0), stage()], Budget(10**6, minutes=1, patience=5))
    assert found[0] == 10 and sum(found) == pytest.approx(60, abs=1)


def test_a_finished_run_is_not_trained_again_unless_it_gets_more_minutes(tmp_path):
    found = [timed([stage(), stage()], Budget(10**6, minutes), tmp_path / "saved") for minutes in (0.5, 0.5, 1)]
    assert found[0] == found[1] and sum(found[2]) == pytest.approx(60, abs=1)


@pytest.mark.parametrize("rate", [math.inf, 1e6])
@pytest.mark.parametrize("more", [0, 1])
def test_a_later_stage_that_diverges_is_undone(rate, more, caplog):
    task = Overshoot()
    stages = [stage(0.025), stage(rate), *[stage(0.0)] * more]
    record = train_network(task.network, stages, task, Budget(50 * len(stages)))
    assert task.network.weight.item() == pytest.approx(1, abs=0.13)
    assert {row["stage"] for row in record["history"]} == {0, 2 * more} and "stage 2 of training" in caplog.text


def test_divergence_at_once_is_refused_without_a_word_of_kept_weights(caplog):
    task = Overshoot()
    with pytest.raises(InputError, match="diverged at once"):
        train_network(task.network, [stage(math.inf), stage()], task, Budget(20))
    assert "kept" not in caplog.text


def test_the_steps_of_an_unrolled_network_never_use_untrained_modules():
    network, image = Stepwise(partial(Residual, 2, 2, 2, 1), 4, 1.0, learned=True).eval(), torch.rand(1, 1, 5, 5)
    for trained in (0, 2):  # as if stage 1 had been undone, and stage 3 never reached
        for weights in network.learner(trained).parameters():
            weights.data += 0.1
        found = [network.fused(step, image, network.prior_image(step, image, image, {}), image) for step in range(4)]
        assert [torch.equal(each, found[0]) for each in found] == [True, True, not trained, not trained]
        assert torch.equal(found[2], found[3])


def test_a_resumed_run_gives_each_step_the_same_seed_on_a_card(tmp_path, monkeypatch):
    seeds, seen = [], []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)

    def train(checkpoint=None, stop=None):
        def batch(step):
            if step == stop:
                raise KeyboardInterrupt
            seen.append((step, seeds[-1]))
            return Overshoot.batch(task, step)

        seen.clear()
        torch.manual_seed(5)
        (task := Overshoot()).batch = batch
        train_network(task.network, [stage()], task, Budget(10), checkpoint)
        return dict(seen)

    unbroken = train()
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "saved", stop=6)
    assert len(set(unbroken.values())) == 10 and train(tmp_path / "saved") == {n: unbroken[n] for n in range(6, 10)}


def test_muon_goes_on_from_its_stored_state():
    def trained(restart):
        torch.manual_seed(0)
        layer, image = torch.nn.Conv2d(3, 4, 3), torch.rand(1, 3, 8, 8)
        optimiser = Muon(layer.parameters())
        for step in range(4):
            if step == restart:
                state, optimiser = optimiser.state_dict(), Muon(layer.parameters())
                optimiser.load_state_dict(state)
            optimiser.zero_grad()
            layer(image).square().sum().backward()
            optimiser.step()
        return layer.state_dict()

    torch.testing.assert_close(trained(2), trained(None), rtol=0, atol=0)


def test_the_hash_of_a_data_set_follows_its_values_and_settings_but_not_its_layout():
    values = torch.rand(3, 4)
    assert data_hash(0, [values, None]) == data_hash(0, [values.T.contiguous().T, None])
    assert len({data_hash(0, [values]), data_hash(1, [values]), data_hash(0, [values + 1])}) == 3
