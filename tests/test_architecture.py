"""What the import linter cannot see."""

import ast
from collections import Counter
from pathlib import Path

import dimred_cli

SOURCE = Path(dimred_cli.__file__).parent


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert len(names) > 50 and not [name for name, count in names.items() if count > 1]
