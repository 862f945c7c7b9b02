/* The design in spec/leaseproof_spec/mailbox/design.py, by hand, for SPIN: the reference's readings, all assumptions.
 *
 * It is a yardstick for the explorer's speed, so both must visit the same graph. "states, stored" equals the states of
 * `leaseproof explore mailbox` at the same bounds, and "transitions" is one more, as SPIN counts the initial state.
 * Hence each move is one d_step, moves that change nothing are kept, and a field that means nothing is zero.
 *
 *     spin -DMESSAGES=3 -DCLIENTS=2 -DTTL=2 -DMAX_AGE=1 -a mailbox.pml
 *     gcc -O2 -DSAFETY -DNOREDUCE -DNOFAIR -DNOBOUNDCHECK -DNOCOMP -o pan pan.c && ./pan -n -w20
 */

#if !defined(MESSAGES) || !defined(CLIENTS) || !defined(TTL) || !defined(MAX_AGE)
#error "Define MESSAGES, CLIENTS, TTL and MAX_AGE."
#elif MESSAGES < 1 || MESSAGES > 5 || CLIENTS < 1 || CLIENTS > 3
#error "The moves are listed for 1 to 5 messages and 1 to 3 clients."
#endif

#define BIT(n) (1 << (n))
#define OLD (MAX_AGE + 1) /* reap treats all greater ages alike, so ageing stops here */
#define UNKNOWN 255

/* A set of mail is a mask, with bit n for the message sent after n others. Numbering is contiguous and restarts at a
 * drop, so a seq need not be stored: this is the mail with a seq of at most s. */
#define UP_TO(s) (BIT(sent - high + (s)) - 1)

/* The box. */
byte mail, high;
byte age[MESSAGES];
byte holder; /* the client + 1, or 0 for no lease */
byte life;   /* the lease's `until` + 1, as `until` goes down to -1 */
byte max_seq;
bit tombstoned;

/* The consumers. */
byte shown[CLIENTS]; /* bit s - 1 for seq s */
byte crashed;        /* bit c for client c */

/* What only the properties need. */
byte sent, top_seq, unseen;
byte window[CLIENTS], window_ticks[CLIENTS];

/* Scratch within one move, so no part of the state. SPIN refuses -DBFS with hidden variables. */
hidden byte i, before, young, taken, rival, acked, leased;

inline end_lease() { holder = 0; life = 0; max_seq = 0 }

inline close_window(c) { window[c] = 0; window_ticks[c] = 0 }

inline delete(set) {
    mail = mail & ~(set);
    for (i : 0 .. MESSAGES - 1) { age[i] = (mail & BIT(i) -> age[i] : 0) }
}

/* Properties of many moves. The others stand in the move that they are about. */

#define seen_before_deleted assert((unseen & ~mail) == 0)
#define tombstone_holds assert(!tombstoned || (mail & ~before) == 0)

/* Only a claim can break this, since nothing else adds to a window. */
inline one_consumer() {
    taken = 0;
    for (i : 0 .. CLIENTS - 1) { assert((taken & window[i]) == 0); taken = taken | window[i] }
}

/* Moves. */

inline append(its_age) { d_step {
    sent < MESSAGES -> before = mail;
    if
    :: tombstoned
    :: else ->
        high++;
        assert(high > top_seq); /* seq-never-reused */
        top_seq = high;
        mail = mail | BIT(sent); unseen = unseen | BIT(sent); age[sent] = its_age;
        sent++
    fi;
    seen_before_deleted; tombstone_holds
} }

inline claim(c) { d_step {
    !(crashed & BIT(c)) ->
    if
    :: mail && (holder == c + 1 || life <= 1) -> /* its own lease, none, or one at its deadline or past it */
        holder = c + 1; life = TTL + 1; max_seq = high;
        shown[c] = mail >> (sent - high);
        unseen = unseen & ~mail;
        window[c] = mail; window_ticks[c] = TTL;
        one_consumer()
    :: else
    fi
} }

inline ack(c, s) { d_step {
    shown[c] & BIT(s - 1) ->
    before = mail; rival = holder && holder != c + 1; leased = (holder && max_seq < s -> max_seq : s);
    acked = holder == c + 1;
    if
    :: acked ->
        delete(UP_TO(s));
        if :: s >= max_seq -> end_lease() :: else fi
    :: else
    fi;
    assert(!rival || mail == before); /* leased-mail-is-safe */
    assert((acked -> (mail & UP_TO(leased)) == 0 : mail == before)); /* ack-tells-the-truth */
    seen_before_deleted; tombstone_holds
} }

inline release(c) { d_step {
    shown[c] -> close_window(c);
    if :: holder == c + 1 -> end_lease() :: else fi
} }

inline crash(c) { d_step { shown[c] -> shown[c] = 0; crashed = crashed | BIT(c) } }

inline reap() { d_step {
    before = mail; young = 0; /* or of unknown age */
    for (i : 0 .. MESSAGES - 1) { young = young | (age[i] == OLD -> 0 : mail & BIT(i)) }
    if :: mail && !young -> delete(mail); unseen = 0 :: else fi;
    assert((young & ~mail) == 0); /* young-mail-survives */
    tombstone_holds
} }

inline drop() { d_step { delete(mail); end_lease(); high = 0; top_seq = 0; unseen = 0 } }

inline tick() { d_step {
    for (i : 0 .. MESSAGES - 1) {
        if :: (mail & BIT(i)) && age[i] < OLD -> age[i]++ :: else fi
    }
    for (i : 0 .. CLIENTS - 1) {
        if :: window_ticks[i] > 1 -> window_ticks[i]-- :: else -> close_window(i) fi
    }
    life = (life -> life - 1 : 0) /* last, as a d_step cannot end with a loop */
} }

/* A d_step cannot choose, so each argument is an option of the loop. Those beyond the bounds are left out, to save
 * trying them in every state. */
#if MESSAGES <= 3
#define ACKS(c) ack(c, 1) :: ack(c, 2) :: ack(c, 3)
#elif MESSAGES == 4
#define ACKS(c) ack(c, 1) :: ack(c, 2) :: ack(c, 3) :: ack(c, 4)
#else
#define ACKS(c) ack(c, 1) :: ack(c, 2) :: ack(c, 3) :: ack(c, 4) :: ack(c, 5)
#endif

active proctype mailbox() {
    do
    :: append(0) :: append(OLD) :: append(UNKNOWN)
    :: claim(0) :: ACKS(0) :: release(0) /* spared from crashes, so that somebody is left to deliver */
#if CLIENTS >= 2
    :: claim(1) :: ACKS(1) :: release(1) :: crash(1)
#endif
#if CLIENTS >= 3
    :: claim(2) :: ACKS(2) :: release(2) :: crash(2)
#endif
    :: reap()
    :: drop()
    :: tombstoned = 1
    :: seen_before_deleted /* reopen, which keeps everything */
    :: tick()
    od
}
