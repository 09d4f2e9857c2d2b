"""The peers' models behind one interface. Every field is an id, numbers having been bucketed."""

import sys
import types
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from benchmarks.workload import LIBRARIES, Shape


class Settings(NamedTuple):
    shape: Shape
    batch: int
    l2: float = 1e-5
    """On the embeddings, as `l2 / 2` times their squares beside the mean loss."""
    learning_rate: float = 1e-3
    dropout: float = 0.0
    device: str = "cpu"


class Peer(NamedTuple):
    network: nn.Module
    optimizer: torch.optim.Optimizer
    probabilities: Callable[[Tensor], Tensor]
    penalty: Callable[[], Tensor | float] = lambda: 0.0

    def step(self, ids: Tensor, labels: Tensor) -> None:
        self.optimizer.zero_grad()
        (binary_cross_entropy(self.probabilities(ids), labels) + self.penalty()).backward()
        self.optimizer.step()


def build_deepctr(model: str, sizes: Sequence[int], settings: Settings) -> Peer:
    # The real module asks the network for the latest version.
    sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=lambda version: None)
    from deepctr_torch import models
    from deepctr_torch.inputs import SparseFeat

    shape, l2 = settings.shape, settings.l2 / 2
    fields = [SparseFeat(name, size, shape.size) for name, size in _name_fields(sizes).items()]
    cin = {"cin_layer_size": shape.cin, "cin_split_half": False, "cin_activation": "linear"}
    model_class, options = {
        "fm": (models.DeepFM, {"dnn_hidden_units": (), "l2_reg_linear": l2}),
        "dnn": (models.DeepFM, {"use_fm": False, "l2_reg_linear": l2}),
        "deepfm": (models.DeepFM, {"l2_reg_linear": l2}),
        "cin": (models.xDeepFM, cin | {"dnn_hidden_units": ()}),
        "xdeepfm": (models.xDeepFM, cin),
        "dcnv2": (
            models.DCN,
            {"cross_num": shape.cross_layers, "cross_parameterization": "matrix"}
            | {"l2_reg_linear": l2},
        ),
        "dcn-mix": (
            models.DCNMix,
            {"cross_num": shape.cross_layers, "num_experts": shape.experts}
            | {"low_rank": shape.expert_rank},
        ),
    }[model]
    common = {"dnn_hidden_units": shape.hidden, "dnn_dropout": settings.dropout}
    network = model_class(
        fields, fields, l2_reg_embedding=l2, device=settings.device, **common | options
    )
    return Peer(
        network,
        torch.optim.Adam(network.parameters(), settings.learning_rate),
        lambda ids: network(ids.float())[:, 0],
        lambda: network.get_regularization_loss()[0],
    )


def build_rechub(model: str, sizes: Sequence[int], settings: Settings) -> Peer:
    """Models that it does not ship are assembled from its layers. Its CIN has a ReLU."""
    from torch_rechub.basic import layers
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models.ranking import DCNv2, DeepFM

    shape, named = settings.shape, _name_fields(sizes)
    fields = [SparseFeature(name, size, shape.size) for name, size in named.items()]
    width, deep = (
        len(fields) * shape.size,
        {"dims": list(shape.hidden), "dropout": settings.dropout},
    )
    if model == "deepfm":
        network = DeepFM(fields, fields, deep)
    elif model in ("dcnv2", "dcn-mix"):
        mixture = (model == "dcn-mix", shape.expert_rank, shape.experts)
        network = DCNv2(fields, shape.cross_layers, deep, "parallel", *mixture)
    else:
        terms = [nn.Sequential(nn.Flatten(), layers.LR(width))]
        if model in ("fm", "xdeepfm"):
            terms.append(layers.FM())
        if model in ("dnn", "xdeepfm"):
            terms.append(nn.Sequential(nn.Flatten(), layers.MLP(width, **deep)))
        if model in ("cin", "xdeepfm"):
            terms.append(layers.CIN(len(fields), shape.cin, split_half=False))
        embedding = layers.EmbeddingLayer(fields)
        network = _Sum(embedding, terms, lambda columns: embedding(columns, fields))
    tables = set(network.to(settings.device).embedding.parameters())
    groups = [
        {"params": [p for p in network.parameters() if (p in tables) == table], "weight_decay": l2}
        for table, l2 in ((True, settings.l2), (False, 1e-5))
    ]
    return Peer(
        network,
        torch.optim.Adam(groups, settings.learning_rate),
        lambda ids: network(dict(zip(named, ids.T, strict=True))),
    )


