"""NAECF against full convolutions and a loop over the factorization machine's pairs."""

import itertools

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from ctrflow.tasks.recommendation.models.naecf.model import Naecf
from ctrflow.training.examples import Examples


@pytest.mark.parametrize("reconstruction_weight", [0, 2])
def test_loss_ratings_and_gradients_match_the_reference(reconstruction_weight):
    torch.manual_seed(0)
    word_vectors = functional.pad(torch.randn(30, 5), (0, 0, 1, 0))
    documents = torch.randint(1, 31, (7, 12), dtype=torch.int32)
    documents[2, 6:] = 0
    model = Naecf(
        word_vectors,
        user_documents=documents[:3],
        item_documents=documents[3:],
        latent_dim=4,
        filter_count=6,
        mean_rating=3.0,
        rating_span=4,
        reconstruction_weight=reconstruction_weight,
    )
    for parameter in (model.linear, model.fm):
        parameter.data.normal_(std=0.5)
    users, items = torch.tensor([0, 2, 2]), torch.tensor([3, 3, 1])
    ratings = torch.tensor([5.0, 1, 2])

    def run_autoencoder(document):
        """Return the latent vector and the reconstruction loss."""
        inputs = word_vectors[document].T[None]
        encoder_kernel = model.convolution.weight.view(6, 3, 5).mT
        feature_maps = functional.conv1d(inputs, encoder_kernel, model.convolution.bias)
        pooled, indices = functional.max_pool1d(feature_maps, 10, return_indices=True)
        latent = model.latent(pooled.relu().flatten()).relu()
        unpooled = functional.max_unpool1d(model.expand(latent).view(1, 6, 1), indices, 10).relu()
        decoded = functional.conv_transpose1d(unpooled, model.deconvolution.view(6, 3, 5).mT)
        cosine = torch.cosine_similarity(inputs.flatten(), decoded.flatten(), 0)
        return latent, ((1 - cosine) / 2) ** 2

    def predict_rating(user, item):
        z = torch.cat([run_autoencoder(documents[row])[0] for row in (user, 3 + item)])
        factors, pairs = model.fm.flatten(0, 1), itertools.combinations(range(8), 2)
        interactions = sum(factors[i] @ factors[j] * z[i] * z[j] for i, j in pairs)
        return model.offset + model.linear.flatten() @ z + interactions

    predictions = torch.stack([predict_rating(*pair) for pair in zip(users, items, strict=True)])
    reconstruction_loss = sum(run_autoencoder(documents[row])[1] for row in (0, 2, 4, 6)) / 2
    rating_loss = ((ratings - predictions) / 4).square().mean()
    expected = rating_loss + reconstruction_weight * reconstruction_loss
    actual = model(Examples((users, items), ratings))
    assert_close(actual, expected)
    assert_close(model.compute_factors().predict_ratings(users, items), predictions.detach())
    actual_gradients, expected_gradients = (
        torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        for loss in (actual, expected)
    )
    assert_close(actual_gradients, expected_gradients)
