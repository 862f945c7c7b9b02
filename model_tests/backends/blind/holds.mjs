// Model-written from the declaration alone: a queue of held messages.
// Sound when FAULT is unset; FAULT=<name> switches on exactly one of the faults below.

export const faults = {
  "real-clock-never-clears": "The real clock wraps its timer handles and then fails to cancel them.",
  "real-clock-drops-delay": "The real clock fires a timer at once, whatever delay was asked for.",
  "held-at-from-wall-clock": "heldAt comes from the system time although a clock was injected.",
  "hop-chain-lost": "A parked entry loses its hop chain.",
  "peer-meta-lost": "A parked entry loses the typed record that the judge and the receipt route need.",
  "sent-at-restamped": "sentAt is overwritten with the moment of parking.",
  "cap-one-over": "The queue grows to one more than its cap before it evicts.",
  "evicts-newest": "A full queue evicts the entry parked last.",
  "evict-reason-deadline": "An eviction is announced with the reason of a timeout.",
  "evict-not-remembered": "An eviction leaves no decision.",
  "held-receipt-lost-on-evict": "An entry that pushes another out gets no held receipt.",
  "first-hold-is-reannounce": "An entry's first announcement is flagged as a repeat when others are already waiting.",
  "explicit-setting-expires": "A hold by explicit setting is given a deadline too.",
  "no-mode-never-expires": "Only one of the two review causes is given a deadline.",
  "null-expiry-defaults": "A null expiry falls back to five minutes instead of meaning never.",
  "deadline-from-sent-at": "The deadline is counted from sending rather than from parking.",
  "one-shared-deadline": "Parking an entry restarts the deadlines of those already waiting.",
  "deadline-no-receipt": "An entry that times out sends no receipt.",
  "deadline-not-remembered": "A timeout leaves no decision.",
  "timer-survives-settling": "A settled entry's timer still fires and settles it again as expired.",
  "deadline-survives-cause-move": "An entry whose cause moved to an explicit setting still times out.",
  "rebind-keeps-sink": "A second configure keeps the earlier sink.",
  "rebind-keeps-expiry": "A second configure keeps the earlier expiry for new holds.",
  "rebind-stays-detached": "After a detach, configuring again does not restore delivery.",
  "rebind-restarts-deadlines": "Repeating the same configure pushes the running deadlines back.",
  "detach-keeps-inject": "Approvals are still injected into a run that has ended.",
  "detach-stops-deadlines": "Detaching cancels the running deadlines.",
  "detach-mutes-receipts": "No receipt is sent while detached.",
  "detach-unconfigures": "configured() turns false again after a detach.",
  "configured-by-hold": "configured() turns true once something is parked, with no configure.",
  "rejudge-stops-at-refusal": "A re-judgment ends at the first refusal and leaves later entries unjudged.",
  "rejudge-always-reannounces": "A re-judgment announces entries whose cause stayed the same.",
  "cause-move-silent": "A changed cause is stored but not announced.",
  "cause-move-not-stored": "A changed cause is announced but the entry keeps the old one.",
  "cause-move-not-flagged": "A changed cause is announced as though the entry were new.",
  "rejudge-refusal-receipt-denied": "A refusal on re-judgment sends the receipt of a person's denial.",
  "rejudge-refusal-not-remembered": "A refusal on re-judgment leaves no decision.",
  "rejudge-held-counts-moves": "The held tally of a re-judgment counts only entries whose cause changed.",
  "rejudge-reason-approved": "A delivery that nobody approved is announced with the reason approved.",
  "rejudge-parks-unmarked": "An entry accepted on re-judgment with no live run is not marked released.",
  "released-beats-refusal": "A parked approval is delivered even when the judge now refuses it.",
  "released-needs-accept": "A parked approval is not flushed while the judge still says hold.",
  "deferred-is-delivered": "A deferred injection is settled as delivered.",
  "deferred-loses-release": "A deferred injection clears the entry's released mark.",
  "parked-approval-sends-delivered": "An approval with no live run already sends the delivered receipt.",
  "inject-throw-keeps-entry": "An entry whose injection throws stays parked instead of being dropped.",
  "inject-throw-no-receipt": "An entry whose injection throws is dropped without a receipt.",
  "inject-throw-reports-delivered": "An approval whose injection throws is answered with delivered.",
  "approve-skips-judge": "An approval is delivered without consulting the judge.",
  "policy-drop-reports-dropped": "An approval that the judge refuses is answered with a plain dropped.",
  "deny-receipt-refused": "A denial sends the receipt of a policy refusal.",
  "deny-detached-not-remembered": "A denial between runs leaves no decision.",
  "cancel-no-receipt": "A cancellation sends no receipt.",
  "settle-repeats-outcome": "Settling an already decided seq repeats the decision instead of saying gone.",
  "delivery-not-announced": "A delivered entry leaves the queue without onSettled.",
  "on-settled-required": "Settling throws when the sink omits the optional onSettled.",
  "size-skips-released": "size() leaves out entries that are parked as released.",
  "reconcile-sends-receipt": "A superseded entry sends a receipt.",
  "reconcile-records-decision": "A superseded entry leaves a decision.",
  "reconcile-ignores-empty": "An empty snapshot retires nothing.",
  "reconcile-spares-released": "A released entry is kept although its record has left the box.",
  "reconcile-only-below-lowest": "Only seqs below the lowest present one are retired, so gaps are missed.",
  "reconcile-returns-remaining": "reconcile answers with the number kept rather than the number retired.",
  "reconcile-settles-dropped": "A superseded entry is announced as dropped.",
  "shutdown-skips-untimed": "A shutdown leaves behind the entries that have no deadline.",
  "shutdown-no-receipts": "A shutdown sends no receipts.",
  "decisions-lost-on-rebind": "Configuring for the next run wipes the decisions.",
  "decision-stores-reason": "A timeout is remembered under its reason rather than its settlement.",
  "decisions-unbounded": "Decisions pile up beyond the declared memory.",
  "decisions-bounded-by-cap": "Only as many decisions are kept as the queue's cap.",
  "forget-up-to-highest": "Forgetting a seq also forgets every lower one.",
  "forget-needs-array": "forgetDecisions does nothing for an iterable that is not an array.",
  "key-ignores-scope": "Sessions of the same name in different scopes share a key.",
  "key-ignores-box": "A session's own box and another box it drains share a key.",
  "registry-drops-cap": "The registry does not pass the cap to a queue it creates.",
  "registry-adopts-later-clock": "A clock given on a later lookup replaces the queue's clock.",
  "if-any-creates": "A lookup that finds no queue answers undefined but leaves one behind.",
  "if-any-ignores-box": "The read-only lookup answers with the session's own queue whatever box is named.",
  "reset-sends-receipts": "The test reset shuts queues down gracefully, with receipts.",
  "reset-leaves-timers": "The test reset leaves deadlines running.",
};

