"""Every small change to a module's syntax tree, for `sweep.py`."""

import ast
import collections
import contextlib
import copy
from types import CodeType
from typing import NamedTuple


def both_ways(*pairs):
    return dict(pairs) | {second: first for first, second in pairs}


OPERATORS = both_ways(
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.BitAnd, ast.BitOr),
    (ast.LShift, ast.RShift),
    (ast.FloorDiv, ast.Mod),
    (ast.And, ast.Or),
) | {ast.Pow: ast.Mult}
OPPOSITES = both_ways(
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
)
BOUNDARIES = both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
WORDS = both_ways(
    *(("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("any", "all")),
    *(("floor", "ceil"), ("sum", "mean"), ("zeros", "ones"), ("real", "imag"), ("nan", "inf")),
    *(("left", "right"), ("low", "high"), ("least", "most"), ("start", "stop")),
)
OPTIONS = both_ways(("average", "pooled"), ("inverse_cdf", "linear"), ("mse", "mae"))
DROPPED_CALLS = {"abs", "sqrt", "sort", "reversed", "floor", "ceil", "copy", "cumsum"}


class Mutation(NamedTuple):
    """`code` redefines the top-level `name`. `lines` are those of the changed statement."""

    name: str
    change: str
    lines: range | None  # None outside a function
    code: CodeType


def edited(node, **fields):
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def replacements(node, rebound):
    """What may stand in place of a node. `rebound` holds the names that are set more than once."""
    match node:
        case ast.BinOp(left, op, right) | ast.BoolOp(op, [left, right]):
            yield from (edited(node, op=OPERATORS[type(op)]()), left, right)
        case ast.AugAssign(target, op, value):
            yield from (edited(node, op=OPERATORS[type(op)]()), ast.Assign([target], value))
            yield ast.Pass()
        case ast.Compare(ops=[op]):
            for table in (OPPOSITES, BOUNDARIES):
                if type(op) in table:
                    yield edited(node, ops=[table[type(op)]()])
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(float(value)) if not value.is_integer():
            yield from (ast.Constant(float(f"{value * factor:g}")) for factor in (10, 0.1))
        case ast.Constant(int() | float() | complex() as value):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(str(word)) if word in OPTIONS:
            yield ast.Constant(OPTIONS[word])
        case ast.Name(word, ast.Load()) if word in WORDS:
            yield edited(node, id=WORDS[word])
        case ast.Attribute(attr=word) if word in WORDS:
            yield edited(node, attr=WORDS[word])
        case ast.Call(function, arguments, keywords):
            for dropped in keywords:
                yield edited(node, keywords=[each for each in keywords if each is not dropped])
            if ast.unparse(function).rpartition(".")[2] in DROPPED_CALLS:
                yield arguments[0] if arguments else function.value
        case ast.If() | ast.IfExp():
            yield from (edited(node, test=ast.Constant(value)) for value in (True, False))
        # Dropping the only assignment to a name would add a NameError, which proves nothing.
        case ast.Assign() if rebound.issuperset(bound_names(node)):
            yield ast.Pass()
        case ast.Expr(ast.Call() | ast.Yield()):
            yield ast.Pass()


def bound_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                yield name


def paths(*path):
    """Each node below the path's last, with its ancestors. Annotations and messages are skipped."""
    node = path[-1]
    unused = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in unused and not isinstance(child, ast.Raise):
            yield (*path, child)
            yield from paths(*path, child)


@contextlib.contextmanager
def replaced(parent, old, new):
    fields = dict(vars(parent))
    for field, value in fields.items():
        if isinstance(value, list):
            setattr(parent, field, [new if each is old else each for each in value])
        elif value is old:
            setattr(parent, field, new)
    yield ast.fix_missing_locations(parent)
    vars(parent).update(fields)


def first_line(node):
    return ast.unparse(node).partition("\n")[0]


def context(path):
    """The innermost node of the path that is long enough to recognise."""
    return next(n for n in path[::-1] if isinstance(n, ast.stmt) or len(first_line(n)) > 15)


def mutations(source, spared=frozenset()):
    """Each mutation of the module, named by text so that it outlives edits elsewhere.

    Definitions of the names in `spared`, and assignments to them, are left alone.
    """
    for top in ast.parse(source).body:
        name = getattr(top, "name", None) or next(bound_names(top), None)
        rebound = {name for name, n in collections.Counter(bound_names(top)).items() if n > 1}
        seen = collections.Counter()
        for path in paths(top):
            *_, parent, node = path
            statement = next(each for each in reversed(path) if isinstance(each, ast.stmt))
            defined = {getattr(each, "name", None) for each in path}
            if isinstance(statement, ast.Assign | ast.AugAssign):
                defined.update(bound_names(statement))
            if defined & spared:
                continue
            lines = range(statement.lineno, statement.end_lineno + 1)
            shown = context(path)
            for new in replacements(node, rebound):
                before = first_line(shown)
                with replaced(parent, node, new):
                    after = first_line(new if shown is node else shown)
                    code = compile(ast.Module([top], []), name, "exec")
                change = f"{before} → {after}"
                if isinstance(shown, ast.arguments):
                    change = " → ".join(default_of(shown, node, each) for each in (node, new))
                seen[change] += 1
                change += f" #{seen[change]}" if seen[change] > 1 else ""
                in_function = any(isinstance(each, ast.FunctionDef) for each in path)
                yield Mutation(name, change, lines if in_function else None, code)


def default_of(arguments, default, value):
    """`name=value` for the parameter that has this default."""
    names = reversed(arguments.args + arguments.kwonlyargs)
    defaults = reversed(arguments.defaults + arguments.kw_defaults)
    name = next(name for name, each in zip(names, defaults, strict=False) if each is default)
    return f"{name.arg}={ast.unparse(value)}"
