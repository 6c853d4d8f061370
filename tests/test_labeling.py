"""The labelling functions against plain loops written from the papers."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsod_d2.labeling import (
    Labels,
    Seeds,
    SizeWeight,
    assign_labels,
    context_prior,
    sample_proposals,
    top_seeds,
)
from wsod_d2.labeling.class_maps import (
    class_maps,
    component_boxes,
    map_extents,
    pooled_logits,
    sized_threshold,
)
from wsod_d2.modeling.roi_heads import losses

from reference import B, C, R, batch, pick_seeds, pixels, seeds


@given(seeds, st.booleans(), st.sampled_from([0, 0.1]), st.sampled_from([0, 0.8]))
def test_labels_follow_kosugi_et_al(seed, cap, srn_iou, srn_inside):
    boxes, valid, scores, tags = batch(seed)
    context = torch.randint(1, 8, (B, R, C)) / 8
    prior = context_prior(context, valid, 0.5) if cap else None
    picked = top_seeds(boxes, valid, scores, tags, prior)
    labels = assign_labels(boxes, valid, picked, C, 0.5, srn_iou, srn_inside)

    for b in range(B):
        real = valid[b].nonzero()[:, 0].tolist()
        chosen = pick_seeds(real, scores[b], tags[b], context[b] if cap else None)
        for j in range(R):
            if j not in real or not chosen:
                assert labels.weights[b, j] == 0
                continue
            own = pixels(boxes[b, j])
            iou = {
                k: len(own & pixels(boxes[b, k])) / len(own | pixels(boxes[b, k])) for k in chosen
            }
            inside = max(len(own & pixels(boxes[b, k])) / len(own) for k in chosen)
            k = max(iou, key=iou.get)
            near = iou[k] >= srn_iou or 0 < srn_inside <= inside
            assert labels.classes[b, j] == (chosen[k] if iou[k] >= 0.5 else C)
            assert labels.weights[b, j] == (scores[b, k, chosen[k]] if near else 0)
            assert torch.equal(labels.seed_boxes[b, j], boxes[b, k])


@given(seeds)
def test_losses_follow_their_equations(seed):
    boxes, valid, scores, tags = batch(seed)
    labels = assign_labels(boxes, valid, top_seeds(boxes, valid, scores, tags), C, srn_iou=0.1)
    present = losses.multi_hot([row[row >= 0] for row in tags], C).double()
    first, second = torch.randn(2, B, R, C).double()
    probs = torch.randn(B, R, C + 1).double().softmax(2)
    unlabelled = valid & (labels.weights == 0)

    mil = refinement = absent = 0
    for b in range(B):
        real = valid[b].nonzero()[:, 0].tolist()
        for c in range(C):
            regions = sum(math.exp(second[b, j, c]) for j in real)
            phi = sum(
                first[b, j, c].exp() / first[b, j].exp().sum() * second[b, j, c].exp() / regions
                for j in real
            )
            mil -= math.log(max(phi, 1e-6) if c in tags[b] else 1 - max(phi, 1e-6)) / (B * C)
        used = [j for j in real if labels.weights[b, j] > 0]
        for j in real:
            if j in used:
                log_prob = math.log(probs[b, j, labels.classes[b, j]])
                refinement -= float(labels.weights[b, j]) * log_prob / (B * len(used))
            else:
                wrong = sum(probs[b, j, c] for c in range(C) if c not in tags[b])
                absent -= math.log(1 - wrong) / (B * (len(real) - len(used)))

    wsddn = losses.wsddn_scores(torch.cat([first, second], 2), valid)
    assert losses.mil_loss(wsddn, present).item() == pytest.approx(mil)
    assert losses.refinement_loss(probs.log(), labels).item() == pytest.approx(refinement)
    assert losses.absent_loss(probs.log(), present, unlabelled).item() == pytest.approx(absent)


@given(*[st.floats(0, 1)] * 3, st.floats(0.1, 30))
def test_size_prior_follows_shi_and_ferrari(size, estimate, sigma, delta):
    expected = min(
        1 / (1 + math.exp(delta * (estimate - 3 * sigma - size))),
        1 / (1 + math.exp(delta * (size - estimate - 3 * sigma))),
    )
    inputs = (torch.tensor([[x]], dtype=torch.float64) for x in (size**3, estimate, sigma))
    assert SizeWeight(3, delta)(*inputs).item() == pytest.approx(expected)


def test_the_size_weight_chooses_where_a_map_is_cut():
    class_map = torch.zeros(10, 10)
    class_map[1:9, 1:9], class_map[3:7, 3:7] = 0.6, 1

    def cut(estimate):
        def prior(shares):
            return SizeWeight(2, 30)(shares, torch.tensor(estimate), torch.tensor(0.01))

        return component_boxes(class_map, sized_threshold(class_map, 0.8, 0.5, prior), 0.5).tolist()

    assert cut(math.nan) == component_boxes(class_map, 0.8, 0.5).tolist() == [[3, 3, 7, 7]]
    assert cut(0.4) == [[3, 3, 7, 7]] and cut(0.7) == [[1.5, 1.5, 8.5, 8.5]]
    assert map_extents(class_map)[[1, -1]].tolist() == pytest.approx([0.64, 0.16])
    assert map_extents(class_map)[[0, -2]].tolist() == pytest.approx([0.64, 0.16])


def test_the_prior_picks_the_seed_but_the_score_weights_it():
    boxes = torch.tensor([[[0.0, 0, 1, 1], [0, 0, 5, 5]]])
    scores, prior = torch.tensor([[[0.9], [0.5]]]), torch.tensor([[[0.1], [0.8]]])
    found = top_seeds(boxes, torch.ones(1, 2).bool(), scores, torch.tensor([[0]]), prior)
    assert isinstance(found, Seeds)
    assert found.boxes.tolist() == [[[0, 0, 5, 5]]] and found.weights.tolist() == [[0.5]]


@pytest.mark.parametrize(
    "available, drawn",
    [
        ((40, 40, 40), (4, 4, 8)),
        ((1, 40, 40), (1, 5, 10)),
        ((0, 40, 0), (0, 16, 0)),
        ((1, 2, 3),) * 2,
    ],
)
def test_sampling_keeps_its_shares_and_skips_padding(available, drawn):
    kind = torch.arange(4).repeat_interleave(torch.tensor([*available, 20]))[None]
    labels = Labels(torch.where(kind == 0, 0, C), ((kind == 0) | (kind == 2)).float(), None, None)
    index = sample_proposals(labels, kind < 3, C, 16)[0]
    assert len(index.unique()) == 16
    assert tuple(kind[0, index].bincount(minlength=4)[:3].tolist()) == drawn


def test_pooling_follows_araslanov_and_roth():
    logits = torch.randn(1, 2, 5, generator=torch.Generator().manual_seed(0)).double()
    for c, row in enumerate(logits[0].tolist()):
        mask = [math.exp(y) / (math.e + logits[0, :, i].exp().sum()) for i, y in enumerate(row)]
        mean = sum(m * y for m, y in zip(mask, row, strict=True)) / (sum(mask) + 5e-3)
        area = sum(mask) / 5
        assert pooled_logits(logits)[0, c] == pytest.approx(
            mean + (1 - area) ** 3 * math.log(0.01 + area)
        )


def test_class_maps_separate_objects_from_evidence_that_is_everywhere():
    region = torch.zeros(8, 12).long()
    region[1:4, 1:4] = region[4:7, 8:11] = region[7, 0] = 1
    region[5:8, 3:6] = 2
    features = torch.eye(3)[region.flatten()]
    # Both classes score high on the background, and the first also on the second's object.
    logits = torch.tensor([[5.0, 5], [9, 5], [8, 7]])[region.flatten()]
    first, second = class_maps(features, logits).T.view(2, 8, 12)
    assert component_boxes(first, 0.5, 0.5).tolist() == [[1, 1, 4, 4], [8, 4, 11, 7]]
    assert component_boxes(second, 0.5, 0.5).tolist() == [[3, 5, 6, 8]]


def test_a_flat_map_gives_the_whole_image():
    assert component_boxes(torch.zeros(3, 4), 0.65, 0.5).tolist() == [[0, 0, 4, 3]]


def test_an_image_with_no_labels_gives_mostly_its_first_proposals():
    torch.manual_seed(0)
    weights = torch.zeros(2, 2000).index_fill(0, torch.tensor(1), 1)
    labels = Labels(torch.full((2, 2000), 3), weights, weights.long(), torch.zeros(2, 2000, 4))
    untagged, tagged = sample_proposals(labels, weights >= 0, 3, 64)
    assert untagged.median() < 300 and tagged.median() > 700
