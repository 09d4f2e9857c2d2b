"""NAECF (Li et al., 2021). With a reconstruction weight of 0 it is DeepCoNN (Zheng et al., 2017).

    encoder   convolution of width 3 over word vectors V, ReLU, max over positions, Linear, ReLU
              (documents, words, word_dim) to (documents, latent_dim)
    decoder   Linear, max-unpooling, ReLU, transposed convolution
              (documents, latent_dim) to (documents, words, word_dim)
    rating    a factorization machine on the user's and the item's latent vectors
    loss      ((r - rating) / span)^2 + weight * ((1 - cos(V, decoded)) / 2)^2 for users and items

As in the authors' code, users and items share the encoder and the decoder. Only the three words
in each filter's maximal window receive a gradient, so neither convolution is computed in full.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, embedding, embedding_bag

from ctrflow.tasks.recommendation.models.factors import Factors, score_pairs
from ctrflow.training.examples import Examples

WINDOW_SIZE, FM_DIM = 3, 32
POSITION_BATCH_SIZE = {"cpu": 1 << 13, "cuda": 1 << 21}
DOCUMENT_BATCH_SIZE = 1 << 10
USER_SIDE, ITEM_SIDE = range(2)


class Naecf(nn.Module):
    words: Tensor
    documents: Tensor

    def __init__(
        self,
        word_vectors: Tensor,
        user_documents: Tensor,
        item_documents: Tensor,
        latent_dim: int,
        filter_count: int,
        mean_rating: float,
        rating_span: float,
        reconstruction_weight: float,
    ) -> None:
        """The documents, each (ids, words), index `word_vectors`, (vocabulary + 1, word_dim)."""
        super().__init__()
        documents = torch.cat([user_documents, item_documents])
        self.register_buffer("words", word_vectors, persistent=False)
        self.register_buffer("documents", documents, persistent=False)
        self.user_count = len(user_documents)
        self.rating_span = rating_span
        self.reconstruction_weight = reconstruction_weight
        window_dim = WINDOW_SIZE * word_vectors.shape[1]
        self.convolution = nn.Linear(window_dim, filter_count)
        self.latent = nn.Linear(filter_count, latent_dim)
        self.expand = nn.Linear(latent_dim, filter_count)
        self.deconvolution = nn.Parameter(torch.randn(filter_count, window_dim) * window_dim**-0.5)
        self.fm = nn.Parameter(0.05 * torch.randn(2, latent_dim, FM_DIM))
        self.linear = nn.Parameter(torch.zeros(2, latent_dim))
        self.offset = nn.Parameter(torch.tensor(mean_rating))

    def forward(self, examples: Examples) -> Tensor:
        """Return the loss of a batch of user indices, item indices and ratings, each (batch,)."""
        (users, user_indices), (items, item_indices) = (
            ids.unique(return_inverse=True) for ids in examples.features
        )
        documents = self.documents[torch.cat([users, items + self.user_count])]
        positions, latent = self._encode_documents(documents, self._project_words())
        user_rows = self._compute_factor_rows(latent[: len(users)], USER_SIDE)
        item_rows = self._compute_factor_rows(latent[len(users) :], ITEM_SIDE)
        ratings: Tensor = self.offset + score_pairs(
            embedding(user_indices, user_rows), embedding(item_indices, item_rows)
        )
        loss = ((examples.targets - ratings) / self.rating_span).square().mean()
        if self.reconstruction_weight:
            cosines = self._compute_reconstruction_cosines(documents, positions, latent)
            user_errors, item_errors = ((1 - cosines) / 2).square().tensor_split([len(users)])
            loss = loss + self.reconstruction_weight * (user_errors.mean() + item_errors.mean())
        return loss

    @torch.no_grad()
    def compute_factors(self) -> Factors:
        """An unknown user gets the mean row of the users, and an unknown item that of the items."""
        projected_words = self._project_words()
        batches = self.documents.split(DOCUMENT_BATCH_SIZE)
        latent = torch.cat([self._encode_documents(batch, projected_words)[1] for batch in batches])
        user_rows = self._compute_factor_rows(latent[: self.user_count], USER_SIDE)
        item_rows = self._compute_factor_rows(latent[self.user_count :], ITEM_SIDE)
        users, items = (
            torch.cat([rows, rows.mean(0, keepdim=True)]) for rows in (user_rows, item_rows)
        )
        return Factors(users, items, self.offset.clone())

    @torch.no_grad()
    def _project_words(self) -> Tensor:
        """Row `3 w + k` is the contribution of word w, at offset k of a window, to each filter."""
        kernel = self.convolution.weight.unflatten(1, (WINDOW_SIZE, -1))  # (filters, 3, word_dim)
        projected_words: Tensor = self.words @ kernel.permute(2, 1, 0).flatten(1)
        return projected_words.view(WINDOW_SIZE * len(self.words), -1)

    def _encode_documents(
        self, documents: Tensor, projected_words: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the positions of the maximal windows, (documents, filters, 3), and the latents."""
        offsets = torch.arange(WINDOW_SIZE, dtype=documents.dtype, device=documents.device)
        batch_size = max(POSITION_BATCH_SIZE[documents.device.type] // documents.shape[1], 1)
        pooled_batches = []
        for batch in documents.split(batch_size):
            # (documents, windows, 3): rows of `projected_words`.
            rows = torch.add(offsets, batch.unfold(1, WINDOW_SIZE, 1), alpha=WINDOW_SIZE)
            feature_maps = embedding_bag(rows.flatten(0, 1), projected_words, mode="sum")
            feature_maps = feature_maps.view(*rows.shape[:2], 1, -1).permute(0, 3, 1, 2)
            # Several times as fast as max(), which is not vectorized across filters.
            pooled_batches.append(adaptive_max_pool2d(feature_maps, (1, 1), return_indices=True))
        maxima, window_starts = (
            torch.cat(tensors).flatten(1) for tensors in zip(*pooled_batches, strict=True)
        )
        positions = window_starts[..., None] + offsets
        window_words = documents.gather(1, positions.flatten(1))
        pooled = _PooledConvolution.apply(self.convolution.weight, maxima, window_words, self.words)
        return positions, self.latent((pooled + self.convolution.bias).relu()).relu()

    def _compute_factor_rows(self, latent: Tensor, side: int) -> Tensor:
        """Map (ids, latent_dim) to rows of Factors, (ids, FM_DIM + 1).

        The FM's interactions within one side form its bias, and those across sides a dot product.
        """
        vectors = latent @ self.fm[side]
        interactions = vectors.square().sum(1) - latent.square() @ self.fm[side].square().sum(1)
        biases = latent @ self.linear[side] + interactions / 2
        return torch.cat([vectors, biases[:, None]], 1)

    def _compute_reconstruction_cosines(
        self, documents: Tensor, positions: Tensor, latent: Tensor
    ) -> Tensor:
        """Return cos(V, decoded) for each document.

        Only positions within some filter's maximal window are decoded; the others are zero.
        """
        document_count, word_count = documents.shape
        document_starts = word_count * torch.arange(document_count, device=documents.device)
        # Kernel row `3 f + k` is the output of filter f at offset k of its window.
        positions, kernel_rows = positions.flatten(1).sort(stable=True)
        covered_positions, overlap_counts = (
            positions + document_starts[:, None]
        ).unique_consecutive(return_counts=True)
        activations = self.expand(latent).relu().repeat_interleave(WINDOW_SIZE, 1)
        decoded = embedding_bag(
            kernel_rows.flatten(),
            self.deconvolution.view(kernel_rows.shape[1], -1),
            overlap_counts.cumsum(0) - overlap_counts,
            mode="sum",
            per_sample_weights=activations.gather(1, kernel_rows).flatten(),
        )
        original = embedding(documents.flatten()[covered_positions], self.words)
        position_products = torch.stack(
            [torch.linalg.vecdot(decoded, original), torch.linalg.vecdot(decoded, decoded)], 1
        )
        dot_products, decoded_squares = embedding_bag(  # Sums the positions of each document.
            torch.arange(len(covered_positions), device=documents.device),
            position_products,
            torch.searchsorted(covered_positions, document_starts),
            mode="sum",
        ).T
        original_squares = self.words.square().sum(1)[documents].sum(1)
        cosines: Tensor = (
            dot_products / (decoded_squares * original_squares).clamp(min=1e-12).sqrt()
        )
        return cosines


class _PooledConvolution(torch.autograd.Function):
    """Returns the precomputed `maxima`, (documents, filters), with a gradient for `weight`.

    The gradient of a filter's maximum is the word vectors of its maximal window.
    """

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, maxima: Tensor, window_words: Tensor, word_vectors: Tensor
    ) -> Tensor:
        ctx.save_for_backward(window_words, word_vectors)
        return maxima.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        window_words, word_vectors = ctx.saved_tensors
        word_weights = gradient.T.repeat_interleave(WINDOW_SIZE, 0)
        weight_gradient = embedding_bag(
            window_words.T, word_vectors, mode="sum", per_sample_weights=word_weights
        )
        return weight_gradient.view(gradient.shape[1], -1), None, None, None