def build_fuxictr(model: str, sizes: Sequence[int], settings: Settings) -> Peer:
    """Its package has the layers and the base model, which are wired as in its model zoo."""
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch import layers
    from fuxictr.pytorch.models import BaseModel

    shape, named = settings.shape, _name_fields(sizes)
    features = FeatureMap("benchmark", ".")
    for name, size in named.items():
        features.features[name] = {"type": "categorical", "source": "", "vocab_size": size}
    features.num_fields, width = len(named), len(named) * shape.size

    terms = []
    if model not in ("fm", "cin", "autoint"):
        deep = layers.MLP_Block(width, list(shape.hidden), "ReLU", 1, None, settings.dropout)
        terms.append(nn.Sequential(nn.Flatten(), deep))
    if model in ("fm", "deepfm"):
        terms.append(layers.InnerProductInteraction(len(named), output="product_sum"))
    elif model in ("cin", "xdeepfm"):
        terms.append(layers.CompressedInteractionNet(len(named), list(shape.cin), output_dim=1))
    elif model in ("dcnv2", "dcn-mix"):
        cross = layers.CrossNetV2(width, shape.cross_layers)
        if model == "dcn-mix":
            cross = layers.CrossNetMix(width, shape.cross_layers, shape.expert_rank, shape.experts)
        terms.append(nn.Sequential(nn.Flatten(), cross, nn.Linear(width, 1)))
    elif model.startswith("autoint"):
        inner = shape.heads * shape.head_size
        stack = [
            _Attention(layers.ScaledDotProductAttention(), before, inner, shape.heads)
            for before in [shape.size] + [inner] * (shape.attention_layers - 1)
        ]
        terms.append(nn.Sequential(*stack, nn.Flatten(), nn.Linear(len(named) * inner, 1)))

    network = BaseModel(
        features, embedding_regularizer=settings.l2, verbose=0, model_root=".", metrics=[]
    )
    embedding = layers.FeatureEmbedding(features, shape.size)
    linear = layers.LogisticRegression(features) if model.endswith(("fm", "dnn", "cin")) else None
    network.body = _Sum(embedding, terms, embedding, linear)
    network.reset_parameters()
    network.to(settings.device)
    return Peer(
        network,
        torch.optim.Adam(network.parameters(), settings.learning_rate),
        lambda ids: network.body(dict(zip(named, ids.T, strict=True))),
        network.regularization_loss,
    )


class _Sum(nn.Module):
    def __init__(
        self,
        embedding: nn.Module,
        terms: Sequence[nn.Module],
        embed: Callable[[dict[str, Tensor]], Tensor],
        linear: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.embedding, self.terms = embedding, nn.ModuleList(terms)
        self.embed, self.linear = embed, linear

    def forward(self, columns: dict[str, Tensor]) -> Tensor:
        vectors = self.embed(columns)
        first_order = self.linear(columns) if self.linear else 0
        return (first_order + sum(term(vectors) for term in self.terms))[:, 0].sigmoid()


class _Attention(nn.Module):
    """An interacting layer around FuxiCTR's attention. Equal widths need no projection."""

    def __init__(self, attention: nn.Module, before: int, after: int, heads: int) -> None:
        super().__init__()
        self.attention, self.heads = attention, heads
        self.maps = nn.ModuleList(nn.Linear(before, after, bias=False) for _ in range(3))
        self.residual = nn.Identity() if before == after else nn.Linear(before, after, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        split = [linear(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for linear in self.maps]
        mixed = self.attention(*split)[0].transpose(1, 2).flatten(2)
        return (mixed + self.residual(x)).relu()


def _name_fields(sizes: Sequence[int]) -> dict[str, int]:
    return {f"field{number}": size for number, size in enumerate(sizes)}


PEERS = dict(zip(LIBRARIES, (build_fuxictr, build_deepctr, build_rechub), strict=True))
