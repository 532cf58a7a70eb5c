"""Runs CUDA Fortran sources through a cufo service, with nothing but the generated gRPC code.

    pip install grpcio grpcio-tools
    mkdir generated
    python -m grpc_tools.protoc -I proto --python_out=generated --grpc_python_out=generated proto/cufo/v1/*.proto
    PYTHONPATH=generated python examples/python/client.py examples/saxpy.cuf

CUFO_SERVER names the service, CUFO_TOKEN holds the token, and CUFO_CA_CERT may name a private authority.
CUFO_DEVICE=cpu asks for the CPU device.
"""

import os
import sys
import uuid
from pathlib import Path

import grpc

from cufo.v1 import job_pb2, jobs_pb2, jobs_pb2_grpc

COULD_NOT_RUN = 125


def connect() -> grpc.Channel:
    scheme, address = os.environ["CUFO_SERVER"].split("://")
    if scheme == "http":
        return grpc.insecure_channel(address)
    authority = Path(os.environ["CUFO_CA_CERT"]).read_bytes() if "CUFO_CA_CERT" in os.environ else None
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority))


def bearer() -> tuple[tuple[str, str]]:
    return (("authorization", f"Bearer {os.environ['CUFO_TOKEN']}"),)


def make_spec(paths: list[str]) -> job_pb2.JobSpec:
    on_cpu = os.environ.get("CUFO_DEVICE") == "cpu"
    return job_pb2.JobSpec(
        action=job_pb2.ACTION_RUN,
        sources=[job_pb2.File(name=path, contents=Path(path).read_bytes()) for path in paths],
        run=job_pb2.RunOptions(device=job_pb2.DEVICE_KIND_CPU if on_cpu else job_pb2.DEVICE_KIND_GPU),
    )


def follow(jobs: jobs_pb2_grpc.JobsStub, job_id: str) -> job_pb2.JobResult:
    """Shows the job's output and diagnostics as they come, and returns its result."""
    for response in jobs.WatchJob(jobs_pb2.WatchJobRequest(job_id=job_id), metadata=bearer()):
        event: job_pb2.Event = response.event
        match event.WhichOneof("kind"):
            case "output":
                stream = sys.stdout if event.output.stream == job_pb2.STREAM_STANDARD_OUTPUT else sys.stderr
                stream.buffer.write(event.output.data)
                stream.flush()
            case "diagnostic":
                place = event.diagnostic.location
                # With !r, so that an escape sequence in a source file stays text.
                print(f"{place.file!r}, line {place.line}: {event.diagnostic.message!r}", file=sys.stderr)
            case "restarted":
                print(f"the job starts again, and its output with it: {event.restarted.reason!r}", file=sys.stderr)
            case "finished":
                return event.finished
    raise RuntimeError("the stream ended without a result")


def main() -> int:
    with connect() as channel:
        jobs = jobs_pb2_grpc.JobsStub(channel)
        try:
            request = jobs_pb2.SubmitJobRequest(request_id=str(uuid.uuid4()), spec=make_spec(sys.argv[1:]))
            job = jobs.SubmitJob(request, metadata=bearer())
            result = follow(jobs, job.id)
        except grpc.RpcError as error:
            print(error.details(), file=sys.stderr)
            return COULD_NOT_RUN

    for kernel in result.kernels:
        print(f"kernel {kernel.name}: registers {kernel.registers}, launches {kernel.launches}", file=sys.stderr)
    if result.message:
        print(repr(result.message), file=sys.stderr)
    return result.exit_status


if __name__ == "__main__":
    sys.exit(main())
