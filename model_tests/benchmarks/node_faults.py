"""Copies of the example Node store with one fault each. No reading of the contract permits any of them."""

from pathlib import Path

SOUND = Path(__file__).resolve().parents[2] / "docs" / "examples" / "mailbox.mjs"

_FIND = "return this.#scopes.get(scope)?.get(handle);"
_FENCE = "if (!box?.lease || box.lease.owner !== owner) return { acked: false };"
_SERVE = "return { messages: box.messages.map(detachMailboxMessage), maxSeq };"
_SWEEP = "for (const box of this.#scopes.get(scope)?.values() ?? []) {"


def _find_if(test: str) -> str:
    return f"for (const [s, boxes] of this.#scopes) for (const [h, box] of boxes) if ({test}) return box;"


# Kinds of fault from public bug reports on other queues and stores.
_FROM_THE_FIELD = {
    "seqs_sorted_as_text": (
        _SERVE,
        "return { messages: box.messages.map(detachMailboxMessage)"
        ".sort((a, b) => (`${a.seq}` < `${b.seq}` ? -1 : 1)), maxSeq };",
    ),
    "first_page_only": (_SERVE, "return { messages: box.messages.slice(0, 100).map(detachMailboxMessage), maxSeq };"),
    "deadline_in_whole_seconds": ("expiresAt: now + ttlMs", "expiresAt: Math.floor(now / 1000) * 1000 + ttlMs"),
    "zero_now_taken_for_absent": ("ttlMs, now = Date.now()) {", "ttlMs, now) {\n    now ||= Date.now();"),
    "key_joined_with_colon": (_FIND, _find_if("`${s}:${h}` === `${scope}:${handle}`")),
    "reap_matches_scope_prefix": (
        _SWEEP,
        "for (const box of [...this.#scopes]"
        ".flatMap(([s, boxes]) => s.startsWith(scope) ? [...boxes.values()] : [])) {",
    ),
    "handles_ignore_case": (_FIND, _find_if("s === scope && h.toLowerCase() === handle.toLowerCase()")),
}

# Bugs that the contract recounts or warns of.
_FROM_THE_CONTRACT = {
    "reap_restarts_seq": ("reaped += 1;", "box.lastSeq = 0;\n        reaped += 1;"),
    "reap_ages_by_last_message": ("newestSentAt(box.messages);", "newestSentAt(box.messages.slice(-1));"),
    "unknown_age_taken_for_old": (
        "if (!Number.isFinite(sentAt)) return undefined;",
        "if (!Number.isFinite(sentAt)) { newest ??= 0; continue; }",
    ),
    "ack_unfenced": (_FENCE, "if (!box?.lease) return { acked: false };"),
    "refused_ack_reports_success": (_FENCE, _FENCE.replace("acked: false", "acked: true")),
    "holder_cannot_renew": ("isLive(box.lease, now) && box.lease.owner !== owner", "isLive(box.lease, now)"),
    "unknown_meta_key_stripped": ('invalid(`${path}.${key}`, "is not a known field");', "continue;"),
}

_SLIPS = {
    "reap_off_by_one": ("now - newest > maxAgeMs", "now - newest >= maxAgeMs"),
    "ack_off_by_one": ("!(seq <= limit)", "!(seq < limit)"),
    "release_unfenced": ("if (box?.lease && box.lease.owner === owner) box", "if (box?.lease) box"),
    "hop_chain_shared": ("copy.hopChain = [...hopChain];", "copy.hopChain = hopChain;"),
    "notice_shared": ("{ ...meta, notice: { ...meta.notice } }", "{ ...meta }"),
    "renewal_keeps_old_deadline": (
        "expiresAt: now + ttlMs",
        "expiresAt: isLive(box.lease, now) ? box.lease.expiresAt : now + ttlMs",
    ),
    "drop_takes_whole_scope": ("boxes?.delete(handle);", "boxes?.clear();"),
}

FAULTS = _FROM_THE_FIELD | _FROM_THE_CONTRACT | _SLIPS


def faulty_stores(folder: Path) -> dict[str, Path]:
    """Write each store into the folder, and return its path by the name of its fault."""
    source = SOUND.read_text(encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.mjs" for name in FAULTS}
    for name, (old, new) in FAULTS.items():
        assert source.count(old) == 1, f"{name}: {old!r} must occur exactly once in {SOUND.name}"
        paths[name].write_text(source.replace(old, new), encoding="utf-8")
    return paths
