import numpy as np
import pytest
import torch
from helpers import SMALL, SMALL_GRID

from lowpet import AcquisitionModel, Projector
from lowpet.recon.em import em_update, last, osem, usable_subsets
from lowpet.runtime.device import CPU


def make_model(device, psf_mm=4.0, background=0.5):
    projector = Projector(SMALL, SMALL_GRID, circular=True, device=device)
    rng = torch.Generator().manual_seed(0)
    factors, extra = (torch.rand(projector.sinogram_shape, generator=rng).to(device.tensors) for _ in range(2))
    return AcquisitionModel(projector, factors * (factors > 0.1), background * extra, psf_mm)


def make_truth(model):
    image = torch.zeros(SMALL_GRID.shape, device=model.factors.device)
    image[4:10, 4:10, 3:12], image[6:8, 6:8, 6:9] = 4, 16
    return image


def noisy(means):
    return torch.poisson(means.cpu(), torch.Generator().manual_seed(1)).to(means.device)


def test_adjoint_sensitivity_and_fused_pass_agree_with_forward(device):
    model = make_model(device)
    x, y = make_truth(model) + 1, noisy(model.expected(make_truth(model)))
    assert float((model.forward(x) * y).sum()) == pytest.approx(float((x * model.adjoint(y)).sum()), rel=1e-5)
    torch.testing.assert_close(model.sensitivity, model.adjoint(torch.ones_like(y)))
    torch.testing.assert_close(model.adjoint_of_ratio(x, y), model.adjoint(y / model.expected(x)), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_the_fused_pass_with_counts_in_few_planes(device, share):
    model = make_model(device)
    x = make_truth(model) + 1
    y = noisy(torch.full_like(model.factors, share))
    torch.testing.assert_close(model.adjoint_of_ratio(x, y), model.adjoint(y / model.expected(x)), rtol=1e-4, atol=1e-6)


def test_subsets_partition_the_model(device):
    model = make_model(device)
    x, parts = make_truth(model), [model.subset(index, 5) for index in range(5)]
    torch.testing.assert_close(sum(part.sensitivity for part in parts), model.sensitivity, rtol=1e-5, atol=1e-4)
    torch.testing.assert_close(parts[2].expected(x), parts[2].select(model.expected(x)))


def test_mlem_raises_the_likelihood_and_conserves_counts(device):
    model = make_model(device, background=0.0)
    counts = noisy(model.expected(make_truth(model)))
    means = [model.expected(image).double() for image in osem(model, counts, 5)]
    assert all(np.diff([float((torch.xlogy(counts, mean) - mean).sum()) for mean in means]) > 0)
    assert float(means[-1].sum()) == pytest.approx(float(counts.sum()), rel=1e-4)


def test_every_device_gives_the_cpus_image(device):
    model = make_model(CPU)
    counts = noisy(model.expected(make_truth(model)))
    expected = last(osem(model, counts, 3, 4, fewest=0))
    found = last(osem(make_model(device), counts.to(device.tensors), 3, 4, fewest=0))
    assert found.device == torch.device(device.tensors)
    assert (found.cpu() - expected).abs().max() < 1e-4 * expected.max()


def test_noise_free_data_give_the_object_back():
    model = make_model(CPU, psf_mm=0.0)
    truth = make_truth(model)
    counts = model.expected(truth)
    torch.testing.assert_close(em_update(model, counts, truth), truth, rtol=1e-4, atol=1e-4)
    assert (last(osem(model, counts, 60, 6, fewest=0)) - truth).norm() < 0.02 * truth.norm()


def test_the_image_keeps_its_units_when_counts_and_model_scale_together():
    model = make_model(CPU)
    counts = model.expected(make_truth(model))
    torch.testing.assert_close(
        last(osem(model.scaled(0.01), counts / 100, 8)), last(osem(model, counts, 8)), atol=1e-3, rtol=1e-4
    )


def test_a_batch_is_its_members():
    model = make_model(CPU)
    batch = noisy(model.expected(make_truth(model)).expand(2, -1, -1, -1))
    torch.testing.assert_close(last(osem(model, batch, 2, 3, fewest=0))[1], last(osem(model, batch[1], 2, 3, fewest=0)))


@pytest.mark.parametrize("events", [0, 1, 100])
@pytest.mark.parametrize("background", [0.0, 1e-4])
def test_a_few_events_give_a_finite_image_that_explains_them(device, events, background):
    model = make_model(device, background=background)
    means = model.forward(make_truth(model)).cpu()
    drawn = np.random.default_rng(0).multinomial(events, (means.double() / means.double().sum()).ravel())
    image = last(osem(model, torch.tensor(drawn).float().reshape(means.shape).to(device.tensors), 1, 14))
    assert image.isfinite().all() and image.min() >= 0
    assert float(model.forward(image).sum()) == pytest.approx(events, rel=0.05)


def test_few_counts_take_fewer_subsets():
    assert [usable_subsets(14, counts) for counts in (3e6, 1e6, 3e5, 10)] == [14, 7, 2, 1]
