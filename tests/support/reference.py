"""Reference implementations of the click models: their equations as loops over one example."""

import itertools
import math

import numpy as np
import torch

from ctrflow.modules.cin import NormalizedCIN


def compute_fm(layer, embeddings):
    return sum(first @ second for first, second in itertools.combinations(embeddings, 2))


def compute_layer_norm(norm, values):
    centered = values - values.mean()
    return centered / (centered.square().mean() + 1e-5).sqrt() * norm.weight + norm.bias


def compute_dnn(layer, embeddings):
    return layer.read_out.weight[0] @ compute_hidden_layers(
        layer.blocks, torch.cat(list(embeddings))
    )


def compute_hidden_layers(blocks, values):
    linears = [block for block in blocks if isinstance(block, torch.nn.Linear)]
    norms = [block for block in blocks if isinstance(block, torch.nn.LayerNorm)]
    for linear, norm in itertools.zip_longest(linears, norms):
        values = torch.stack([row @ values for row in linear.weight]) + linear.bias
        values = (compute_layer_norm(norm, values) if norm else values).clamp(min=0)
    return values


def compute_cin(layer, embeddings):
    maps, output = embeddings, 0
    for index, (weight, read_out) in enumerate(zip(layer.weights, layer.read_outs, strict=True)):
        pairs = list(itertools.product(range(len(maps)), range(len(embeddings))))
        maps = torch.stack(
            [sum(w[i, j] * maps[i] * embeddings[j] for i, j in pairs) for w in weight]
        )
        if isinstance(layer, NormalizedCIN):
            maps = compute_layer_norm(layer.norms[index], maps + layer.biases[index]).clamp(min=0)
        output = output + sum(w * values.sum() for w, values in zip(read_out, maps, strict=True))
    return output


def compute_experts(experts, x, gate):
    expert_count, rank = experts.within.shape[:2]
    gates = [1] * expert_count
    if gate != "constant":
        scores = [(row @ x).exp() for row in experts.gate.weight]
        gates = [score / (sum(scores) if gate == "softmax" else 1 + score) for score in scores]
    total = 0
    for index, (g, c) in enumerate(zip(gates, experts.within, strict=True)):
        expert_slice = slice(index * rank, (index + 1) * rank)
        v, u = experts.down.weight[expert_slice], experts.up.weight[:, expert_slice]
        total = total + g * (u @ (c @ (v @ x).tanh()).tanh() + experts.up.bias)
    return total


def compute_cross_network(layer, embeddings, network, is_mixture=False):
    fields = zip(embeddings, layer.field_sizes, strict=True)
    x0 = x = torch.cat([embedding[:size] for embedding, size in fields])
    assert len(layer.layers) == network.cross_layers
    for cross_layer in layer.layers:
        if is_mixture:
            projected = compute_experts(cross_layer, x, network.gate)
        elif network.cross_rank == "full":
            projected = cross_layer.weight @ x + cross_layer.bias
        else:
            projected = (cross_layer[1].weight @ cross_layer[0].weight) @ x + cross_layer[1].bias
        x = x0 * projected + x
    if network.cross_structure == "stacked":
        return compute_dnn(layer.read_out, [x])
    dnn_logit = compute_dnn(layer.beside, [x0]) if network.cross_structure == "parallel" else 0
    return layer.read_out.weight[0] @ x + dnn_logit


def compute_attention_head(head, embeddings, network):
    """Return the attention weights and the output, each with a row per field."""
    is_code_form = network.attention_form == "code"

    def apply_projection(projection, embedding):
        if is_code_form:
            return (projection[0].weight @ embedding + projection[0].bias).clamp(min=0)
        return projection.weight @ embedding

    keys = [apply_projection(head.key, embedding) for embedding in embeddings]
    values = [apply_projection(head.value, embedding) for embedding in embeddings]
    weights, outputs = [], []
    for embedding in embeddings:
        scores = torch.stack([apply_projection(head.query, embedding) @ key for key in keys])
        scores = scores / (math.sqrt(network.attention_size) if is_code_form else 1)
        exponentials = (scores - scores.max()).exp()
        weights.append(exponentials / exponentials.sum())
        output = sum(weight * value for weight, value in zip(weights[-1], values, strict=True))
        if network.attention_residual:
            output = output + apply_projection(head.residual, embedding)
        outputs.append(output)
    return torch.stack(weights), torch.stack(outputs)


