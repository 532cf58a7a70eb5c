#!/usr/bin/env python3
"""Measures what a large fleet costs one service and its PostgreSQL, with workers that make the calls and run nothing.

It needs the generated gRPC code on PYTHONPATH: see examples/python/client.py.
"""

import argparse
import asyncio
import itertools
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import grpc

from cufo.v1 import job_pb2, jobs_pb2, jobs_pb2_grpc, workers_pb2, workers_pb2_grpc

OFFERS = job_pb2.Capabilities(toolkits=[job_pb2.Toolkit(version="13.0", targets=[90])])
TENANTS = 4
DEPTH = 3


def seconds_used(process: int) -> float:
    """Its own CPU time."""
    fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Fleet:
    def __init__(self, address: str, worker_token: str, tokens: list[str]) -> None:
        self.address = address
        self.worker = (("authorization", f"Bearer {worker_token}"),)
        self.users = itertools.cycle([(("authorization", f"Bearer {token}"),) for token in tokens])
        self.jobs = jobs_pb2_grpc.JobsStub(self.connect())
        self.waits: list[float] = []

    def connect(self) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])

    async def submit(self, seconds: float) -> None:
        """A job's source says when it was sent, and how long it takes."""
        source = job_pb2.File(name="a.cuf", contents=f"{time.monotonic()} {seconds}".ljust(1000).encode())
        spec = job_pb2.JobSpec(action=job_pb2.ACTION_BUILD, sources=[source])
        await self.jobs.SubmitJob(jobs_pb2.SubmitJobRequest(spec=spec), metadata=next(self.users))

    async def work(self, name: str) -> None:
        stub = workers_pb2_grpc.WorkersStub(self.connect())
        known: list[str] = []

        async def beat(lease: workers_pb2.Lease) -> None:
            while True:
                await stub.Heartbeat(workers_pb2.HeartbeatRequest(lease=lease), metadata=self.worker)

        async def preview(allowance: int) -> None:
            while allowance:
                ask = workers_pb2.PreviewJobRequest(
                    worker_id=name, capabilities=OFFERS, depth=DEPTH, known_job_ids=known[-64:]
                )
                if job := (await stub.PreviewJob(ask, metadata=self.worker)).job_id:
                    known.append(job)
                    allowance -= 1

        async def hold(lease: workers_pb2.Lease, allowance: int) -> None:
            await asyncio.gather(beat(lease), preview(allowance))

        while True:
            ask = workers_pb2.LeaseJobRequest(worker_id=name, capabilities=OFFERS, lease_key=str(uuid.uuid4()))
            answer = await stub.LeaseJob(ask, metadata=self.worker)
            if not answer.HasField("assignment"):
                continue
            lease = answer.assignment.lease
            sent, seconds = map(float, answer.assignment.spec.sources[0].contents.split())
            self.waits.append(time.monotonic() - sent)
            allowance = DEPTH if not known or lease.job_id in known else 1
            try:
                await asyncio.wait_for(hold(lease, allowance), seconds)
            except asyncio.TimeoutError:
                end = job_pb2.Event(finished=job_pb2.JobResult(outcome=job_pb2.OUTCOME_SUCCEEDED))
                await stub.ReportEvents(
                    workers_pb2.ReportEventsRequest(lease=lease, events=[end]), metadata=self.worker
                )

    async def send(self, rate: float, seconds: float) -> None:
        """At random moments."""
        due = time.monotonic()
        while True:
            due += random.expovariate(rate)
            await asyncio.sleep(due - time.monotonic())
            await self.submit(seconds)


async def measure(fleet: Fleet, parts: list[int], workers: int, busy: int, rate: float, period: float) -> str:
    """`parts` are the service's process and PostgreSQL's first."""

    def used() -> list[float]:
        children = Path(f"/proc/{parts[1]}/task/{parts[1]}/children").read_text().split()
        return [seconds_used(parts[0]), sum(seconds_used(int(child)) for child in children)]

    async def observe() -> str:
        await asyncio.sleep(5)
        # The first jobs end as if the load had always been there.
        for _ in range(busy):
            await fleet.submit(random.uniform(0, busy / rate) if rate else 3600)
        tasks.extend([asyncio.create_task(fleet.send(rate, busy / rate))] if rate else [])
        await asyncio.sleep(10)
        fleet.waits.clear()
        before = used()
        await asyncio.sleep(period)
        cores = [f"{(now - then) / period:.2f}" for now, then in zip(used(), before, strict=True)]
        peak = int(Path(f"/proc/{parts[0]}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        wait = f"{statistics.median(fleet.waits) * 1e3:.0f}" if fleet.waits else ""
        return f"| {busy} | {len(fleet.waits) / period:.0f} | {' | '.join(cores)} | {peak:.0f} | {wait} |"

    async def join(number: int) -> None:
        await asyncio.sleep(3 * number / workers)
        await fleet.work(str(number))

    tasks = [asyncio.create_task(join(number)) for number in range(workers)]
    row = await observe()
    # None ends unless a call has failed, as when a lease is lost.
    for task in tasks:
        if not task.cancel():
            task.result()
    return row


async def trial(cufo: str, workers: int, busy: int, rate: float, period: float) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [cufo, "up", "--dir", folder, "--device", "cpu", "--workers", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"CUFO_LOG": "error"}) as up:
            assert up.stderr is not None
            try:
                said = up.stderr.readline()
                url = said.partition("ready at ")[2].split(";")[0] or sys.exit(said)
                create = [
                    cufo,
                    "--server",
                    url,
                    "--token-file",
                    f"{folder}/tokens/admin",
                    "token",
                    "create",
                    "--tenant",
                ]
                tokens = [subprocess.check_output([*create, str(n)], text=True).strip() for n in range(TENANTS)]
                fleet = Fleet(url.removeprefix("http://"), Path(folder, "tokens/worker").read_text(), tokens)
                postgres = int(Path(folder, "postgres/data/postmaster.pid").read_text().split()[0])
                return await measure(fleet, [up.pid, postgres], workers, busy, rate, period)
            finally:
                up.send_signal(signal.SIGINT)
                up.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cufo", default="cufo")
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("loads", nargs="*", default=["0,0", "1000,0", "800,10", "800,50"], metavar="BUSY,JOBS_A_SECOND")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    print("| Busy | Jobs a second | Service (cores) | PostgreSQL (cores) | Service (MB) | Median wait (ms) |")
    print("|---|---|---|---|---|---|")
    for load in options.loads:
        busy, rate = load.split(",")
        print(asyncio.run(trial(options.cufo, options.workers, int(busy), float(rate), options.seconds)), flush=True)


if __name__ == "__main__":
    main()
