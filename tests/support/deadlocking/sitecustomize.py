"""With this folder on its path, a process deadlocks its substrate once the file $DEADLOCKS/PID exists."""

import gc
import os
import threading
import time
from pathlib import Path


def take_the_lock_for_good():
    while not Path(os.environ["DEADLOCKS"], str(os.getpid())).exists():
        time.sleep(0.1)
    for each in gc.get_objects():
        if type(each).__name__ == "JournalledState":
            each.lock.acquire()
    Path(os.environ["DEADLOCKS"], str(os.getpid())).unlink()
    threading.Event().wait()


threading.Thread(target=take_the_lock_for_good, daemon=True).start()
