"""A test for `node:test` or vitest. All text from a trace goes in as an ASCII string literal."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from leaseproof.emit import bundle
from leaseproof.emit.expectations import Above, Check, Expectations, Result, Shape
from leaseproof.emit.subject import ACCEPTANCE, DRIVEN, REFUSAL, Subject, repeated
from leaseproof_spec.core.calls import WAIT, Call, Raised, Ref
from leaseproof_spec.core.faults import REOPEN
from leaseproof_spec.core.values import Atom, Record


def _file(runner: str, subject: Subject, notes: Sequence[str], helpers: str, body: Sequence[str]) -> str:
    """The body gets a scratch folder, `dir`."""
    lines = [
        *(f"// {note}" for note in (*subject.notes, *notes)),
        'import assert from "node:assert/strict";',
        'import * as fs from "node:fs";',
        'import * as os from "node:os";',
        f'import {{ test }} from "{"vitest" if runner == "vitest" else "node:test"}";',
        helpers.rstrip(),
        "",
        f"test({json.dumps(subject.title)}, {{ timeout: 600_000 }}, async () => {{",
        "  const dir = fs.mkdtempSync(`${os.tmpdir()}/case_`);",
        "  try {",
        *(f"    {line}" for line in body),
        "  } finally {",
        "    fs.rmSync(dir, { recursive: true, force: true });",
        "  }",
        "});",
    ]
    return "\n".join(lines) + "\n"


def _loading(subject: Subject) -> str:
    return f"""import {{ pathToFileURL }} from "node:url";

