"""The code that a user's block is made of, read without running it.

It goes into a run's fingerprint, so comments, layout and the file's other blocks are left out.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from railfast.errors import RailfastError, nearest


def _statements(file: Path) -> list[ast.stmt]:
    """The file's top level, with one name to an import."""
    try:
        body = ast.parse(file.read_bytes(), file).body
    except SyntaxError as error:
        raise RailfastError(f"{file}:{error.lineno}: {error.msg}.") from None
    statements: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            statements += [type(node)(**{**vars(node), "names": [name]}) for name in node.names]
        elif not ast.unparse(node).startswith(("if __name__ == '__main__'", "'", '"')):
            statements.append(node)
    return statements


def _defined_by(node: ast.stmt) -> str | None:
    """None for a statement that could affect anything."""
    match node:
        case ast.ClassDef(name) | ast.FunctionDef(name) | ast.Assign([ast.Name(name)]):
            return name
        case ast.Import([alias]) | ast.ImportFrom(_, [alias]) if alias.name != "*":
            return alias.asname or alias.name.partition(".")[0]
    return None


def _local_imports(statements: list[ast.stmt], file: Path, root: Path) -> Iterator[Path]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level = getattr(node, "level", 0)
            for alias in node.names:
                folder = file.parents[level - 1] if level else root
                for part in f"{getattr(node, 'module', '') or ''}.{alias.name}".split("."):
                    found = (folder / f"{part}.py", folder / part / "__init__.py")
                    yield from filter(Path.is_file, found)
                    folder /= part


def code_of(block: str) -> str:
    """For FILE.py:NAME, that definition, all that it refers to, and the local files it imports."""
    path, _, name = block.rpartition(":")
    file = Path(path)
    if not file.is_file():
        raise RailfastError(f"{file} does not exist. Give its path from the study folder.")
    statements = _statements(file)
    defined = list(map(_defined_by, statements))
    if name not in defined:
        hint = nearest(name, [*filter(None, defined), ""])
        raise RailfastError(f"{file} does not define '{name}'. The nearest is '{hint}'.")

    needed, kept = {name, None}, list[ast.stmt]()
    while (used := [s for s, d in zip(statements, defined, strict=True) if d in needed]) != kept:
        kept = used
        needed |= {n.id for statement in kept for n in ast.walk(statement) if type(n) is ast.Name}

    files, waiting = {}, list(_local_imports(kept, file, file.parent))
    for imported in waiting:
        if imported not in files:
            files[imported] = _statements(imported)
            waiting += _local_imports(files[imported], imported, file.parent)
    return "\n".join(ast.unparse(s) for part in (kept, *files.values()) for s in part)
