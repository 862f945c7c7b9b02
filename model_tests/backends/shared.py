"""A target for each store of `shared_broken`, which FAULT names."""

import os

from backends.shared_broken import SHARED, SOUND

_NAME = os.environ["FAULT"]
globals().update(SOUND[_NAME] if _NAME in SOUND else SHARED[_NAME][1])
