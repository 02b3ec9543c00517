"""Downloads from a loopback server: patchspark beside img2dataset, on the same cores.

    python benchmarks/ingest_urls.py PHOTO_FOLDER --img2dataset VENV/bin/img2dataset

Both keep the original bytes, hash them, and refuse what does not decode. Each URL gives a photo
with its own number appended, so that nothing is a duplicate. Times are of the whole process.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path


def serve(listener: socket.socket, photos: list[bytes]) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                number = request.split(b" ")[1][1:-4]
                photo = photos[int(number) % len(photos)]
                head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (len(photo) + len(number))
                writer.write(b"".join([head, photo, number]))
                await writer.drain()
        writer.close()

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(run())


def timed(command: list[object]) -> tuple[float, float, str]:
    """Wall seconds, CPU seconds (without Spark's, as nobody waits for its JVM), and the output."""
    environment = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"}
    used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds = time.perf_counter() - started
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, done.stdout


def run_patchspark(urls: Path, output: Path, engine: str, cores: int) -> tuple[int, float, float]:
    command = [sys.executable, "-m", "patchspark", "ingest", urls, "--corpus", output, "--json"]
    flags = ["--allow-private-urls", "--engine", engine, "--workers", cores]
    seconds, cpu, printed = timed([*command, *flags])
    return json.loads(printed)["added"], seconds, cpu


def run_img2dataset(
    program: Path, urls: Path, output: Path, threads: int, cores: int
) -> tuple[int, float, float]:
    settings = {
        "url_list": urls,
        "output_folder": output,
        "output_format": "webdataset",
        "resize_mode": "no",
        "skip_reencode": True,
        "extract_exif": False,
        "processes_count": cores,
        "thread_count": threads,
        "number_sample_per_shard": -(-len(urls.read_text().splitlines()) // cores),
    }
    seconds, cpu, _ = timed([program, *(f"--{name}={value}" for name, value in settings.items())])
    stats = (json.loads(file.read_text()) for file in output.glob("*_stats.json"))
    return sum(shard["successes"] for shard in stats), seconds, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--urls", type=int, default=25_000)
    parser.add_argument("--engines", nargs="*", default=["threads", "spark"])
    parser.add_argument("--img2dataset", type=Path, help="its program, in an environment apart")
    parser.add_argument("--img2dataset-threads", type=int, nargs="+", default=[4])
    arguments = parser.parse_args()

    files = sorted(f for f in arguments.photos.rglob("*") if f.suffix.lower() in (".jpg", ".jpeg"))
    photos, cores = [file.read_bytes() for file in files], len(os.sched_getaffinity(0))
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    multiprocessing.Process(target=serve, args=(listener, photos), daemon=True).start()
    base = f"http://127.0.0.1:{listener.getsockname()[1]}"
    mean = sum(map(len, photos)) / len(photos) / 1000
    print(f"{arguments.urls:,} URLs of {mean:.0f} kB, {cores} cores (shared with the server)")

    runs = {
        f"patchspark, {engine}": partial(run_patchspark, engine=engine)
        for engine in arguments.engines
    }
    for threads in arguments.img2dataset_threads if arguments.img2dataset else ():
        run = partial(run_img2dataset, arguments.img2dataset, threads=threads)
        runs[f"img2dataset, {threads} threads"] = run
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as scratch:
            urls = Path(scratch, "urls.txt")
            urls.write_text("".join(f"{base}/{n}.jpg\n" for n in range(arguments.urls)))
            images, seconds, cpu = run(urls, Path(scratch, "out"), cores=cores)
        rate = f"{images / seconds:6,.0f} images/s"
        print(f"{name:24} {images:,} images in {seconds:5.1f} s ({cpu:5.1f} CPU s): {rate}")


if __name__ == "__main__":
    main()
