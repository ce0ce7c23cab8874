"""Real servers and processes on loopback, for tests and benchmarks."""

import contextlib
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

KEYS = {
    "AWS_ACCESS_KEY_ID": "test-access-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
DTDASK = [sys.executable, "-m", "dtdask"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def running(command, env=None, **options):
    """A process that is killed, with all that it started, when the block ends."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
                process.kill()
                for child in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()


def dtdask_process(*arguments, env=None, timeout=240, **options):
    command = [*DTDASK, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=timeout, **options
    )


def dask_command(*arguments):
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    return [Path(sys.executable).with_name("dask"), *arguments, *loopback]


@contextlib.contextmanager
def s3_server(folder, port=None):
    """The address of MinIO or, where that is not installed, of moto's server."""
    port = port or free_port()
    if minio := shutil.which("minio"):
        command = [minio, "server", folder, "--address", f"127.0.0.1:{port}"]
    else:
        assert not os.environ.get("CI"), "CI must test against MinIO"
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port]
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    settings |= {"MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"], "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"]}
    with running(command, settings):
        wait_until(lambda: is_listening(port) and _answers(f"http://127.0.0.1:{port}"), "the S3 server")
        yield f"http://127.0.0.1:{port}"


def s3_client(endpoint):
    import s3fs

    key, secret = KEYS["AWS_ACCESS_KEY_ID"], KEYS["AWS_SECRET_ACCESS_KEY"]
    return s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False)


def _answers(endpoint):
    with contextlib.suppress(OSError):
        return s3_client(endpoint).ls("") is not None


_REFUSALS = {
    "skew": (403, "RequestTimeTooSkewed", "The difference in time is too large."),
    "expired": (400, "ExpiredToken", "The provided token has expired."),
    "denied": (403, "AccessDenied", "Access Denied"),
}


def _refusal(fault, request):
    """As S3 gives it. The answer to HEAD has no body, and so no reason."""
    status, code, message = _REFUSALS[fault]
    body = "" if request.startswith(b"HEAD") else f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", proxy.target)) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.is_cut = False
            threading.Thread(target=self.answer, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 20):
                line = data.partition(b"\r\n")[0]
                if line.endswith(b" HTTP/1.1"):
                    proxy.requests.append(line.decode())
                    time.sleep(proxy.delay)
                    fault = proxy.fault(line.decode())
                    self.is_cut = fault == "cut"
                    if fault == "503":
                        self.request.sendall(
                            b"HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                        )
                    if fault in _REFUSALS:
                        self.request.sendall(_refusal(fault, line))
                    if fault in ("503", "drop", *_REFUSALS):
                        break
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def answer(self, upstream):
        with contextlib.suppress(OSError):
            while data := upstream.recv(1 << 20):
                self.server.sent += len(data)
                self.request.sendall(data[: len(data) * 3 // 4] if self.is_cut else data)
                if self.is_cut:
                    break
            self.request.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def proxy_to(endpoint, delay=0.0):
    """A relay that counts requests and bytes. `fault(request line)` may give "503", "drop", "cut" or a refusal."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay, bind_and_activate=False) as proxy:
        proxy.daemon_threads, proxy.request_queue_size = True, 256
        proxy.server_bind()
        proxy.server_activate()
        proxy.target, proxy.delay, proxy.fault = int(endpoint.rpartition(":")[2]), delay, lambda request: None
        proxy.requests, proxy.sent, proxy.url = [], 0, f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
