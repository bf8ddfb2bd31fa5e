"""LangGraph's long-term store, kept in a knowledge base."""

import asyncio
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import takewhile
from typing import Any

from memex.api.knowledge_base import KnowledgeBase
from memex.domain.errors import InvalidInputError
from memex.domain.records import Value

try:
    from langgraph.store import base
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "MemexStore needs the langgraph extra; run: pip install 'memex-memory[langgraph]'", name=error.name
    ) from error

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class MemexStore(base.BaseStore):
    """A `BaseStore` on `kb.values`, which searches by meaning with no index to configure.

    `ttl` is LangGraph's `TTLConfig`, of which `default_ttl` and `refresh_on_read` count. An expired value is
    never returned.
    """

    supports_ttl = True

    def __init__(self, kb: KnowledgeBase, *, ttl: base.TTLConfig | None = None) -> None:
        self._kb, self.ttl_config = kb, ttl

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Run operations. As in LangGraph's own stores, the reads do not see the batch's writes."""
        ops = list(ops)
        for op in ops:
            base.validate_op_namespace(op)
        results = list(map(self._read, ops))
        for op in {(op.namespace, op.key): op for op in ops if isinstance(op, base.PutOp)}.values():
            self._write(op)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: base.Op) -> base.Result:
        if isinstance(op, base.PutOp):
            return None
        if isinstance(op, base.GetOp):
            value = self._kb.values.get(op.namespace, op.key, renew=op.refresh_ttl)
            return base.Item(**_fields(value)) if value else None
        if isinstance(op, base.SearchOp):
            found = self._kb.values.search(
                op.namespace_prefix,
                op.query,
                where=partial(_has_fields, wanted=op.filter) if op.filter else None,
                limit=op.limit,
                offset=op.offset,
                renew=op.refresh_ttl,
            )
            return [base.SearchItem(**_fields(value), score=value.score) for value in found]
        if not isinstance(op, base.ListNamespacesOp):
            raise InvalidInputError(f"unknown operation {type(op).__name__}")
        conditions = op.match_conditions or ()
        prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        matching = {
            namespace[: op.max_depth]
            for namespace in self._kb.values.namespaces(list(takewhile(lambda label: label != "*", prefix)))
            if all(_meets(namespace, condition) for condition in conditions)
        }
        return sorted(matching)[op.offset : op.offset + op.limit]

    def _write(self, op: base.PutOp) -> None:
        if op.value is None:
            self._kb.values.delete(op.namespace, op.key)
            return
        value, text = dict(op.value), None
        if op.index is not None and "$" not in (op.index or ()):
            text = "\n".join(text for path in op.index or () for text in base.get_text_at_path(value, path))
        ttl = None if op.ttl is None else timedelta(minutes=op.ttl)
        self._kb.values.put(op.namespace, op.key, value, text=text, ttl=ttl)


def _fields(value: Value) -> dict[str, Any]:
    return {name: getattr(value, name) for name in ("namespace", "key", "value", "created_at", "updated_at")}


def _meets(namespace: tuple[str, ...], condition: base.MatchCondition) -> bool:
    step = -1 if condition.match_type == "suffix" else 1
    pairs = zip(condition.path[::step], namespace[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(wanted in ("*", label) for wanted, label in pairs)


def _has_fields(value: object, wanted: Mapping[str, Any]) -> bool:
    return isinstance(value, dict) and all(_matches(value.get(name), test) for name, test in wanted.items())


def _matches(value: object, wanted: object) -> bool:
    """True if a value passes one field of a filter: a plain value, operators, or a nested filter."""
    if isinstance(wanted, dict) and any(str(name).startswith("$") for name in wanted):
        return all(_compares(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, dict):
        return _has_fields(value, wanted)
    if isinstance(wanted, list | tuple):
        if not isinstance(value, list | tuple):
            return False
        return len(value) == len(wanted) and all(map(_matches, value, wanted))
    return value == wanted


def _compares(value: Any, name: str, operand: Any) -> bool:
    """Apply an operator. Numbers are ordered as numbers, even in a text. What has no order fails the test."""
    if name in _EQUALITIES:
        return bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        raise InvalidInputError(
            f"unknown operator {name!r}; choose from {', '.join(_EQUALITIES | _ORDERINGS)}"
        )
    with suppress(TypeError, ValueError, OverflowError):
        value, operand = float(value), float(operand)
    try:
        return bool(_ORDERINGS[name](value, operand))
    except TypeError:
        return False
