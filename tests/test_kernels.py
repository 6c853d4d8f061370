import pytest
import torch
from detectron2.modeling import build_backbone
from hypothesis import given
from hypothesis import strategies as st

from wsod_d2.modeling.backbone.int8 import Int8Linear
from wsod_d2.modeling.backbone.kernels import ZERO_POINT, quantise, rescale_, softmax_product_
from wsod_d2.modeling.precision import compute_dtype, has_int8_layers, precision_key

from conftest import tiny_config

AUTOMATIC = tiny_config("fast", "", "MODEL.DEVICE", "cpu")
DTYPES = sorted({torch.float32, compute_dtype(AUTOMATIC)}, key=str)
needs_int8 = pytest.mark.skipif(not has_int8_layers(AUTOMATIC), reason="this CPU has no AVX2")
shapes = st.tuples(st.integers(1, 9), st.integers(1, 150))


def draw(seed, shape, spread=1):
    return (spread * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).bfloat16()


@given(st.integers(0, 99), shapes, st.sampled_from([0, 1e-6, 1, 1e6]))
def test_codes_restore_rows_to_half_a_step(seed, shape, spread):
    rows = draw(seed, shape, spread)
    codes, scales = quantise(rows)
    errors = (codes.double() - ZERO_POINT) * scales[:, None] - rows.double()
    assert (errors.abs() <= 0.501 * rows.double().abs().amax(1, keepdim=True) / 127).all()


@given(st.integers(0, 99), shapes)
def test_rescaling_rounds_to_the_nearest_bfloat16(seed, shape):
    rows, scales, bias = draw(seed, shape), torch.rand(shape[0]), torch.rand(shape[1])
    expected = rows.float() * scales[:, None] + bias
    torch.testing.assert_close(
        rescale_(rows, scales, bias).float(), expected, rtol=2**-8, atol=1e-6
    )


@given(st.integers(0, 99), shapes, st.sampled_from([0, 1, 8, 500]), st.sampled_from([-300, 0, 300]))
def test_the_fused_softmax_equals_pytorchs(seed, shape, spread, shift):
    logits = draw(seed, shape, spread) + shift
    expected = logits.double().softmax(1)
    found = softmax_product_(logits, torch.eye(shape[1]).bfloat16())
    torch.testing.assert_close(found.double(), expected, rtol=0.01, atol=1e-20)


@needs_int8
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("bias", [True, False])
def test_an_int8_layer_follows_its_state_whatever_each_tokens_size(bias, dtype):
    torch.manual_seed(0)
    first, second = (torch.nn.Linear(96, 40, bias).requires_grad_(False).to(dtype) for _ in "12")
    tokens = (draw(0, (2, 7, 96)) * torch.logspace(-2, 3, 7)[:, None]).to(dtype)
    expected = [linear(tokens).float() for linear in (first, second)]
    layer = Int8Linear(first)
    found = [layer(tokens)]
    layer.load_state_dict(second.state_dict())
    for result, reference in zip([*found, layer(tokens)], expected, strict=True):
        assert ((result - reference).norm(dim=2) < 0.02 * reference.norm(dim=2)).all()


@needs_int8
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_largest_products_do_not_overflow(dtype):
    linear = torch.nn.Linear(64, 16, bias=False).requires_grad_(False).to(dtype)
    linear.weight.fill_(1)
    found = Int8Linear(linear)(torch.ones(1, 5, 64, dtype=dtype))
    torch.testing.assert_close(found, torch.full_like(found, 64), rtol=0.01, atol=0)


@needs_int8
def test_only_automatic_precision_is_8_bit_and_it_shares_checkpoints_but_no_cache():
    floats = "bf16" if torch.bfloat16 in DTYPES else "fp32"
    configs = [tiny_config("fast", "", "MODEL.PRECISION", name) for name in ("auto", floats)]
    for cfg in configs:
        cfg.MODEL.DEVICE = "cpu"
    automatic, plain = map(build_backbone, configs)
    automatic.load_state_dict(plain.state_dict())
    image = torch.rand(1, 3, 48, 80)
    features = [backbone(image)["last"].float() for backbone in (automatic, plain)]
    assert torch.cosine_similarity(*features).min() > 0.999 and not torch.equal(*features)
    assert precision_key(configs[0]) != precision_key(configs[1])
