"""The lecture's networks: unrolled, direct, image to image, and self-supervised."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import scanned

from lowpet import Reconstruction, denoise, reconstruct
from lowpet.image.gaussian import blur
from lowpet.io.models import read_model, write_model
from lowpet.learn.losses import multiscale_dissimilarity
from lowpet.learn.sinograms import Stack
from lowpet.learn.unrolling import UnrolledProblem
from lowpet.methods import make_method
from lowpet.methods._base import Method
from lowpet.methods.reconstruction._guided import example_problem
from lowpet.recon.em import em_update
from lowpet.runtime.device import CPU

# Those of the first two lines are published, or follow from what is.
LECTURE = {"fbsem": 77_260, "bcd-net": 42_900, "lpd": 253_220, "apetnet": 171_421, "kernel-3": 9, "kernel-5": 25}
LECTURE |= {"deeppet": 63_439_841, "dpir-net": 63_439_841, "automap": 805_339_136 + 107_265}
LECTURE |= {
    "kernel-7": 50,
    "kernel-pair": 55,
    "transem": 77_390,
    "mapem-net": 16_470_577,
    "dip": 1_460_289,
    "directpet": 44_474_528,
    "ict-net": 158_656,
    "fastpet": 18_273_925,
}

UNROLLED = {"iterations": 2, "subsets": 3, "width": 8, "patch": 16, "batch": 2}
SEQUENTIAL = {"training": "sequential", "iterations": 1, "start_iterations": 12, "steps": 90}
DIRECT = {"views": 36, "bins": 32, "pixels": 32, "field_mm": 90, "width": 0.1, "batch": 4, "learning_rate": 2e-3}
LATE = {"iterations": 1, "start_iterations": 12}
SMALL = {
    "fbsem": UNROLLED | LATE,
    "fbsem 2D": UNROLLED | LATE | {"dimensions": 2},
    "fbsem sequential": UNROLLED | SEQUENTIAL,
    "fbsem 2D sequential": UNROLLED | SEQUENTIAL | {"dimensions": 2},
    "transem": UNROLLED | LATE,
    "mapem-net": {"modules": 2, "width": 2, "patch": 16, "batch": 1, "learning_rate": 1e-2, "steps": 10},
    "bcd-net": {"modules": 2, "filters": 27, "patch": 16, "start_iterations": 12, "steps": 60},
    "lpd": {"rounds": 2, "width": 8, "batch": 1, "learning_rate": 1e-2},
    "deeppet": DIRECT | {"steps": 80, "learning_rate": 1e-2},
    "dpir-net": DIRECT | {"steps": 60, "learning_rate": 1e-2},
    "automap": DIRECT | {"pixels": 16, "steps": 150, "learning_rate": 1e-3},
    "directpet": DIRECT | {"slices": 2},
    "ict-net": DIRECT | {"learning_rate": 3e-4},
    "fastpet": {"steps": 40, "width": 2, "patch": 16, "batch": 1, "learning_rate": 1e-2},
    "apetnet": {"width": 4, "patch": 16, "batch": 1, "learning_rate": 3e-3},
    "kernel-3": {},
    "kernel-pair": {},
}


def method(label, **settings):
    return make_method(Method, {"method": label.split()[0]} | settings)


def shown(network, example, **changes):
    return replace(
        example, inputs=replace(example.inputs, mr=None if network.mr == "unused" else example.inputs.mr), **changes
    )


def fit(network, checkpoint=None, **changes):
    train, validation = ([shown(network, scanned(seed), **changes) for seed in seeds] for seeds in ((0, 1), (2,)))
    return network.fit(train, validation, 0, CPU, checkpoint)


def result(model, **options):
    test = shown(model.method, scanned(3))
    if isinstance(model.method, Reconstruction):
        return reconstruct(test.counts(), model=model, mr=test.inputs.mr, register=False, device=CPU, **options).data
    return denoise(test.inputs.pets[0], model=model, mr=test.inputs.mr, register=False, device=CPU).data


def error(image):
    test = scanned(3)
    return np.linalg.norm((image - test.target)[test.brain]) / np.linalg.norm(test.target[test.brain])


def test_other_published_sizes():
    assert method("fbsem", dimensions=2).parameter_count() == 28_900
    assert method("deeppet", width=1 / 8).parameter_count() == 995_053


@pytest.mark.parametrize("label", SMALL)
def test_each_learns_to_beat_plain_em_and_comes_back_from_its_file(label, tmp_path):
    model = fit(method(label, **{"steps": 20} | SMALL[label]))
    write_model(model, tmp_path / "model")
    image = result(model)
    if hasattr(model.method, "strength"):
        plain = result(replace(model, method=model.method.model_copy(update={"strength": 0})))
    elif getattr(model.method, "rebinned", False):
        plain = result(method("osem-2d", iterations=12, subsets=4).untrained())
    else:
        plain = scanned(3).inputs.pets[0].data
    assert error(image) < error(plain)
    np.testing.assert_array_equal(image, result(read_model(tmp_path / "model")))
    assert image.min() >= 0 and error(image) < 1
    if (count := getattr(model.method, "iteration_count", 1)) > 1:
        first, final = np.moveaxis(result(model, keep=[1, count]), -1, 0)
        assert np.array_equal(final, image) and not np.array_equal(first, image) and error(first) < 1


@pytest.mark.parametrize(
    "label", [label for label in SMALL if label.split()[0] in ("fbsem", "transem", "mapem-net", "bcd-net")]
)
def test_with_zero_strength_an_unrolled_method_is_osem(label):
    network = method(label, **SMALL[label], strength=0)
    problem, built = example_problem(network, scanned(0), CPU), network.build().eval()
    run = UnrolledProblem(problem, network.layout())
    plain = run.first
    for step in range(built.steps):
        part = problem.model.subset(step % network.subsets, network.subsets)
        plain = em_update(part, part.select(problem.counts), plain)
    with torch.no_grad():
        torch.testing.assert_close(run.through(built, run.everything), plain, rtol=1e-4, atol=1e-5)


def test_rebinned_slices_have_the_activity_and_an_untrained_ict_net_is_filtered_back_projection():
    test = scanned(3, 2e7)
    flat = reconstruct(test.counts(), "osem-2d", psf_mm=4.5, device=CPU).data
    network = method("ict-net", **DIRECT | {"views": 72})
    problem = example_problem(network, test, CPU)
    direct = problem.geometry.to_image(problem.result(Stack.of(problem, network._field()).image(network.build()))).data
    for image in (flat, direct):
        assert image.sum() == pytest.approx(test.target.sum(), rel=0.05)
        assert np.corrcoef(image[test.brain], blur(test.target, 4.5, 2.3)[test.brain])[0, 1] > 0.9


@pytest.mark.parametrize("dimensions", [2, 3])
def test_an_unrolled_network_learns_from_split_counts_alone(dimensions):
    network = method("fbsem", **UNROLLED, dimensions=dimensions, steps=40, start_iterations=15)
    model = fit(network, target=np.full_like(scanned(0).target, np.nan), self_supervised=True)
    plain = (
        result(method("osem-2d", iterations=17, subsets=3).untrained())
        if dimensions == 2
        else scanned(3).inputs.pets[0].data
    )
    assert error(result(model)) < error(plain)


def test_sequential_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    from lowpet.learn.unrolling import Sequential

    network, batch = method("fbsem", **SMALL["fbsem 2D sequential"]), Sequential.batch
    whole = fit(network)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Sequential, "batch", lambda self, step: 1 / 0 if step == 47 else batch(self, step))
        fit(network, tmp_path / "checkpoint")
    for name, weights in fit(network, tmp_path / "checkpoint").weights.items():
        np.testing.assert_allclose(weights, whole.weights[name], atol=1e-5)


def test_the_deep_image_prior_needs_no_training(caplog):
    image = result(method("dip", width=4, steps=60, psf_mm=4.5, learning_rate=1e-2).untrained())
    assert error(image) < error(scanned(3).inputs.pets[0].data)
    assert "may lack lesions" in caplog.text


def test_ms_ssim_is_zero_for_equal_images_and_grows_with_noise():
    image, noise = torch.from_numpy(scanned(0).target)[None, None], torch.randn(1, 1, 36, 36, 23)
    values = [float(multiscale_dissimilarity(image + each * noise, image)) for each in (0, 100, 1000)]
    assert values[0] == pytest.approx(0, abs=1e-5) and values[0] < values[1] < values[2] < 1
