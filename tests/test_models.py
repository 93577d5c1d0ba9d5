import math

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision
from conftest import table_of
from safetensors.torch import save_file

from sonolex.errors import InputError, NotRun
from sonolex.lexicon import FINDINGS, LEXICON
from sonolex.spellings import margin_labels
from sonolex.study.birads_net.models import TABLE_III, TABLE_IV, BiradsNet
from sonolex.study.birads_net.network import Branches
from sonolex.study.carrilero.attention import Stem, TanhAttention
from sonolex.study.carrilero.models import ATTENTION, BASELINES, Model
from sonolex.study.carrilero.residual_attention import SoftMask
from sonolex.study.cohort.phantoms import draw_labels
from sonolex.study.networks.architecture import Network
from sonolex.study.networks.encoders import Vgg
from sonolex.study.networks.targets import encode

MODELS = {"attention": ATTENTION} | BASELINES | TABLE_III | TABLE_IV


def targets_of(*rows):
    scans = [{"malignant": bool(row.pop("malignant")), "labels": row} for row in rows]
    return encode(table_of(*scans))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_its_outputs_learns_everywhere_and_can_overfit(name):
    torch.manual_seed(0)
    labels = [draw_labels(np.random.default_rng(i), i % 2 == 1) for i in range(4)]
    extra = [{"malignant": i % 2, "orientation": FINDINGS["orientation"][i % 2]} for i in range(4)]
    targets = targets_of(*(row | margin_labels(row["margin"]) | more for row, more in zip(labels, extra, strict=True)))
    net = Network(model := MODELS[name])
    features = net.features(torch.rand(4, 1, 66, 66) * torch.rand(4, 1, 1, 66))
    chances = net.probabilities(outputs := net.head(features))
    tasks = model.tasks if isinstance(model, BiradsNet) else FINDINGS if model.describes else ()
    assert set(chances) - {"category"} == {*tasks, "malignant"} and ("category" in chances) == ("inside" in name)
    for finding, values in chances.items():
        assert values.shape == targets[finding].shape

    (start := net.loss(outputs, targets)).backward()
    unreached = {key for key, p in net.named_parameters() if p.requires_grad and p.grad is None}
    beyond_the_cut = {
        key
        for key in unreached
        if isinstance(net.encoder, Vgg) and model.skipped_blocks and int(key.split(".")[2]) >= 24
    }
    assert unreached == beyond_the_cut
    assert next(net.parameters()).grad.abs().sum() > 0

    optimiser = torch.optim.Adam(net.head.parameters(), 0.01, fused=True)
    for _ in range(40):
        optimiser.zero_grad()
        (loss := net.loss(outputs := net.head(features.detach()), targets)).backward()
        optimiser.step()
    assert loss < 0.1 * start
    assert net.probabilities(outputs)["malignant"].round().tolist() == [0, 1, 0, 1]


def test_the_stem_starts_as_pooling_and_gives_vgg16_196_by_512():
    crops = torch.rand(1, 1, 450, 450)
    images = Stem()(crops)
    expected = torch.nn.functional.max_pool2d(crops[..., 1:-1, 1:-1], 2).expand(1, 3, 224, 224)
    torch.testing.assert_close(images, expected, atol=2e-3, rtol=0)
    assert Network(ATTENTION).features(crops).shape == (1, 512, 14, 14)


def test_attention_follows_the_papers_equations():
    torch.manual_seed(0)
    attention, grid = TanhAttention(5), torch.randn(3, 5, 2, 2) * 3 + 1
    attention.norm.weight.data.normal_(), attention.norm.bias.data.normal_()
    gamma, beta, w, b = (p.detach().numpy() for p in attention.parameters())
    f = grid.numpy().reshape(3, 5, 4).transpose(0, 2, 1)
    f = (f - f.mean((0, 1))) / np.sqrt(f.var((0, 1)) + 1e-5) * gamma + beta
    a = np.exp(np.tanh(f @ w[0] + b))
    a /= a.sum(1, keepdims=True)
    context, weights = attention.attend(grid)
    np.testing.assert_allclose(weights.detach(), a, atol=1e-5)
    np.testing.assert_allclose(context.detach(), (a[..., None] * f).sum(1), atol=1e-5)


def test_birads_nets_loss_by_hand():
    head = Branches(8, 0, MODELS["birads-net"].tasks)
    outputs = {name: torch.zeros_like(x) for name, x in head(torch.rand(2, 8)).items()}
    outputs |= {"likelihood": torch.tensor([0.4, 0.9]), "malignant": torch.tensor([[0.2, 0.8], [0.5, 0.5]]).log()}
    labels = {"shape": "oval", "orientation": "parallel", "echogenicity": "complex", "posterior": "none"}
    targets = targets_of(labels | margin_labels("angular") | {"category": "4C", "malignant": 1}, {"malignant": 0})
    descriptors = 0.2 * math.log(3 * 2 * 6 * 4 * 2) + 4 * 0.1 * math.log(2)
    tumour = 0.5 * -(math.log(0.8) + math.log(0.5)) / 2
    expected = descriptors + 0.2 * (0.4 - 0.725) ** 2 + tumour + 0.2 * (0.4 - 0.275) ** 2
    assert head.loss(outputs, targets).item() == pytest.approx(expected)