def compute_autoint(layer, embeddings, network):
    assert len(layer.layers) == network.attention_layers
    x = network.attention_gain * embeddings
    for interacting_layer in layer.layers:
        heads = interacting_layer.heads
        assert len(heads) == network.attention_heads
        x = torch.cat([compute_attention_head(head, x, network)[1] for head in heads], 1).relu()
        if network.attention_form == "code":
            x = torch.stack([compute_layer_norm(interacting_layer.norm, row) for row in x])
    return layer.read_out.weight[0] @ x.flatten()


def compute_finalmlp(layer, embeddings):
    x, outputs = torch.cat(list(embeddings)), []
    for gate, stream in zip(layer.gates, layer.streams, strict=True):
        hidden = (gate.hidden.weight @ gate.context[0] + gate.hidden.bias).clamp(min=0)
        gate_values = 2 / (1 + (-gate.output.weight @ hidden - gate.output.bias).exp())
        outputs.append(compute_hidden_layers(stream, gate_values * x))
    heads = zip(*(output.chunk(len(layer.fusion)) for output in outputs), layer.fusion, strict=True)
    bilinear = sum(first @ weight @ second for first, second, weight in heads)
    return layer.read_out.weight[0] @ torch.cat(outputs) + bilinear


def compute_fcn_branches(layer, embeddings):
    half_size = math.ceil(len(embeddings[0]) / 2)
    x0 = torch.cat([*(e[:half_size] for e in embeddings), *(e[half_size:] for e in embeddings)])

    def apply_layer(cross, anchor, x):
        c = torch.stack([row @ x for row in cross.projection.weight])
        return anchor * (torch.cat([c, cross.gamma * c + cross.beta])[: len(x)] + cross.bias) + x

    exponential = linear = x0
    for cross in layer.exponential_layers:
        exponential = apply_layer(cross, exponential, exponential)
    for cross in layer.linear_layers:
        linear = apply_layer(cross, x0, linear)
    return [
        layer.exponential_read_out.weight[0] @ exponential,
        layer.linear_read_out.weight[0] @ linear,
    ]


def compute_din(layer, fields, vectors_by_field, network):
    inputs, gain = [vectors.mean(0) for vectors in vectors_by_field], network.attention_gain
    for field, attention in zip(fields.sequences, layer.attentions, strict=True):
        (query,) = gain * vectors_by_field[fields.names.index(field.source)]
        keys, scores = vectors_by_field[fields.names.index(field.name)], []
        for index, key in enumerate(keys):
            hidden = attention.query.weight @ query + attention.key.weight @ (gain * key)
            hidden = hidden + attention.product.weight @ (query * gain * key)
            hidden = hidden + attention.recency[min(len(keys) - 1 - index, 31)]
            scores.append((attention.read_out.weight[0] @ hidden.clamp(min=0)).clamp(-30, 30).exp())
        attended = sum(score / sum(scores) * key for score, key in zip(scores, keys, strict=True))
        inputs += [attended, query * attended, query * keys.mean(0)]
    return compute_dnn(layer.dnn, inputs)


def compute_mmoe(layer, embeddings, network):
    x, logits = torch.cat(list(embeddings)), []
    experts = compute_hidden_layers(layer.experts, x).chunk(network.experts)
    gates = (layer.gates.weight @ x + layer.gates.bias).exp().split(network.experts)
    for gate, tower in zip(gates, layer.towers, strict=True):
        mixture = sum(g / gate.sum() * expert for g, expert in zip(gate, experts, strict=True))
        logits.append(compute_dnn(tower, [mixture]))
    return logits


def merge_rare_code(field, code):
    return int(code) if code < 2 + field.kept_values else 1


def look_up_crosses(crosses, codes):
    """Return the click rate and the count of each cross."""
    values = []
    for key, fields in enumerate(crosses.fields.tolist()):
        for field in fields:
            key = (key * 0x9E3779B97F4A7C15 + int(codes[field])) % 2**64
        keys = crosses.keys.tolist()
        values += crosses.values[keys.index(key) if key in keys else -1].tolist()
    return values


def look_up_categories(table, offset, fields, codes, bags):
    """Return the rows of each non-numeric field's values. The first field starts at `offset`."""
    rows, offsets = [], {}
    codes_by_field = [*codes[:, None], *bags]
    for field, field_codes in zip(fields.categorical_and_multi_valued, codes_by_field, strict=True):
        start = offsets.setdefault(field.source or field.name, offset)
        value_rows = [
            table[start + merge_rare_code(field, code)] for code in field_codes if code >= 0
        ]
        rows.append(torch.stack(value_rows))
        offset += 0 if field.source else 2 + field.kept_values
    assert offset == len(table)
    return rows


