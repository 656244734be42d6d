# SPDX-License-Identifier: MIT
"""Small models that give their loss, batches for them, and a loop that trains them."""

import torch
from torch import nn


class Loss(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, labels):
        return self.model(x, labels=labels).loss


def bert():
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    config = transformers.BertConfig(
        vocab_size=200,
        num_hidden_layers=2,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
        **sizes,
    )
    return Loss(transformers.BertForMaskedLM(config))


def bert_batch(size):
    ids = torch.randint(1, 20, (size, 16))
    return ids, ids.roll(1, 1)


def resnet():
    import transformers

    sizes = {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [2, 1]}
    config = transformers.ResNetConfig(num_labels=4, **sizes)
    return Loss(transformers.ResNetForImageClassification(config))


def resnet_batch(size):
    labels = torch.randint(4, (size,))
    return torch.randn(size, 3, 32, 32) + labels.view(-1, 1, 1, 1) / 4, labels


class Dlrm(nn.Module):
    """Dense features and bags of sparse ones, and the dot product of each pair."""

    def __init__(self):
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(13, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU())
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(rows, 16, mode=mode) for rows, mode in ((1000, "sum"), (50, "mean"))
        )
        self.top = nn.Sequential(nn.Linear(16 + 3, 32), nn.ReLU(), nn.Linear(32, 1))
        self.register_buffer("pairs", torch.tril_indices(3, 3, -1))

    def forward(self, dense, bags, labels):
        x = self.bottom(dense)
        features = torch.stack([x, *(table(bags) for table in self.tables)], 1)
        dots = (features @ features.mT)[:, self.pairs[0], self.pairs[1]]
        logits = self.top(torch.cat([x, dots], 1)).squeeze(1)
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


def dlrm_batch(size):
    dense = torch.randn(size, 13)
    return dense, torch.randint(50, (size, 3)), (dense[:, 0] > 0).float()


MODELS = {"bert": (bert, bert_batch), "resnet": (resnet, resnet_batch), "dlrm": (Dlrm, dlrm_batch)}


def start(name, steps, size=8):
    """The same model and batches each time."""
    torch.manual_seed(0)
    model, batch = MODELS[name]
    return model(), [batch(size) for _ in range(steps)]


def train(model, optimizer, batches):
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