const loaded = await import(pathToFileURL({json.dumps(subject.target)}).href);
const target = {{ ...loaded.default?.default, ...loaded.default, ...loaded }};
"""


def _value(value: Any) -> str:
    if isinstance(value, Record):
        return f"{{ {', '.join(f'{_key(key)}: {_value(part)}' for key, part in value.items())} }}" if value else "{}"
    if type(value) is tuple:
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, Result):
        return f"step{value.step + 1}"
    if found := repeated(value):
        return f"{json.dumps(found[0])}.repeat({found[1]})"
    return value.value if isinstance(value, Atom) else json.dumps(value)


def _is_name(key: str) -> bool:
    return key.isascii() and key.isidentifier() and key != "__proto__"


def _key(key: str) -> str:
    return key if _is_name(key) else f"[{json.dumps(key)}]"


def _member(key: str | int | Shape) -> str:
    if isinstance(key, Shape):
        return ".length"
    return f".{key}" if isinstance(key, str) and _is_name(key) else f"[{json.dumps(key)}]"


def _argument(subject: Subject, arg: Any) -> str:
    if not isinstance(arg, Ref):
        return _value(arg)
    if isinstance(subject.seen[arg.index], Raised):
        return str(arg.plus)
    result = f"step{arg.index + 1}" if arg.key is None else f"(step{arg.index + 1}?.[{json.dumps(arg.key)}] ?? 0)"
    return f"{result} + {arg.plus}" if arg.plus else result


def _call(subject: Subject, call: Call) -> str:
    args = [_argument(subject, arg) for arg in call.args]
    if call.op == WAIT:
        return f"new Promise((done) => setTimeout(done, {call.args[0] + 1}))"
    if call.op == REOPEN:
        return "reopen()"
    if subject.interface["operations"][call.op]["reach"] == "method":
        function = f"store{_member(call.op)}"
    else:
        function, args = f"target{_member(call.op)}", ["store", *args]
    if call.scribble:
        return f"scribbling((...args) => {function}(...args), {', '.join(args)})"
    return f"{function}({', '.join(args)})"


_SCRIBBLING = """
// A caller may overwrite the arguments and the result of a call, once it has returned.
async function scribbling(call, ...args) {
  let result;
  try {
    result = await call(...args);
    return decode(encode(result));
  } finally {
    scribble([args, result]);
  }
}
"""


def _condition(value: str, option: Any) -> str:
    if isinstance(option, Above):
        return f"Number.isInteger({value}) && {value} > {_value(option.floor)}"
    if isinstance(option, Shape):
        return f"Array.isArray({value})" if option is Shape.LIST else f"{value} instanceof Object"
    return f"Object.is({value}, {_value(option)})"


def _assertion(check: Check) -> str:
    value = "result" + "".join(map(_member, check.path))
    if len(check.options) == 1 and not isinstance(check.options[0], Above | Shape):
        return f"assert.equal({value}, {_value(check.options[0])});"
    either = " || ".join(_condition(value, each) for each in check.options)
    return f'assert.ok({either}, "got " + JSON.stringify({value}));'


def _steps(subject: Subject, expected: Expectations) -> Iterator[str]:
    for step in subject.setup(expected):
        made, name = f"await {_call(subject, step.call)};", f"step{step.index_ + 1}"
        loop = f"for (let i = 0; i < {step.times}; i++) " if step.times > 1 else ""
        if step.threw:
            yield f"{loop}try {{ {made} return; }} catch {{}} // {ACCEPTANCE}"
        elif step.is_refusable:
            yield from [f"let {name};"] * step.is_named
            yield f"{loop}try {{ {f'{name} = ' * step.is_named}{made} }} catch {{ return; }} // {REFUSAL}"
        else:
            yield f"{loop}{f'const {name} = ' * step.is_named}{made}"
    last = _call(subject, subject.calls[-1])
    is_right = "true" if None in expected.codes else f"{json.dumps(expected.codes)}.includes(error.code)"
    if expected.must_throw:
        yield f"await assert.rejects(async () => {last}, (error) => error instanceof Error && {is_right});"
    elif expected.codes:
        yield "let result;"
        yield f"try {{ result = await {last}; }} catch (error) {{ return assert.ok({is_right}, error); }} // {REFUSAL}"
    else:
        yield f"{'const result = ' * bool(expected.checks)}await {last};"
    yield from map(_assertion, expected.checks)


def plain(runner: str, subject: Subject, expected: Expectations) -> str:
    interface, helpers = subject.interface, _loading(subject)
    factory, fallback = f"target.{interface['factory']}", interface["fallback"]
    made = f"{factory}?.({{ dir }}) ?? new target.{fallback}()" if fallback else f"{factory}({{ dir }})"
    helpers += f"const open = async (dir) => {made};"
    if any(call.scribble for call in subject.calls):
        helpers += f"\n{bundle.javascript_values(_SCRIBBLING)}{_SCRIBBLING}"
    reopening = "const reopen = async () => (await store.close?.(), (store = await open(dir)));"
    body = [
        "let store = await open(dir);",
        *[reopening] * any(call.op == REOPEN for call in subject.calls),
        "try {",
        *(f"  {line}" for line in _steps(subject, expected)),
        "} finally {",
        "  await store.close?.();",
        *[f"  await target.{interface['destroy']}?.({{ dir }});"] * bool(interface["destroy"]),
        "}",
    ]
    return _file(runner, subject, (), helpers, body)


_PERFORM = """
async function perform(driver, call) {
  const args = call.args.map(decode);
  let result;
  try {
    result = await driver.call(call.op, args);
    return { ok: encode(result) };
  } catch (error) {
    return { threw: thrown(error).code };
  } finally {
    if (call.scribble) scribble([args, result]);
  }
}
"""


def driven(runner: str, subject: Subject) -> str:
    scripted = " ".join(f"call_{call.op}" for call in subject.calls)
    source, name = bundle.javascript(subject.model.contract.name, f"{_PERFORM} open close destroy {scripted}")
    body = [
        "const forbidden = [",
        *(
            f"  JSON.parse({json.dumps(json.dumps(pair))})," if "__proto__" in repr(pair) else f"  {json.dumps(pair)},"
            for pair in subject.script()
        ),
        "];",
        f"const driver = new {name}(target, {json.dumps(subject.table())}, dir);",
        "const seen = [];",
        "await driver.open();",
        "try {",
        "  for (const [call] of forbidden) seen.push([call, await perform(driver, call)]);",
        "} finally {",
        "  await driver.close();",
        "  await driver.destroy();",
        "}",
        "assert.notDeepEqual(JSON.parse(JSON.stringify(seen)), forbidden);",
    ]
    return _file(runner, subject, DRIVEN, f"{source}{_PERFORM}\n{_loading(subject)}", body)


def replaying(runner: str, subject: Subject, trace: str, options: Sequence[str]) -> str:
    body = [
        "const trace = [",
        *(f"  {json.dumps(line)}," for line in trace.splitlines()),
        "];",
        'fs.writeFileSync(`${dir}/trace.json`, trace.join("\\n"));',
        f'const args = ["replay", `${{dir}}/trace.json`, {", ".join(map(json.dumps, options))}];',
        'const { status, stdout, stderr, error } = spawnSync("leaseproof", args, { encoding: "utf8" });',
        "assert.equal(status, 0, error ?? stdout + stderr);",
    ]
    return _file(runner, subject, (), 'import { spawnSync } from "node:child_process";', body)
