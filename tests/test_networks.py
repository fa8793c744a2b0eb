"""Every network's size and learning, the training loop, and inference."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import lowpet
from hypothesis import given
from hypothesis import strategies as st
from test_lecture import LECTURE
from toys import INSIDE, TEST, TRAIN, VALIDATION, error

from lowpet.image.gaussian import blur
from lowpet.io.models import read_model, write_model
from lowpet.learn.blocks import convolution, fitted
from lowpet.learn.data import Patches
from lowpet.learn.inference import as_input, predict
from lowpet.learn.muon import orthogonalised
from lowpet.learn.networks.gans import PatchDiscriminator, SliceDiscriminator
from lowpet.learn.networks.micro import VolumeDiscriminator
from lowpet.learn.parts import Adversary, Stage, adam, constant, nrmse, squared_gradient
from lowpet.learn.training import Budget, still_improving, train_network
from lowpet.methods import make_method
from lowpet.methods._denoiser import Denoiser, Inputs
from lowpet.methods._denoising import run_denoiser
from lowpet.runtime.device import CPU

PARAMETERS = {
    "micronet-preliminary": 6_670,
    "micronet-product": 146_728,
    "micronet": 43_745,
    "micronet-wide": 138_853,
    "unet-a": 2_908_173,
    "unet-b": 2_908_173,
    "nullspace": 57_121,
    "nullspace-twin": 57_121,
    "munet": 10_913,
    "munet-p": 42_211,
    "resunet-c": 487_857,
    "resunet-x": 1_948_001,
    "resugan-tv": 889_089,
    "la-ugan-ac": 58_479_364,
    "cnn-1": 51,
    "cnn-2": 1_665,
    "cnn-3": 9_889,
    "cnn-4": 37_601,
    "rescnn-5": 37_604,
    "resucnn-5": 37_636,
    "resunet-5": 37_636,
    "cnn-7": 46_675,
    "ced-7": 46_675,
    "resunet-7": 203_716,
}


def method(name, **settings):
    return make_method(Denoiser, {"method": name} | settings)


def examples(network, listed):
    count = len(network.reconstructions)
    return [
        replace(e, inputs=Inputs(e.inputs.pets[:count], None if network.mr == "unused" else e.inputs.mr))
        for e in listed
    ]


def fit(network, checkpoint=None, train=TRAIN):
    return network.fit(examples(network, train), examples(network, VALIDATION), 0, CPU, checkpoint)


def test_methods_lists_the_registry_with_the_published_sizes():
    rows = {row["name"]: row for row in json.loads(lowpet("methods", "--json"))}
    classical = dict.fromkeys(["aml", "mlem", "osem", "fbp", "gaussian", "nlm", "tv", "richardson-lucy", "histo"])
    classical |= dict.fromkeys(["mapem-quadratic", "mapem-bowsher", "kem", "osem-2d"])
    assert rows.pop("keepnet")["parameters"] < 2e6
    assert {name: row["parameters"] for name, row in rows.items()} == classical | PARAMETERS | LECTURE
    assert all(row["reference"] for row in rows.values())


def test_the_discriminators_bring_the_published_totals():
    judges = {
        "micronet": [VolumeDiscriminator()],
        "resugan-tv": [PatchDiscriminator()],
        "la-ugan-ac": [SliceDiscriminator()] * 2,
    }
    totals = [
        PARAMETERS[name] + sum(w.numel() for each in own for w in each.parameters()) for name, own in judges.items()
    ]
    assert totals == [309_410, 906_114, 64_057_862]


# Networks of sigmoids first learn a uniform image, which is worse than their input, and need longer to leave it.
BRIEF = {
    "micronet-preliminary": {"steps": 150, "batch": 1, "learning_rate": 1e-2},
    "micronet-product": {"steps": 80, "batch": 1},
    "micronet": {"steps": 120, "batch": 1, "learning_rate": 3e-3},
    "micronet-wide": {"steps": 80, "batch": 1, "learning_rate": 3e-3},
    "unet-a": {"steps": 15, "batch": 1},
    "unet-b": {"steps": 15, "batch": 1},
    "nullspace": {"iterations": 5},
    "munet": {"steps": 200},
    "munet-p": {"steps": 120},
    "resunet-c": {"steps": 150, "learning_rate": 2e-3},
    "resunet-x": {"steps": 60},
    "resugan-tv": {"steps": 60},
    "cnn-1": {"steps": 150},
    "cnn-2": {"steps": 60},
    "cnn-3": {"steps": 60},
    "cnn-4": {"steps": 90},
    "rescnn-5": {"steps": 400, "batch": 1},
    "resucnn-5": {"steps": 60},
    "resunet-5": {"steps": 60},
    "cnn-7": {"steps": 400, "learning_rate": 2e-3},
    "ced-7": {"steps": 400, "learning_rate": 3e-3},
}


@pytest.mark.parametrize("name", [name for name in PARAMETERS if name != "la-ugan-ac"])
def test_each_network_beats_its_input_and_comes_back_from_its_file(name, tmp_path):
    model = fit(network := method(name, **{"steps": 30, "patch": 16, "batch": 2} | BRIEF.get(name, {})))
    write_model(model, tmp_path / "model")
    pets = TEST.inputs.pets[: len(network.reconstructions)]
    mr = None if network.mr == "unused" else TEST.inputs.mr
    first, second = (run_denoiser(pets, mr, each, CPU).data for each in (model, read_model(tmp_path / "model")))
    assert np.array_equal(first, second) and first.min() >= 0
    assert error(first) < min(error(pet.data) for pet in pets)


def test_auto_context_trains_its_second_generator_on_the_frozen_first():
    network = method("la-ugan-ac").build()
    first, second = method("la-ugan-ac").stages()

    class OneSlice(Patches):
        def __init__(self):
            self._patch, self.changed = None, []
            self._before = [part.fusion.detach().clone() for part in (network.first, network.second)]

        def identity(self):
            return ""

        def batch(self, step):
            return torch.rand(2, 2, 20, 24), torch.rand(2, 1, 20, 24)

        def validation_loss(self, network):
            now = [part.fusion.detach().clone() for part in (network.first, network.second)]
            self.changed.append([not torch.equal(*pair) for pair in zip(now, self._before, strict=True)])
            self._before = now
            return 1.0

    train_network(network, [first, second], task := OneSlice(), Budget(2))
    assert task.changed == [[True, False], [False, False], [False, True]] and network.both


@given(shape=st.tuples(*[st.integers(1, 22)] * 3), tile=st.integers(5, 16), depth=st.integers(1, 5))
def test_tiled_inference_equals_whole_volume_inference(shape, tile, depth):
    torch.manual_seed(0)
    micronet, channels = method("micronet", depth=depth, width=4), torch.randn(4, *shape)
    network = micronet.build()
    found = predict(network, channels, replace(micronet.reach(), tile=tile))
    torch.testing.assert_close(found, network(channels[None])[0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["munet", "cnn-7", "resunet-7"])
def test_a_2d_network_takes_axial_slices_of_any_size(name):
    network, channels = method(name).build().eval(), torch.randn(2, 13, 18, 11)
    found = predict(network, channels, method(name).reach())
    torch.testing.assert_close(found[..., 9], network(channels[None, ..., 9])[0], atol=1e-5, rtol=1e-4)


def test_training_without_padding_gives_the_middle_of_the_padded_output():
    network, channels = method("micronet").build(), torch.randn(1, 4, 12, 13, 14)
    torch.testing.assert_close(
        network.train()(channels), network.eval()(channels)[..., 3:-3, 3:-3, 3:-3], atol=1e-5, rtol=1e-4
    )


@given(size=st.tuples(*[st.integers(1, 9)] * 2), more=st.tuples(*[st.integers(0, 5)] * 2))
def test_fitting_back_undoes_padding(size, more):
    maps = torch.rand(1, 1, *size)
    assert torch.equal(fitted(fitted(maps, np.add(size, more).tolist()), size), maps)


def test_the_patch_discriminator_is_the_plain_convolution():
    judge, candidate = PatchDiscriminator(), torch.randn(2, 1, 21, 26)
    torch.testing.assert_close(
        judge(candidate, candidate), judge.verdict(judge.features(candidate)).sigmoid().mean((1, 2, 3))
    )


def test_the_null_space_network_changes_the_blurred_image_far_less_than_its_core():
    torch.manual_seed(0)
    network, image = method("nullspace").build().eval(), torch.from_numpy(TEST.target / 2000)[None, None]
    network.core[-2].bias.data += 3  # so that what it proposes is positive
    with torch.no_grad():
        added, proposed = (network(image) - image).numpy(), network.core(image).numpy()

    def seen_share(change):
        return blur(change, 4.5, 2.0)[0, 0][INSIDE].std() / change[0, 0][INSIDE].std()

    assert seen_share(added) < 0.05 and seen_share(proposed) > 0.3


def test_an_ablation_zeroes_only_its_inputs():
    channels = method("micronet", without="psf+nlm").prepared(TEST.inputs, CPU)[0]
    assert [bool(channel.any()) for channel in channels] == [True, False, True, False]


def test_the_signs_of_the_gradient_and_adversarial_terms():
    ramp = torch.arange(5.0).expand(1, 1, 5, 5, 5) * 2
    assert squared_gradient(ramp).mean() == 4
    loss = method("micronet", gradient_weight=0.01).stages()[0].loss
    assert float(loss(ramp, ramp)) == pytest.approx(-0.04, abs=1e-5)  # edges are rewarded
    for minimax in (True, False):  # and so is passing as real
        cost = Adversary(PatchDiscriminator, 1.0, minimax).cost
        assert cost(torch.tensor([0.9])) < cost(torch.tensor([0.1]))


@pytest.mark.parametrize(
    ("name", "settings", "stop", "again"),
    [
        ("micronet", {}, 14, 12),
        ("unet-b", {"adversary_weight": 0.5, "bfloat16": True}, 18, 16),
        ("micronet", {"adversary_weight": 0.5}, 14, 13),
    ],
)
def test_resumed_training_ends_with_the_same_weights(name, settings, stop, again, tmp_path, monkeypatch):
    network, steps, batch = method(name, steps=20, patch=12, batch=1, **settings), [], Patches.batch
    unbroken = fit(network)

    def interrupted(self, step):
        steps.append(step)
        if len(steps) == stop:
            raise KeyboardInterrupt
        return batch(self, step)

    monkeypatch.setattr(Patches, "batch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(network, tmp_path / "checkpoint")
    resumed = fit(network, tmp_path / "checkpoint")
    assert steps == [*range(stop), *range(again, 20)]
    for key, weights in unbroken.weights.items():
        np.testing.assert_array_equal(resumed.weights[key], weights)
    steps.clear()
    with pytest.raises(KeyboardInterrupt):
        fit(network, tmp_path / "checkpoint", TRAIN[:1])
    assert steps[0] == 0  # other data: the checkpoint does not apply


class Overshoot:
    """Training pulls the one weight from 0 to 2, but validation is best at 1."""

    def __init__(self):
        self.network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(self.network.weight)

    def identity(self):
        return ""

    def batch(self, step):
        return torch.ones(1, 1), torch.tensor([[2.0]])

    def outputs(self, network, inputs, target):
        return network.weight, target

    def validation_loss(self, network):
        return 1 + abs(network.weight.item() - 1)


def test_a_stage_starts_from_the_best_weights_and_the_last_stages_best_are_kept():
    task, stages = Overshoot(), [Stage(nrmse, adam, rate, constant) for rate in (0.025, 0.01)]
    record = train_network(task.network, stages, task, Budget(100))
    assert task.network.weight.item() == pytest.approx(1.1, abs=0.01)
    assert record["best_step"] == 60 and not still_improving(record["history"], self_supervised=False)


@pytest.mark.parametrize(("floor", "self_supervised"), [(0, False), (1000, True)])
def test_a_falling_loss_is_marked_however_high_the_floor_of_a_noisy_target(floor, self_supervised):
    def marked(rate):
        rows = [{"step": step, "stage": 0, "validation": floor + 1 + rate**step} for step in range(1, 11)]
        return still_improving(rows, self_supervised)

    assert marked(0.9) and not marked(0.3)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_lone_channel_starts_a_network_in_the_quick_layout(dimensions):
    layer = convolution(dimensions, 1, 4, 3)
    assert layer(as_input(torch.ones(2, 1, *[6] * dimensions), layer)).stride(1) == 1


def test_patience_ends_training():
    task = Overshoot()
    record = train_network(task.network, [Stage(nrmse, adam, 0.01, constant)], task, Budget(10**6, patience=20))
    assert (record["best_step"], record["steps"]) == (100, 120)


def test_the_weight_penalty_holds_a_weight_back():
    task = Overshoot()
    train_network(task.network, [Stage(nrmse, adam, 0.01, constant, penalty=0.6)], task, Budget(100))
    assert abs(task.network.weight.item()) < 0.05


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.randn(16, 200, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1.5, 16)[:, None]
    assert torch.linalg.svdvals(orthogonalised(matrix)).tolist() == pytest.approx([1] * 16, abs=0.35)
