"""What real buckets and web servers do: tokens expire, rights are narrow, keys are odd, and ranges are missing."""

import functools
import http.server
import sys
import threading

import numpy as np
import pytest

import dtdask as dt
from tests.support import servers
from tests.support.media import decode_plainly, texture, write_video
from tests.support.servers import proxy_to, s3_client


@pytest.fixture
def manifest(synthetic, bucket, s3, tmp_path):
    """Forty files in a bucket."""
    names = [f"{bucket}/clips/{number}.mp4" for number in range(40)]
    s3_client(s3).pipe(dict.fromkeys(names, (synthetic / "stream/synthetic-0.mp4").read_bytes()))
    (tmp_path / "clips.csv").write_text("\n".join(["path", *names]))
    return tmp_path / "clips.csv"


@pytest.mark.parametrize("fault", ["expired", "skew"])
@pytest.mark.parametrize("source", ["{bucket}/clips", "{bucket}/clips/0.mp4", "{manifest}"])
def test_an_expired_token_or_a_wrong_clock_is_an_outage(manifest, bucket, s3, cli, fault, source):
    with proxy_to(s3) as relay:
        relay.fault = lambda request: fault
        corpus = source.format(bucket=bucket, manifest=manifest)
        outcome = cli("info", corpus, "--storage-option", f"endpoint_url={relay.url}")
    assert (outcome.status, "again" in outcome.err, "Traceback" in outcome.err) == (1, True, False)


def test_a_manifest_needs_no_right_to_list(manifest, s3):
    with proxy_to(s3) as relay:
        relay.fault = lambda request: "denied" if "list-type" in request else None
        summary = dt.info(manifest, storage_options={"endpoint_url": relay.url})
    assert (summary["samples"], summary["skipped"]) == (40, [])


def test_keys_with_two_colons_or_two_slashes(synthetic, tmp_path):
    """MinIO refuses such keys, and S3 and moto allow them."""
    port, content = servers.free_port(), (synthetic / "stream/synthetic-0.mp4").read_bytes()
    with servers.running([sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port]):
        servers.wait_until(lambda: servers.is_listening(port), "moto")
        options, keys = {"endpoint_url": f"http://127.0.0.1:{port}"}, ["c/x/a::b.mp4", "c/x//b.mp4", "c/y::1/c.mp4"]
        client = s3_client(options["endpoint_url"])
        client.mkdir("odd")
        for key in keys:
            client.call_s3("put_object", Bucket="odd", Key=key, Body=content)
        (tmp_path / "clips.csv").write_text("\n".join(["path", *(f"s3://odd/{key}" for key in keys)]))
        for source, count in (("s3://odd/c", 3), (tmp_path / "clips.csv", 3), (f"s3://odd/{keys[0]}", 1)):
            assert dt.extract(source, "s3://odd/f.zarr", storage_options=options).samples == count


def test_a_web_server_without_ranges(tmp_path):
    path = write_video(tmp_path / "a.mp4", texture(200, 128, 160), qp=0, g=50)
    assert path.stat().st_size > 1 << 20
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/a.mp4"
        try:
            np.testing.assert_array_equal(dt.open_video(url)[150:], decode_plainly(path)[150:])
            assert dt.extract(url, tmp_path / "f.zarr", "lbp").samples == 1
        finally:
            server.shutdown()


@pytest.mark.parametrize("status", [400, 401, 403])
def test_the_errors_of_google_cloud_storage_are_outages(status):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status, "invalid")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        settings = ["project=test", f"endpoint_url=http://127.0.0.1:{server.server_address[1]}"]
        options = [word for setting in settings for word in ("--storage-option", setting)]
        plain = {"GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}  # otherwise gcsfs would ask Google about the bucket
        plain |= {"FSSPEC_GS_TOKEN": "anon", "GCE_METADATA_HOST": f"127.0.0.1:{server.server_address[1]}"}
        outcome = servers.dtdask_process("info", "gs://bucket/clips", *options, env=plain)
        server.shutdown()
    assert (outcome.returncode, "Traceback" in outcome.stderr) == (1, False), outcome.stderr
    assert outcome.stderr.startswith("dtdask: gs://bucket/clips")
