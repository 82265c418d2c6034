"""Times `skinedge serve` with 8 clients beside `skinedge classify` on a folder, and watches its memory.

    python benchmarks/serve.py FOLDER [COUNT]

FOLDER holds 600x450 JPEGs. Each of three rounds has COUNT pictures a side (1,000 by default), and leaves out
start-up. The clients share the server's cores. For Linux.
"""

import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from skinedge import device
from skinedge.text import table

SKINEDGE = [sys.executable, "-m", "skinedge"]
CLIENTS = 8
WARM_UP = 40


def usage(process):
    """Seconds on the clock and of the process's CPU time, and its resident megabytes."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return time.perf_counter(), cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def figures(before, after, count):
    """Pictures a second, CPU milliseconds a picture, and megabytes."""
    return count / (after[0] - before[0]), (after[1] - before[1]) / count * 1000, after[2]


def classify(paths, count):
    names = list(itertools.islice(itertools.cycle(paths), count + 2 * WARM_UP))
    arguments = [*SKINEDGE, "classify", "--format", "json", *names]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        marks = [usage(process) for n, _ in enumerate(process.stdout) if n in (WARM_UP, WARM_UP + count)]
    return figures(*marks, count)


def serve(process, port, photos, count):
    numbers = itertools.count()

    def client(_):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        while (number := next(numbers)) < count:
            connection.request("POST", "/classify", photos[number % len(photos)])
            assert json.loads(connection.getresponse().read())["status"] != "error"

    before = usage(process)
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return figures(before, usage(process), count)


def main(folder, count=1000):
    paths, count = sorted(Path(folder).glob("*.jpg"))[:100], int(count)
    photos = [path.read_bytes() for path in paths]
    rows = [["round", "", "pictures/s", "CPU ms a picture", "MB", "rate of classify"]]
    with subprocess.Popen([*SKINEDGE, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+)", process.stderr.readline())[1])
            serve(process, port, photos, WARM_UP)
            for number in "123":
                sides = {"classify": classify(paths, count), "serve": serve(process, port, photos, count)}
                for name, side in sides.items():
                    share = side[0] / sides["classify"][0]
                    rows.append([number, name, *(f"{value:.1f}" for value in side), f"{share:.0%}"])
        finally:
            process.terminate()
    print(device.name(), device.versions())
    print(table(rows, left=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
