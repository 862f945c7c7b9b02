"""Plays a trace with faults in it on real processes, and gives back the history of its calls.

Start at `scheduler.py`, which has `player.py` play each trace. `tracer.py` intercepts a process's system calls. Each of
those that touches the store's files or sockets is a "point", at which a fault can strike: a pause, a kill, an I/O
error, a lost connection or a power cut. `disk/` works out what a power cut leaves, and `recording.py` captures every
crash state of a call in one run.
"""
