"""An application that forks while its threads are in mid-turn, from its very first turn on."""

import faulthandler
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import foldlog

CHILDREN, THREADS = 6, 3

log, ended = foldlog.connect(sys.argv[1]), threading.Event()


def turn(name):
    ticket = log.conversation("shared")
    prompt = ticket.prompt({"role": "user", "content": f"question {name}"})
    ticket.append({"role": "assistant", "content": f"answer {name}"}, reply_to=prompt)
    os.write(1, f"{name}\n".encode())


def talk(thread):
    for number in count():
        turn(f"thread {thread}.{number}")
        if ended.wait(0.005):
            return


pool = ThreadPoolExecutor(THREADS)
threads = [pool.submit(talk, thread) for thread in range(THREADS)]
children = []
for child in range(CHILDREN):
    time.sleep(0.002 * 3.5**child)  # From the first connection and the lazy imports to warm turns.
    if (pid := os.fork()) == 0:
        faulthandler.dump_traceback_later(120, exit=True)
        turn(f"child {child}")
        log.close()
        sys.exit(0)  # Not `os._exit`: finalisers too must leave the parent's connections alone.
    children.append(pid)
ended.set()
for thread in threads:
    thread.result()
codes = [os.waitpid(pid, 0)[1] for pid in children]
turn("parent")
sys.exit(any(codes) and f"The children ended with {codes}.")
