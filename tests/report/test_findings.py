import pytest

from fnlhpc import Result
from fnlhpc.report.findings import hidden_nodes, saturation


def measured(value, error=1.0):
    return {"value": value, "error": error}


def curve(sigmas):
    return [Result(rows=1000 * 2**i, sigma=measured(sigma)) for i, sigma in enumerate(sigmas)]


def line(nodes, sigma, evidence, *, classes=9, error=1.0):
    return Result(
        hidden_nodes=nodes,
        classes=classes,
        log_evidence=measured(evidence, error),
        sigma=measured(sigma),
    )


@pytest.mark.parametrize(
    ("sigmas", "expected"),
    [
        ([], "too few"),
        ([20], "too few"),
        ([20.9, 19, 20], "has saturated by 1,000 rows"),
        ([30, 22, 20.5, 20], "saturates between 2,000 and 4,000 rows"),
        ([20, 22, 20.5, 20], "saturates between 2,000 and 4,000 rows"),
        ([30, 25, 22, 20], "has not been seen to saturate"),
    ],
)
def test_saturation_follows_the_curve_and_its_error(sigmas, expected):
    assert expected in saturation(curve(sigmas))


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        ([line(0, 20, 100), line(2, 23, 100)], "without hidden nodes does best"),
        (
            [line(0, 20, 100), line(2, 19, 90)],
            "σ is alike, and the evidence favours a network without",
        ),
        ([line(0, 20, 100), line(2, 30, 50), line(8, 17, 100)], "with hidden nodes does best"),
        ([line(0, 20, 100), line(2, 22.5, 102.5)], "no measurable difference"),
        ([line(0, 20, 100, error=0), line(2, 20, 100.5, error=0)], "no measurable difference"),
        ([line(0, 20, 100), line(2, 15, 90)], "disagree"),
        ([line(0, 20, 100), line(0, 20, 100, classes=5)], "needs networks both"),
    ],
)
def test_the_verdict_on_hidden_nodes_allows_for_the_errors(scan, expected):
    assert expected in hidden_nodes(scan)
