import matplotlib
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.optimize import rosen, rosen_der
from smooth_problems import known, path

import thalweg as tw

matplotlib.use("agg")


def test_analysis_of_a_quadratic_is_exact_and_its_predictions_come_true():
    problem = tw.random_quadratic(100, size=5)
    analysis = tw.analyze(problem, tol=1e-4, step=0.01)
    assert (analysis.L, analysis.mu, analysis.kappa) == pytest.approx((100, 1, 100))
    assert set(analysis.kinds.values()) == {"exact"}
    assert analysis.step_range == pytest.approx((0, 0.02))
    assert analysis.contraction(0.01) == pytest.approx(0.99)
    assert analysis.methods["gd"].iterations == np.ceil(np.log(1e4) / np.log(101 / 99))
    assert analysis.methods["nesterov"].value_iterations <= 10 * np.log(2e4)
    for name in ("gd", "heavy-ball", "nesterov", "implicit"):
        predicted = analysis.methods[name]
        xs = path(problem, name, predicted.iterations)
        assert np.linalg.norm(xs[-1] - problem.minimiser) <= 1e-4 * np.linalg.norm(problem.x0 - problem.minimiser)
        assert problem.value(xs[predicted.value_iterations - 1]) <= 1e-4 * problem.value(problem.x0)
    assert "heavy-ball" in repr(analysis)
    assert "<table>" in analysis._repr_html_()


def test_analysis_says_what_is_a_bound_and_what_an_estimate():
    case = known(0)
    assert set(tw.analyze(case.problem).kinds.values()) == {"bound"}
    assert "heavy-ball" not in tw.analyze(case.problem).methods
    assert tw.analyze(tw.Function(case.f, L=case.L), case.best).kinds == {
        "L": "bound",
        "mu": "estimate",
        "kappa": "estimate",
    }
    assert not tw.analyze(tw.saddle()).methods


def test_analysis_of_a_large_problem_needs_only_products():
    ones = np.ones(50_000)
    analysis = tw.analyze(
        tw.Quadratic(scipy.sparse.diags_array([-ones[1:], 3 * ones, -ones[1:]], offsets=[-1, 0, 1]), ones)
    )
    assert (analysis.L, analysis.mu) == pytest.approx((5, 1), rel=1e-3)
    assert analysis.kinds["L"] == "estimate"


@pytest.mark.parametrize("size", [4, 400])
def test_check_gradient_names_the_wrong_coordinate(size):
    x = np.linspace(-1, 2, size)
    right = tw.check_gradient(rosen, x, grad=rosen_der)
    assert right
    assert right.order == pytest.approx(2, abs=0.1)
    wrong = tw.check_gradient(rosen, x, grad=lambda x: rosen_der(x) * np.where(np.arange(size) == 3, 1.01, 1))
    assert (wrong.ok, wrong.coordinate) == (False, 3)
    assert wrong.measured == pytest.approx(rosen_der(x)[3], rel=1e-5)
    assert "coordinate 3" in repr(wrong)
    assert tw.check_gradient(rosen, np.ones(size), grad=rosen_der)


def test_check_gradient_indexes_a_matrix():
    assert tw.check_gradient(
        lambda X: np.sum(X**2), np.ones((2, 3)), grad=lambda X: 2 * X + np.eye(2, 3, 2)
    ).coordinate == (0, 2)


@pytest.mark.parametrize("seed", range(3))
def test_true_inequalities_hold_even_with_equality(seed):
    case = known(seed)
    for problem in (
        case.problem,
        case.quadratic,
        tw.Function(lambda x: x.sum() + 1e9, lambda x: x * 0 + 1, x0=case.x0),
    ):
        assert tw.check_convexity(problem, samples=40, seed=seed)


def test_false_claims_get_a_counter_example():
    found = tw.check_convexity(tw.rosenbrock(), samples=40).counter_example
    assert rosen(found.x + found.t * (found.y - found.x)) > (1 - found.t) * rosen(found.x) + found.t * rosen(found.y)
    problem = tw.random_quadratic(100, size=8)
    for claim, family in (({"L": 99.0}, "smooth"), ({"mu": 1.01}, "strongly convex"), ({"G": 1.0}, "Lipschitz")):
        check = tw.check_convexity(problem, samples=20, **claim)
        assert check.counter_example.family == family
        assert "FAILS" in repr(check)


def test_optimality():
    assert tw.check_optimality(tw.saddle(), [0, 1])
    assert tw.saddle().value(tw.check_optimality(tw.saddle(), [0, 0]).better) < 0
    assert not tw.check_optimality(lambda x: 1e-20 * (x - 1) @ (x - 1), [0.9, 1])
    assert tw.check_optimality(lambda x: x @ x, [1, 1], bounds=(1, 2))
    assert not tw.check_optimality(lambda x: x @ x, [0, 0], bounds=(1, 2))
    assert tw.check_optimality(tw.rosenbrock(), tw.minimize(tw.rosenbrock(), method="lbfgs").x)


def test_gradient_flow_matches_the_matrix_exponential():
    problem = tw.random_quadratic(1e4, size=3)
    flow = tw.gradient_flow(problem, t=[0.001, 1.0])
    for t, x in zip(flow.t, flow.x, strict=True):
        np.testing.assert_allclose(
            x - problem.minimiser, scipy.linalg.expm(-t * problem.Q) @ (problem.x0 - problem.minimiser), atol=1e-8
        )


def test_the_heavy_ball_follows_its_flow():
    problem, errors = tw.random_quadratic(5), []
    end = tw.heavy_ball_flow(problem, t=2.0, mass=2.0, friction=1.5).x[-1]
    for dt in (0.02, 0.002):
        method = tw.heavy_ball_from_flow(dt, friction=1.5, mass=2.0)
        assert tw.flow_from_heavy_ball(method.step, method.momentum, mass=2.0) == pytest.approx((dt, 1.5))
        errors.append(np.linalg.norm(path(problem, method, round(2 / dt))[-1] - end))
    assert errors[1] < errors[0] / 8 < 0.01


def test_a_comparison_stays_below_its_bounds_and_draws_them(tmp_path):
    from matplotlib import pyplot

    runs = tw.compare(tw.random_quadratic(20), {"gd": "gd", r"_$\no$": "nesterov", "wild": tw.GradientDescent(1.0)})
    assert set(runs.bounds) == {"gd", r"_$\no$"}
    for label, bound in runs.bounds.items():
        assert np.all(runs.error(label) <= bound + 1e-12)
        assert len(runs.paths[label]) == runs[label].n_iter + 1
    assert "diverged" in repr(runs)
    figure = runs.plot("time", tmp_path / "runs.png")
    assert [line.get_linestyle() for line in figure.axes[1].lines].count("--") == 2
    assert (tmp_path / "runs.png").stat().st_size
    pyplot.close(figure)


def test_labels_tell_methods_apart():
    runs = tw.compare(tw.rosenbrock(3), [tw.LBFGS(), tw.LBFGS(), tw.LBFGS(memory=3), "auto"])
    assert list(runs) == ["LBFGS()", "LBFGS() #2", "LBFGS(memory=3)", "auto"]
    assert not runs.bounds
