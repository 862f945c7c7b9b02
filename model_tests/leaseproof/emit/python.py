"""A test for pytest. All text from a trace goes in as an ASCII string literal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from leaseproof.drivers.base import python_name
from leaseproof.emit import bundle
from leaseproof.emit.expectations import Above, Check, Expectations, Result, Shape
from leaseproof.emit.subject import ACCEPTANCE, DRIVEN, REFUSAL, Subject, repeated
from leaseproof.targets.serve import place_of
from leaseproof_spec.core.calls import WAIT, Call, Raised, Ref
from leaseproof_spec.core.faults import REOPEN
from leaseproof_spec.core.values import FALSE, NAN, NON_FINITE, TRUE, UNDEFINED, Record, thaw

_MODULES = ("asyncio", "copy", "importlib.util", "inspect", "os", "subprocess", "sys", "tempfile", "time")


def _file(subject: Subject, notes: Sequence[str], helpers: str, body: Sequence[str]) -> str:
    """The body gets a scratch folder, `folder`."""
    name = "".join(each if each.isascii() and each.isalnum() else "_" for each in subject.title)
    test = [f"def test_{name}(tmp_path):", '    folder = tempfile.mkdtemp(prefix="case_", dir=tmp_path)']
    code = "\n".join([helpers.strip(), "", "", *test, *(f"    {line}" for line in body)]).lstrip()
    head = [f"# {note}" for note in (*subject.notes, *notes)]
    head += ["from __future__ import annotations"] * ("->" in code or ": Any" in code)
    head += [f"import {module}" for module in _MODULES if f"{module.partition('.')[0]}." in code]
    return "\n".join([*head, "", code]) + "\n"


def _loading(subject: Subject) -> str:
    root, name = place_of(subject.target)
    lines = [f"sys.path[:0] = [os.path.abspath({str(root)!a}){', os.getcwd()' * (root != Path())}]"]
    if name:
        return "\n".join([*lines, f"target = importlib.import_module({name!a})"])
    return "\n".join(
        [
            *lines,
            f'spec = importlib.util.spec_from_file_location("target", {subject.target!a})',
            'target = sys.modules["target"] = importlib.util.module_from_spec(spec)',
            "spec.loader.exec_module(target)",
        ]
    )


def _value(value: Any) -> str:
    if isinstance(value, Record):
        parts = [f"{key!a}: {_value(part)}" for key, part in value.items() if part is not UNDEFINED]
        return f"{{{', '.join(parts)}}}"
    if type(value) is tuple:
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, Result):
        return f"step{value.step + 1}"
    if found := repeated(value):
        return f"{found[0]!a} * {found[1]}"
    return f"float('{thaw(value)}')" if value in NON_FINITE else ascii(thaw(value))


def _argument(subject: Subject, arg: Any) -> str:
    if not isinstance(arg, Ref):
        return _value(arg)
    if isinstance(subject.seen[arg.index], Raised):
        return str(arg.plus)
    result = f"step{arg.index + 1}" if arg.key is None else f"(step{arg.index + 1} or {{}}).get({arg.key!a}, 0)"
    return f"{result} + {arg.plus}" if arg.plus else result


def _settled(subject: Subject, made: str) -> str:
    return f"settled({made})" if subject.model.has("asynchronous") else made


def _call(subject: Subject, call: Call) -> str:
    if call.op == WAIT:
        return _settled(
            subject, f"{'asyncio' if subject.model.has('asynchronous') else 'time'}.sleep({call.args[0] / 1000})"
        )
    if call.op == REOPEN:
        return "store = close(store) or create(folder)"
    signature = subject.interface["operations"][call.op]
    count = len(signature["required"]) + len(signature["optional"])
    args = [_argument(subject, arg) for arg in call.args[:count]]
    args += [f"{python_name(key)}={_value(value)}" for key, value in (call.argument(count) or {}).items()]
    function = f"store.{python_name(call.op)}"
    if signature["reach"] != "method":
        function, args = f"target.{python_name(call.op)}", ["store", *args]
    if call.scribble:
        return f"scribbling({', '.join([function, *args])})"
    return _settled(subject, f"{function}({', '.join(args)})")


_SETTLED = """loop = asyncio.new_event_loop()


def settled(result):
    return loop.run_until_complete(result) if inspect.isawaitable(result) else result
"""
_SCRIBBLING = """def scribbling(call, *args, **options):
    # A caller may overwrite the arguments and the result of a call, once it has returned.
    result = None
    try:
        result = {}
        return copy.deepcopy(result)
    finally:
        scribble((args, result))