def test_a_soft_mask_scales_its_trunk_by_between_one_and_two():
    mask, trunk = SoftMask(16, 2), torch.rand(2, 16, 9, 9) + 1
    torch.nn.init.normal_(mask.spread.weight)
    gain = mask(torch.randn(2, 16, 9, 9), trunk) / trunk
    assert gain.min() >= 1 and 1.5 < gain.max() <= 2


def test_orientation_needs_more_than_the_threshold():
    chances = np.array([[0.29, 0.1], [0.31, 0.1], [0.4, 0.6]])
    assert list(ATTENTION.build_head(8, 0, LEXICON).decide("orientation", chances)) == [
        None,
        "parallel",
        "not parallel",
    ]


def test_radimagenet_loads_strictly_or_not_at_all(tmp_path):
    given = {f"backbone.0.{k}": v for k, v in torchvision.models.densenet121().features.state_dict().items()}
    torch.save(given, tmp_path / "DenseNet121.pt")
    encoder = BASELINES["rad-densenet"].build_encoder()
    encoder.load_pretrained(tmp_path / "DenseNet121.pt")
    assert torch.equal(encoder.body.features.conv0.weight, given["backbone.0.conv0.weight"])
    with pytest.raises(NotRun, match="BMEII-AI/RadImageNet"):
        encoder.load_pretrained()
    torch.save(torchvision.models.densenet121().state_dict(), tmp_path / "imagenet.pt")
    torch.save({"table": pd.DataFrame()}, tmp_path / "pickled.pt")
    for name, cause in {"imagenet.pt": "do not fit", "pickled.pt": "not a plain file"}.items():
        with pytest.raises(InputError, match=cause):
            encoder.load_pretrained(tmp_path / name)


@pytest.mark.parametrize(("backbone", "prefix"), [("vgg19", "features."), ("residual-attention", "")])
def test_a_users_file_loads(tmp_path, backbone, prefix):
    given = BASELINES[backbone].build_encoder().body.state_dict()
    save_file({prefix + name: tensor for name, tensor in given.items()}, tmp_path / "own.safetensors")
    encoder = BASELINES[backbone].build_encoder()
    encoder.load_pretrained(tmp_path / "own.safetensors")
    torch.testing.assert_close(encoder.body.state_dict(), given)


@pytest.mark.parametrize("head", ["attention", "plain"])
@pytest.mark.parametrize(
    "backbone", ["mobilenet", "vgg11", "convnext_atto", "test_vit", "swin_tiny_patch4_window7_224"]
)
def test_any_timm_name_serves_under_either_head(head, backbone):
    net = Network(Model(head, backbone)).eval()
    with torch.no_grad():
        features = net.features(crops := torch.rand(1, 1, 130, 130))
        assert features.shape[:2] == (1, net.encoder.widths[-1]) and features.ndim == (4 if head == "attention" else 2)
        assert net(crops)["shape"].shape == (1, 3)


@pytest.mark.parametrize("backbone", ["resnet18", "densenet", "efficientnet", "convnext_atto"])
def test_an_encoders_blocks_halve_the_map_and_add_up_to_the_network(backbone):
    encoder, features = Model("plain", backbone).build_encoder().eval(), torch.rand(1, 3, 64, 64)
    whole, shapes = encoder.body.forward_features(features), []
    for block in encoder.blocks():
        shapes.append((features := block(features)).shape[1:3])
    assert torch.equal(features, whole)
    assert shapes[::-1] == [(width, 2 ** (i + 1)) for i, width in enumerate(encoder.widths[::-1])]


def test_a_backbone_has_its_own_normalisation_and_loads_from_a_file(tmp_path):
    given = timm.create_model("test_vit").eval()
    assert given.pretrained_cfg["mean"] == (0.5, 0.5, 0.5)  # not ImageNet's
    save_file(given.state_dict(), tmp_path / "own.safetensors")
    encoder, images = Model("plain", "test_vit").build_encoder().eval(), torch.rand(1, 3, 160, 160)
    encoder.load_pretrained(tmp_path / "own.safetensors")
    torch.testing.assert_close(encoder(images, 1).mean((2, 3)), given.forward_features(2 * images - 1)[:, 1:].mean(1))


@pytest.mark.parametrize(
    ("head", "backbone"), [("plain", "resnet5O"), ("plain", "resnet50.x"), ("max", "vgg16"), ("residual", "vgg16")]
)
def test_an_unknown_head_or_backbone_is_named(head, backbone):
    with pytest.raises(InputError, match=f"{head}|{backbone}"):
        Network(Model(head, backbone))


def test_the_mean_pooled_ablation_weighs_every_place_alike():
    pool, grid = Network(BASELINES["attention-mean-pooled"]).head.pool, torch.randn(3, 512, 4, 4)
    torch.testing.assert_close(pool(grid), torch.nn.functional.batch_norm(grid, None, None, training=True).mean((2, 3)))
