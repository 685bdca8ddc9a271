"""Checks the cost model on two hosts, which are network namespaces with no way out of this machine.

Each job runs on a link without a limit, and on one of a limited speed. The model predicts the
second time from the first, and from the traffic that the first has counted. It needs root and
iproute2.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import pgl_dist
from benchmarks.cost_model import Link, Traffic
from benchmarks.measure import PGL_DIST, measure, print_table

ADDRESSES = ("10.98.0.1", "10.98.0.2")
JOBS = ["fast", "deepwalk epoch=2 sharding=replicated"]
HEADER = ["Job", "Layout", "MB sent", "Calls", "No limit, s", "Predicted, s", "Measured, s"]


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def two_hosts(megabits: int | None) -> Iterator[list[str]]:
    hosts = [f"pgl-dist-{os.getpid()}-{number}" for number in range(2)]
    with ExitStack() as stack:
        for host in hosts:
            run(f"ip netns add {host}")
            stack.callback(run, f"ip netns delete {host}")
        run(f"ip -n {hosts[0]} link add eth0 type veth peer name eth0 netns {hosts[1]}")
        for host, address in zip(hosts, ADDRESSES, strict=True):
            run(f"ip -n {host} address add {address}/24 dev eth0")
            run(f"ip -n {host} link set eth0 up")
            run(f"ip -n {host} link set lo up")
            if megabits:
                limit = f"tbf rate {megabits}mbit burst 128kb latency 50ms"
                run(f"tc -n {host} qdisc add dev eth0 root {limit}")
        yield hosts


def time_job(words: list[str], megabits: int | None) -> tuple[float, dict[str, Any]]:
    """The seconds of the whole job, and its result."""
    endpoints = [f"{address}:8090" for address in ADDRESSES]
    with two_hosts(megabits) as hosts, tempfile.TemporaryDirectory() as folder:

        def be_rank(rank: int) -> float:
            variables = {  # as fleetrun sets them
                "PADDLE_MASTER": endpoints[0],
                "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
                "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
                "PADDLE_TRAINER_ID": str(rank),
                "PADDLE_TRAINERS_NUM": "2",
                "PADDLE_NNODES": "2",
                "POD_IP": ADDRESSES[rank],
                "GLOO_SOCKET_IFNAME": "eth0",
            }
            train = [*PGL_DIST, "train", *words, f"output={folder}/run"]
            return measure(["ip", "netns", "exec", hosts[rank], *train], variables).seconds

        with ThreadPoolExecutor(2) as pool:
            seconds = max(pool.map(be_rank, range(2)))
        return seconds, pgl_dist.load_run(f"{folder}/run").result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="generated:nodes=100000")
    parser.add_argument("--jobs", nargs="+", default=JOBS, help="Each a recipe and its keys.")
    parser.add_argument("--megabits", type=int, default=400, help="Of the link, each way.")
    options, rows = parser.parse_args(), []
    measure([*PGL_DIST, "info", options.dataset])  # fills the cache
    keys = [f"dataset={options.dataset}", "eval_every=0", "threads=1", "device=cpu"]
    for job in options.jobs:
        free, result = time_job([*job.split(), *keys], None)
        limited, _ = time_job([*job.split(), *keys], options.megabits)
        sharding, traffic = result["table_layout"]["sharding"], Traffic.of(result)
        # The first time has the calls' latency in it already.
        link = Link(options.megabits * 1e6 / 8, 0, one_way_at_a_time=sharding == "rows")
        times = (f"{seconds:.1f}" for seconds in (free, free + traffic.seconds_on(link), limited))
        rows.append(
            [f"`{job}`", sharding, f"{traffic.sent / 2**20:,.0f}", f"{traffic.calls:,.0f}", *times]
        )
    print_table(f"{options.dataset} on {options.megabits} Mbit/s", HEADER, rows)


if __name__ == "__main__":
    main()
