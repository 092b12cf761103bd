"""Reading 64 shards from S3, beside only downloading them, with 30 ms added to each request.

The server is a minimal one on 127.0.0.1, so that its own speed does not set the result.
"""

import http.server
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyarrow import fs

import tfarrow

import workloads
from timing import best_time, print_table

CONCURRENCY = 16


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        time.sleep(0.03)
        path = Path(
            self.server.root, self.path.partition("?")[0].removeprefix("/bucket").lstrip("/")
        )
        if "list-type" in self.path:
            entry = "<Contents><Key>{0.name}</Key><Size>{1}</Size></Contents>"
            files = [] if re.search("prefix=[^&]", self.path) else sorted(path.iterdir())
            entries = "".join(entry.format(file, file.stat().st_size) for file in files)
            listing = f"<ListBucketResult>{entries}</ListBucketResult>"
            self.start(200, len(listing))
            self.wfile.write(listing.encode())
        elif self.command == "HEAD":
            self.start(*(200, path.stat().st_size) if path.exists() else (404, 0))
        else:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.start(206, last + 1 - first)
            with path.open("rb") as file:
                self.connection.sendfile(file, first, last + 1 - first)

    do_GET = do_HEAD = answer

    def start(self, status, length):
        self.send_response_only(status)
        self.send_header("Content-Length", length)
        self.end_headers()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


def main():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    rows = []
    for name in ("clicks", "images"):
        size = workloads.generate(name) / 1e6
        with tempfile.TemporaryDirectory() as root, Server(("127.0.0.1", 0), Handler) as server:
            tfarrow.convert(workloads.files(name), f"{root}/shard@64")
            server.root = root
            process = multiprocessing.get_context("fork").Process(
                target=server.serve_forever, daemon=True
            )
            process.start()
            s3 = fs.S3FileSystem(
                access_key="dummy",
                secret_key="dummy",
                region="us-east-1",
                endpoint_override=f"http://127.0.0.1:{server.server_port}",
            )

            def download(s3=s3):
                with ThreadPoolExecutor(CONCURRENCY) as pool:
                    return list(
                        pool.map(
                            lambda file: s3.open_input_file(file.path).read(),
                            s3.get_file_info(fs.FileSelector("bucket")),
                        )
                    )

            theirs = best_time(download, 4, least=7)
            ours = best_time(
                lambda s3=s3: tfarrow.read_table("bucket", filesystem=s3, threads=CONCURRENCY),
                4,
                least=7,
            )
            process.kill()
        rows.append([name, f"{size / theirs:,.0f}", f"{size / ours:,.0f}", f"{theirs / ours:.0%}"])
    print_table("64 remote shards, in MB/s", ["workload", "download", "read_table", "share"], rows)


if __name__ == "__main__":
    main()
