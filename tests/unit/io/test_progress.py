import signal
import threading

from plugins.action.live import _progress_pipe
from plugins.module_utils._io.console import Console


def test_a_signal_cancels_the_module_even_if_it_reaches_another_thread_of_the_worker():
    former = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with _progress_pipe("", quiet=True) as pipe:
            console = Console(pipe)
            assert not console.cancelled.wait(0.1)

            threading.Thread(target=lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()

            assert console.cancelled.wait(30)
    finally:
        signal.signal(signal.SIGTERM, former)
