"""Two rules of the source that no linter has."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src" / "thalweg"
# Where the objects of users and of other libraries come in, and must be asked what they are.
MAY_PROBE = (
    "cli/terminal.py",
    "data/devices.py",
    "data/inputs.py",
    "data/parts.py",
    "functions/derivatives/",
    "model_file/plain.py",
)


def is_probe(node):
    """`hasattr`, or `getattr` with a default. A fitted attribute, such as `coef_`, is scikit-learn's sign of a fit."""
    if not isinstance(node, ast.Call) or (ast.unparse(node.func), len(node.args)) not in (
        ("hasattr", 2),
        ("getattr", 3),
    ):
        return False
    name = node.args[1]
    return not (isinstance(name, ast.Constant) and name.value.endswith("_") and not name.value.startswith("_"))


def is_packed(node):
    """Several assignments in one statement, unless they exchange values."""
    if not (
        isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    ):
        return False
    read = {ast.unparse(each) for each in ast.walk(node.value)}
    return not all(ast.unparse(target) in read for target in node.targets[0].elts)


def places(rule, exempt=()):
    names = (path.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.py"))
    return [
        f"{name}:{node.lineno}"
        for name in names
        if not name.startswith(exempt)
        for node in ast.walk(ast.parse((SOURCE / name).read_text("utf-8")))
        if rule(node)
    ]


def test_nothing_dispatches_by_probing_for_an_attribute():
    assert places(is_probe, MAY_PROBE) == []


def test_each_assignment_has_its_own_line():
    assert places(is_packed) == []


@pytest.mark.parametrize(
    ("rule", "code", "broken"),
    [
        (is_probe, "hasattr(problem, 'design')", True),
        (is_probe, "getattr(rule, 'lead', 0.0)", True),
        (is_probe, "getattr(rule, name)", False),
        (is_probe, "hasattr(estimator, 'coef_')", False),
        (is_packed, "a, b = 1, 2", True),
        (is_packed, "a, b = b, a", False),
        (is_packed, "a, b = pair", False),
    ],
)
def test_the_rules_tell_what_they_should(rule, code, broken):
    assert any(map(rule, ast.walk(ast.parse(code)))) is broken
