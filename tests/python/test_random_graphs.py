"""Broad checks: seeded random graphs in every form, and ONNX's own operator tests."""

import operator_tests
import pytest
from random_graphs import find_faults


@pytest.mark.parametrize("seed", range(48))
def test_a_random_graph_is_right_in_every_form(seed, tmp_path):
    assert find_faults(seed, tmp_path) == []


# Scan with opset 8's batch axis is refused. The others have weights whose results 8 bits change:
# a product that nearly cancels, and values a thousand times their neighbours.
EXPECTED_FAULTS = {
    "test_scan_sum",
    "test_matmul_1d_3d",
    "test_attention_4d_softcap_neginf_mask_poison_expanded",
}
SHARES = 8


@pytest.mark.parametrize("share", range(SHARES))
def test_operators_keep_their_results_through_weights_only(share, tmp_path):
    cases = sorted(operator_tests.FOLDER.iterdir())[share::SHARES]
    faults = {case.name: operator_tests.check_case(case, tmp_path) for case in cases}
    assert list(faults.values()).count("") > len(cases) * 0.7
    assert {n: fault for n, fault in faults.items() if fault and n not in EXPECTED_FAULTS} == {}
