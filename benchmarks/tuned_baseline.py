"""What an expert would write in plain PyTorch for a GPU: one table for all fields, fused dense
Adam with L2, bfloat16, `torch.compile` and a CUDA graph. Numbers are bucketed beforehand.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks import workload
from ctrflow.training.cuda_graph import capture_graph

MODELS = ("fm", "deepfm", "dcnv2")


class Baseline(nn.Module):
    def __init__(self, model: str, field_sizes: list[int]) -> None:
        super().__init__()
        shape = workload.Shape()
        self.model, input_width = model, len(field_sizes) * shape.size
        self.table = nn.Embedding(sum(field_sizes), shape.size + 1)
        nn.init.normal_(self.table.weight, std=0.01)
        self.mlp, width = nn.Sequential(), input_width
        for hidden_width in shape.hidden:
            self.mlp.extend([nn.Linear(width, hidden_width), nn.ReLU()])
            width = hidden_width
        self.mlp.append(nn.Linear(width, 1))
        self.cross_layers = nn.ModuleList(
            nn.Linear(input_width, input_width) for _ in range(shape.cross_layers)
        )
        self.cross_head = nn.Linear(input_width, 1)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        rows = self.table(ids)
        vectors, first_order = rows[..., :-1], rows[..., -1]
        inputs = crossed = vectors.flatten(1)
        if self.model == "dcnv2":
            for layer in self.cross_layers:
                crossed = inputs * layer(crossed) + crossed
            logits = self.cross_head(crossed).squeeze(1)
        else:
            pairs = vectors.sum(1).square() - vectors.square().sum(1)
            logits = first_order.sum(1) + pairs.sum(1) / 2
        if self.model != "fm":
            logits = logits + self.mlp(inputs).squeeze(1)
        return binary_cross_entropy_with_logits(logits.float(), labels)


def create_baseline_step(model: str, table_scale: int) -> Callable[[], None]:
    field_sizes, device = workload.get_field_sizes(table_scale), torch.device("cuda")
    ids, labels = workload.generate_bucketed(workload.GPU_BATCH_COUNT, "cuda", table_scale)
    ids += torch.tensor([0, *field_sizes[:-1]], device=device).cumsum(0)
    with device:
        network, indices = Baseline(model, field_sizes), torch.arange(workload.BATCH_SIZE)
    optimizer = torch.optim.Adam(
        network.parameters(), weight_decay=1e-5, fused=True, capturable=True
    )
    compute_loss = torch.compile(network, dynamic=False)

    def run_step() -> None:
        batch = indices.add_(workload.BATCH_SIZE) % len(ids)
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = compute_loss(ids[batch], labels[batch])
        loss.backward()
        optimizer.step()

    return capture_graph(run_step, device)
