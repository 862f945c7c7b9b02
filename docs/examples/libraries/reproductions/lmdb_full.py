"""After a first open on a full disk, the database never opens. Run it in an empty folder."""

import resource
from contextlib import suppress

import lmdb

# The limit on a file's size stands in for a disk that is full for a moment. A lock file would not fit under it.
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
with suppress(lmdb.Error):
    lmdb.open("store", lock=False)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
try:
    lmdb.open("store")
    print("with space again: it opens")
except lmdb.Error as error:
    print("with space again:", type(error).__name__)