const bug = (name) => process.env.FAULT === name;
if (process.env.FAULT && !Object.hasOwn(faults, process.env.FAULT)) {
  throw new Error(`unknown FAULT: ${process.env.FAULT}`);
}

const DEFAULT_CAP = 100;
export const PEER_HELD_DECISION_MEMORY = 4 * DEFAULT_CAP;

export const realPeerClock = {
  now: () => Date.now(),
  setTimeout: (fn, ms) => ({ timer: setTimeout(fn, bug("real-clock-drops-delay") ? 0 : ms) }),
  clearTimeout: (handle) => clearTimeout(bug("real-clock-never-clears") ? handle : handle?.timer),
};

const expires = (cause) =>
  cause === "mode-mismatch" ||
  (cause === "no-mode-asserted" && !bug("no-mode-never-expires")) ||
  bug("explicit-setting-expires");

/** The queue, and the controls that only the registry uses. */
function build(key, { cap = DEFAULT_CAP, clock = realPeerClock } = {}) {
  const entries = new Map(); // by seq, oldest first
  const timers = new Map();
  const decided = new Map();
  const approved = new WeakSet();
  let sink;
  let expiryMs = null;
  let detached = false;

  function disarm(seq) {
    if (timers.has(seq)) clock.clearTimeout(timers.get(seq));
    timers.delete(seq);
  }
  const disarmAll = () => [...timers.keys()].forEach(disarm);

  function arm(entry) {
    if (expiryMs === null || entry.released || timers.has(entry.seq) || !expires(entry.cause)) return;
    const ms = bug("deadline-from-sent-at") ? Math.max(0, entry.sentAt + expiryMs - clock.now()) : expiryMs;
    const fire = () => {
      timers.delete(entry.seq);
      leave(entry, "expired", "deadline", {
        receipt: !bug("deadline-no-receipt"),
        remember: !bug("deadline-not-remembered"),
      });
    };
    timers.set(entry.seq, clock.setTimeout(fire, ms));
  }

  function send(entry, state) {
    if (!(detached && bug("detach-mutes-receipts"))) sink?.receipt(entry, state);
  }

  function record(seq, word) {
    decided.delete(seq);
    decided.set(seq, word);
    const limit = bug("decisions-bounded-by-cap") ? cap : PEER_HELD_DECISION_MEMORY;
    if (decided.size > limit && !bug("decisions-unbounded")) decided.delete(decided.keys().next().value);
  }

  function leave(entry, settlement, reason, { receipt = true, state = settlement, remember = true } = {}) {
    entries.delete(entry.seq);
    if (!bug("timer-survives-settling")) disarm(entry.seq);
    if (remember) record(entry.seq, reason === "deadline" && bug("decision-stores-reason") ? reason : settlement);
    if (receipt) send(entry, state);
    if (settlement === "delivered" && bug("delivery-not-announced")) return;
    if (bug("on-settled-required")) sink?.onSettled(entry, settlement, reason, entries.size);
    else sink?.onSettled?.(entry, settlement, reason, entries.size);
  }

  function park(entry, mark = true) {
    if (mark) entry.released = true;
    else delete entry.released;
    disarm(entry.seq);
    return "released_pending";
  }

  function release(entry, reason) {
    if (!sink?.inject || (detached && !bug("detach-keeps-inject"))) {
      if (reason === "approved" && bug("parked-approval-sends-delivered")) send(entry, "delivered");
      return park(entry, !(reason === "rejudge" && bug("rejudge-parks-unmarked")));
    }
    let answer;
    try {
      answer = sink.inject(entry);
    } catch {
      if (bug("inject-throw-keeps-entry")) return park(entry);
      leave(entry, "dropped", "inject_failed", { receipt: !bug("inject-throw-no-receipt") });
      return bug("inject-throw-reports-delivered") ? "delivered" : "dropped";
    }
    if (answer === "deferred" && !bug("deferred-is-delivered")) return park(entry, !bug("deferred-loses-release"));
    leave(entry, "delivered", bug("rejudge-reason-approved") ? "approved" : reason);
    return "delivered";
  }

  function keepHolding(entry, cause) {
    if (cause === entry.cause && !bug("rejudge-always-reannounces")) return;
    if (!bug("cause-move-not-stored")) entry.cause = cause;
    if (expires(cause)) arm(entry);
    else if (!bug("deadline-survives-cause-move")) disarm(entry.seq);
    if (!bug("cause-move-silent")) sink?.onHeld?.(entry, entries.size, cause, !bug("cause-move-not-flagged"));
  }

  const queue = {
    key,
    configure(cfg) {
      const again = sink !== undefined;
      if (!(again && bug("rebind-keeps-sink"))) sink = cfg.sink;
      if (!(again && bug("rebind-keeps-expiry"))) expiryMs = cfg.dialogExpiryMs;
      if (bug("null-expiry-defaults")) expiryMs ??= 300_000;
      if (!bug("rebind-stays-detached")) detached = false;
      if (bug("decisions-lost-on-rebind")) decided.clear();
      if (bug("rebind-restarts-deadlines")) [...timers.keys()].forEach(restart);
      if (!again) entries.forEach(arm);
    },
    detachLeg() {
      detached = true;
      if (bug("detach-stops-deadlines")) disarmAll();
    },
    configured() {
      if (detached && bug("detach-unconfigures")) return false;
      return sink !== undefined || (entries.size > 0 && bug("configured-by-hold"));
    },
    hold(given) {
      if (entries.has(given.seq)) return;
      const full = entries.size > 0 && entries.size >= cap + (bug("cap-one-over") ? 1 : 0);
      if (full) {
        const victim = [...entries.values()].at(bug("evicts-newest") ? -1 : 0);
        leave(victim, "expired", bug("evict-reason-deadline") ? "deadline" : "evicted", {
          remember: !bug("evict-not-remembered"),
        });
      }
      const entry = { ...given, heldAt: bug("held-at-from-wall-clock") ? Date.now() : clock.now() };
      delete entry.released;
      if (bug("hop-chain-lost")) delete entry.hopChain;
      if (bug("peer-meta-lost")) delete entry.peerMeta;
      if (bug("sent-at-restamped")) entry.sentAt = entry.heldAt;
      if (bug("one-shared-deadline")) [...timers.keys()].forEach(restart);
      entries.set(entry.seq, entry);
      arm(entry);
      sink?.onHeld?.(entry, entries.size, entry.cause, entries.size > 1 && bug("first-hold-is-reannounce"));
      if (!(full && bug("held-receipt-lost-on-evict"))) send(entry, "held");
    },
    rejudge() {
      const tally = { released: 0, refused: 0, held: 0 };
      if (!sink) return { ...tally, held: entries.size };
      for (const entry of queue.list()) {
        if (entries.get(entry.seq) !== entry) continue;
        const { verdict, cause } = sink.judge(entry);
        if (verdict === "refuse" && !(entry.released && bug("released-beats-refusal"))) {
          leave(entry, "refused", "rejudge", {
            state: bug("rejudge-refusal-receipt-denied") ? "denied" : "refused",
            remember: !bug("rejudge-refusal-not-remembered"),
          });
          tally.refused++;
          if (bug("rejudge-stops-at-refusal")) break;
        } else if (verdict === "accept" || (entry.released && !bug("released-needs-accept"))) {
          if (release(entry, approved.has(entry) ? "approved" : "rejudge") !== "dropped") tally.released++;
        } else {
          if (cause !== entry.cause || !bug("rejudge-held-counts-moves")) tally.held++;
          keepHolding(entry, cause);
        }
      }
      return tally;
    },
    reconcile(present) {
      if (present.size === 0 && bug("reconcile-ignores-empty")) return 0;
      const absent = queue.list().filter(({ seq, released }) => {
        if (released && bug("reconcile-spares-released")) return false;
        return bug("reconcile-only-below-lowest") ? seq < Math.min(...present) : !present.has(seq);
      });
      for (const entry of absent) {
        leave(entry, bug("reconcile-settles-dropped") ? "dropped" : "expired", "superseded", {
          receipt: bug("reconcile-sends-receipt"),
          remember: bug("reconcile-records-decision"),
        });
      }
      return bug("reconcile-returns-remaining") ? entries.size : absent.length;
    },
    settle(seq, decision) {
      const entry = entries.get(seq);
      if (!entry) {
        const word = bug("settle-repeats-outcome") ? decided.get(seq) : undefined;
        return word === "refused" ? "dropped_by_policy" : (word ?? "gone");
      }
      if (decision === "deny") {
        leave(entry, "denied", "denied", {
          state: bug("deny-receipt-refused") ? "refused" : "denied",
          remember: !(detached && bug("deny-detached-not-remembered")),
        });
        return "denied";
      }
      if (decision === "cancel") {
        leave(entry, "expired", "cancelled", { receipt: !bug("cancel-no-receipt") });
        return "expired";
      }
      if (!bug("approve-skips-judge") && sink?.judge(entry).verdict === "refuse") {
        leave(entry, "refused", "rejudge");
        return bug("policy-drop-reports-dropped") ? "dropped" : "dropped_by_policy";
      }
      approved.add(entry);
      return release(entry, "approved");
    },
    list: () => [...entries.values()],
    size: () => (bug("size-skips-released") ? queue.list().filter((e) => !e.released).length : entries.size),
    shutdown() {
      for (const entry of queue.list()) {
        if (!timers.has(entry.seq) && bug("shutdown-skips-untimed")) continue;
        leave(entry, "expired", "shutdown", { receipt: !bug("shutdown-no-receipts") });
      }
    },
    decisions: () => new Map(decided),
    forgetDecisions(seqs) {
      if (!Array.isArray(seqs) && bug("forget-needs-array")) return;
      for (const seq of seqs) {
        decided.delete(seq);
        if (bug("forget-up-to-highest")) for (const other of decided.keys()) if (other < seq) decided.delete(other);
      }
    },
  };

  function restart(seq) {
    disarm(seq);
    arm(entries.get(seq));
  }

  function crash() {
    if (bug("reset-sends-receipts")) queue.shutdown();
    if (!bug("reset-leaves-timers")) disarmAll();
    entries.clear();
    decided.clear();
  }

  return { queue, crash, setClock: (next) => (clock = next) };
}

export function createPeerHeldQueue(key, opts) {
  return build(key, opts).queue;
}

const registry = new Map();

export function peerHeldQueueKey(scope, sessionId, box) {
  const parts = [bug("key-ignores-scope") ? "" : scope, sessionId];
  if (box !== undefined && !bug("key-ignores-box")) parts.push(box);
  return JSON.stringify(parts);
}

export function peerHeldQueueFor(scope, sessionId, { cap, clock, box } = {}) {
  const key = peerHeldQueueKey(scope, sessionId, box);
  if (!registry.has(key)) registry.set(key, build(key, { cap: bug("registry-drops-cap") ? undefined : cap, clock }));
  else if (clock && bug("registry-adopts-later-clock")) registry.get(key).setClock(clock);
  return registry.get(key).queue;
}

export function peerHeldQueueIfAny(scope, sessionId, box) {
  const found = registry.get(peerHeldQueueKey(scope, sessionId, bug("if-any-ignores-box") ? undefined : box));
  if (!found && bug("if-any-creates")) peerHeldQueueFor(scope, sessionId, { box });
  return found?.queue;
}

export function resetPeerHeldQueuesForTests() {
  for (const { crash } of registry.values()) crash();
  registry.clear();
}