"""


def _condition(path: Sequence[str | int | Shape], option: Any) -> str:
    value = "result" + "".join(f"[{key!a}]" for key in path if not isinstance(key, Shape))
    if path and path[-1] is Shape.LENGTH:
        return f"len({value}) == {option}"
    if option is UNDEFINED and path:
        return f"{path[-1]!a} not in result" + "".join(f"[{key!a}]" for key in path[:-1])
    if isinstance(option, Above):
        return f"{value} > {_value(option.floor)}"
    if isinstance(option, Shape):
        return f"isinstance({value}, (list, tuple))" if option is Shape.LIST else f'hasattr({value}, "keys")'
    if option is NAN:
        return f"str({value}) == 'nan' and isinstance({value}, float)"
    return f"{value} {'is' if option in (None, TRUE, FALSE, UNDEFINED) else '=='} {_value(option)}"


def _assertion(check: Check) -> str:
    options = sorted(check.options, key=lambda option: option is not UNDEFINED)  # lest a missing key be looked up
    return f"assert {' or '.join(_condition(check.path, option) for option in options)}"


def _steps(subject: Subject, expected: Expectations) -> Iterator[str]:
    for step in subject.setup(expected):
        lines = [f"step{step.index_ + 1} = " * step.is_named + _call(subject, step.call)]
        if step.threw:
            lines = ["try:", f"    {lines[0]}", f"    return  # {ACCEPTANCE}", "except Exception:", "    pass"]
        elif step.is_refusable:
            lines = ["try:", f"    {lines[0]}", "except Exception:", f"    return  # {REFUSAL}"]
        yield from [f"for _ in range({step.times}):", *(f"    {line}" for line in lines)] if step.times > 1 else lines
    last = "result = " * bool(expected.checks) + _call(subject, subject.calls[-1])
    if expected.codes:
        yield from ("try:", f"    {last}", "except Exception as error:")
        yield from [f'    assert getattr(error, "code", None) in {expected.codes!a}'] * (None not in expected.codes)
        yield "    return" if expected.must_throw else f"    return  # {REFUSAL}"
        yield from ['raise AssertionError("it was not refused")'] * expected.must_throw
    else:
        yield last
    yield from map(_assertion, expected.checks)


def plain(runner: str, subject: Subject, expected: Expectations) -> str:
    interface, helpers = subject.interface, [_loading(subject)]
    factory, fallback = python_name(str(interface["factory"])), interface["fallback"]
    made = f"target.{factory}(folder)"
    made += f' if hasattr(target, "{factory}") else target.{fallback}()' if fallback else ""
    helpers += [_SETTLED] * subject.model.has("asynchronous")
    if any(call.scribble for call in subject.calls):
        scribbling = _SCRIBBLING.format(_settled(subject, "call(*args, **options)"))
        helpers += [bundle.python_values("scribble"), scribbling]
    helpers.append(f"def create(folder):\n    return {_settled(subject, made)}")
    helpers.append(f'def close(store):\n    if hasattr(store, "close"):\n        {_settled(subject, "store.close()")}')
    body = ["store = create(folder)", "try:", *(f"    {line}" for line in _steps(subject, expected))]
    body += ["finally:", "    close(store)"]
    if destroy := interface["destroy"] and python_name(interface["destroy"]):
        body += [f'    if hasattr(target, "{destroy}"):', f"        {_settled(subject, f'target.{destroy}(folder)')}"]
    return _file(subject, (), "\n\n\n".join(each.strip() for each in helpers), body)


_PERFORM = """
def perform(driver, call):
    args, result = [thaw(from_json(arg)) for arg in call["args"]], None
    try:
        result = driver.exports.settle(driver.call(call["op"], args))
        return {"ok": to_json(freeze(result))}
    except Exception as error:
        return {"threw": raised(error).code}
    finally:
        if call.get("scribble"):
            scribble((args, result))
"""


def driven(runner: str, subject: Subject) -> str:
    scripted = " ".join(f"call_{python_name(call.op)}" for call in subject.calls)
    source, name = bundle.python(subject.model.contract.name, f"{_PERFORM} Exports open close destroy {scripted}")
    body = [
        "forbidden = [",
        *(f"    {pair!a}," for pair in subject.script()),
        "]",
        f"driver = {name}(Exports(vars(target)), {subject.table()!a}, folder)",
        "driver.open()",
        "try:",
        "    seen = [perform(driver, call) for call, _ in forbidden]",
        "finally:",
        "    driver.close()",
        "    driver.destroy()",
        "assert list(map(from_json, seen)) != [from_json(outcome) for _, outcome in forbidden]",
    ]
    return _file(subject, DRIVEN, f"{source}{_PERFORM}\n\n{_loading(subject)}", body)


def replaying(runner: str, subject: Subject, trace: str, options: Sequence[str]) -> str:
    body = [
        "trace = [",
        *(f"    {line!a}," for line in trace.splitlines()),
        "]",
        'with open(f"{folder}/trace.json", "w") as file:',
        "    file.writelines(trace)",
        f'command = ["leaseproof", "replay", file.name, {", ".join(map(ascii, options))}]',
        "done = subprocess.run(command, capture_output=True, text=True)",
        "assert done.returncode == 0, done.stdout + done.stderr",
    ]
    return _file(subject, (), "", body)
