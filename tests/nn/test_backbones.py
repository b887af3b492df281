import pytest
import torch

from mudabench import Context
from mudabench.methods.dan import DDC
from mudabench.nn.batch_norm import reestimate_batch_norm
from mudabench.nn.blueprint import Blueprint
from mudabench.nn.pretrained import untrained
from mudabench.nn.stand_in import SharedProduct, sharing_products


@pytest.mark.parametrize(
    ("name", "width", "feature_map"),
    [("resnet18", 512, (512, 7, 7)), ("alexnet", 4096, (256, 6, 6)), ("test_vit", 64, (64, 1, 1))],
)
def test_a_backbone_gives_the_shapes_that_it_declares(name, width, feature_map):
    backbone = untrained(Blueprint(name=name)).eval()
    with torch.no_grad():
        features = backbone(torch.zeros(2, 3, backbone.side, backbone.side))
    assert features.pooled.shape == (2, width) == (2, backbone.width)
    assert features.map.shape[1:] == feature_map
    assert (backbone.channels, backbone.spatial) == (feature_map[0], feature_map[1] > 1)


@pytest.mark.parametrize(
    ("edit", "products"), [(lambda x: x, [7]), (lambda x: x.mul_(2), [7, 4]), (lambda x: x.requires_grad_(), [7, 4])]
)
def test_the_product_is_shared_where_it_can_be_and_equals_plain_ones(edit, products, monkeypatch):
    torch.manual_seed(0)
    layer, rows = SharedProduct(5, 3).double(), torch.randn(7, 5).double()

    def outcome(product, layers):
        a, b = rows[:3].clone(), rows[3:].clone()
        with sharing_products(layers, [a, b]):
            loss = product(a).square().sum() + product(edit(b)).sin().sum() + product(a).sum()
        return loss, torch.autograd.grad(loss, [layer.weight, *[b] * b.requires_grad])

    sizes, linear = [], torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda x, *rest: sizes.append(len(x)) or linear(x, *rest))
    for _step in range(2):  # the second must not see the products of the first
        sizes.clear()
        torch.testing.assert_close(outcome(layer, [layer]), outcome(lambda x: x @ layer.weight.T, []))
        assert sizes == products
        layer.weight.data += 1


def test_ddc_sees_a_shift_of_the_mean_through_its_bottleneck():
    torch.manual_seed(0)
    sizes = {"num_classes": 2, "source_classes": ((0, 1),), "target_size": 8, "steps": 1, "batch_size": 8}
    ddc = DDC(
        DDC.Config(),
        Context(**sizes, input_shape=(3, 160, 160), new_backbone=lambda: untrained(Blueprint(name="test_vit"))),
    )
    features = torch.randn(8, 64)
    assert ddc.discrepancy(ddc.bottleneck(features), ddc.bottleneck(features + 1)) > 1


def test_a_batch_without_gradients_takes_its_part_of_the_shared_product(monkeypatch):
    layer = SharedProduct(5, 3).double()
    source, target = torch.randn(2, 4, 5).double()
    sizes, linear = [], torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda x, *rest: sizes.append(len(x)) or linear(x, *rest))
    with sharing_products([layer], [source, target]):
        layer(source)
        with torch.no_grad():
            product = layer(target)
    assert sizes == [8]
    assert not product.requires_grad
    torch.testing.assert_close(product, target @ layer.weight.T)


@pytest.mark.parametrize(
    ("change", "multiplied_again"),
    [
        (lambda layer, rows: rows, 0),
        (lambda layer, rows: rows + 1, 2),
        (lambda layer, rows: rows.add_(1), 2),
        (lambda layer, rows: (layer.weight.data.add_(1), rows)[1], 2),
    ],
    ids=["nothing", "other rows", "the rows in place", "the weights"],
)
@torch.no_grad()
def test_a_pass_after_batch_norm_was_reestimated_reuses_only_unchanged_products(change, multiplied_again, monkeypatch):
    layer = SharedProduct(5, 3).eval()
    rows = torch.randn(8, 5)
    reestimate_batch_norm(torch.nn.Sequential(layer, torch.nn.BatchNorm1d(3)).eval(), rows.split(4))
    rows = change(layer, rows)
    sizes, linear = [], torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda x, *rest: sizes.append(len(x)) or linear(x, *rest))
    for batch in rows.split(4):
        assert torch.equal(layer(batch), linear(batch, layer.weight))
    assert len(sizes) == multiplied_again
