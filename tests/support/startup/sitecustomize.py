"""On the path of the programs that the tests start: much of a short Ansible run is Python collecting its imports."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