def look_up_fields(table, fields, numeric_mode, numbers, codes, *bags):
    """Return the rows of each field's values: an embedding, then a first-order weight."""
    rows, offset = [], 0
    max_knot_count = max(len(field.knots) for field in fields.numeric)
    for field, value in zip(fields.numeric, numbers.tolist(), strict=True):
        field_rows = table[offset : offset + 1 + len(field.knots)]
        offset += 2 if numeric_mode == "linear" else 1 + max_knot_count
        if math.isnan(value):
            rows.append(field_rows[0])
        elif numeric_mode == "linear":
            rows.append(value * field_rows[1])
        else:
            interpolated = [np.interp(value, field.knots, column) for column in field_rows[1:].T]
            rows.append(torch.tensor(interpolated).float())
    return [row[None] for row in rows] + look_up_categories(table, offset, fields, codes, bags)


def compute_boosted_trees(model, fields, numbers, codes, *bags):
    """Traverse each tree. Its node k separates its leaves k and k + 1."""
    category_fields = fields.categorical_and_multi_valued
    offset = len(model.rates) - sum(2 + field.kept_values for field in category_fields)
    rates = [
        rate.mean().item() for rate in look_up_categories(model.rates, offset, fields, codes, bags)
    ]
    values = [
        *numbers.tolist(),
        *map(merge_rare_code, fields.categorical, codes, strict=True),
        *rates,
    ]
    values += look_up_crosses(model.crosses, codes) if model.crosses else []
    total = model.bias[0].item()
    for tree_index, leaves in enumerate(model.leaves):
        nodes = (model.trees == tree_index).nonzero()[:, 0].tolist()
        first, last = 0, len(nodes)  # The range of reachable leaves.
        while first < last:
            root = max(k for k in range(first, last) if model.left_leaves[nodes[k]] >> first & 1)
            node = nodes[root]
            value, threshold = values[model.features[node]], model.thresholds[node].item()
            goes_left = model.missing_left[node] if math.isnan(value) else value <= threshold
            first, last = (first, root) if goes_left else (root + 1, last)
        total += leaves[first].item()
    return torch.tensor(total)


EXPECTED_TERMS = {
    "fm": "linear fm",
    "dnn": "linear dnn",
    "deepfm": "linear fm dnn",
    "cin": "linear cin",
    "xfm": "linear fm cin",
    "xdnn": "linear dnn cin",
    "xdeepfm": "linear fm dnn cin",
    "dcnv2": "cross",
    "dcn-mix": "experts",
    "autoint": "attention",
    "autoint-plus": "attention dnn",
    "finalmlp": "finalmlp",
    "fcn": "fcn",
    "lr": "linear",
    "din": "linear din",
    "mmoe": "mmoe",
    "esmm": "linear dnn",
}


def compute_logits(model, variant, fields, *features):
    """Return the logit of each label."""
    if variant.model == "gbdt":
        return compute_boosted_trees(model, fields, *features)[None]
    network = variant.network
    value_rows = look_up_fields(model.table.weight, fields, network.numeric, *features)
    rows = torch.stack([values.mean(0) for values in value_rows])
    weighted_count = len(rows) - len(fields.sequences)
    embeddings, terms = rows[:, :-1], model.terms
    equations = {
        "linear": lambda: network.first_order_scale * rows[:weighted_count, -1].sum(),
        "din": lambda: compute_din(terms["din"], fields, [x[:, :-1] for x in value_rows], network),
        "mmoe": lambda: compute_mmoe(terms["mmoe"], embeddings, network)[0],
        "fm": lambda: compute_fm(None, embeddings),
        "dnn": lambda: compute_dnn(terms["dnn"], embeddings),
        "cin": lambda: compute_cin(terms["cin"], embeddings),
        "cross": lambda: compute_cross_network(terms["cross"], embeddings, network),
        "experts": lambda: compute_cross_network(
            terms["experts"], embeddings, network, is_mixture=True
        ),
        "finalmlp": lambda: compute_finalmlp(terms["finalmlp"], embeddings),
        "fcn": lambda: sum(compute_fcn_branches(terms["fcn"], embeddings)) / 2,
        "attention": lambda: compute_autoint(terms["attention"], embeddings, network),
    }
    logit = model.bias[0] + sum(equations[term]() for term in EXPECTED_TERMS[variant.model].split())
    logits = [logit]
    for index in range(len(fields.auxiliary_labels)):
        if variant.model == "mmoe":
            output = compute_mmoe(terms["mmoe"], embeddings, network)[1 + index]
        else:
            output = compute_dnn(model.towers[index], embeddings)
        output = model.auxiliary_bias[index] + output
        if variant.model == "esmm":
            output = (logit.double().sigmoid() * output.double().sigmoid()).logit().float()
        logits.append(output)
    return torch.stack(logits)
