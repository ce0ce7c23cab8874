"""Buckets on a real server, with a relay in front that counts, delays and breaks."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

import dtdask as dt
from dtdask.labelling import folder
from tests.support import servers
from tests.support.media import decode_plainly, texture, write_video
from tests.support.servers import DTDASK, dtdask_process, proxy_to, running, s3_client, wait_until


@pytest.fixture
def remote(synthetic, bucket, s3):
    s3_client(s3).put(str(synthetic), f"{bucket}/clips", recursive=True)
    return f"{bucket}/clips"


@pytest.fixture
def relay(s3):
    with proxy_to(s3) as proxy:
        proxy.options = {"endpoint_url": proxy.url}
        yield proxy


def features(store):
    return xr.open_zarr(store)["features"].values


@pytest.fixture(scope="module")
def expected(synthetic, tmp_path_factory):
    return features(dt.extract(synthetic, tmp_path_factory.mktemp("local") / "f.zarr").store)


def test_bucket_to_bucket_with_one_listing_and_one_request_a_clip(remote, bucket, relay, expected, cli):
    dt.open_corpus(remote, storage_options=relay.options)
    assert len(relay.requests) == 1
    arguments = ["extract", remote, "--out", f"{bucket}/f.zarr", "--storage-option", f"endpoint_url={relay.url}"]
    assert cli(*arguments).status == 0
    assert sum(".mp4" in request for request in relay.requests) == 30
    np.testing.assert_array_equal(features(f"{bucket}/f.zarr"), expected)
    relay.requests.clear()
    assert "0 read, 30 reused" in cli(*arguments).out
    assert not any(".mp4" in request for request in relay.requests)
    assert cli("evaluate", f"{bucket}/f.zarr", "--out", f"{bucket}/report").status == 0


def test_a_replaced_object_is_redone(remote, bucket, s3, tmp_path):
    dt.extract(remote, f"{bucket}/f.zarr")
    s3_client(s3).put_file(str(write_video(tmp_path / "a.mp4", texture())), f"{remote}/billows/synthetic-0.mp4")
    assert dt.extract(remote, f"{bucket}/f.zarr").described == 1
    np.testing.assert_array_equal(
        features(f"{bucket}/f.zarr")[0], features(dt.extract(tmp_path / "a.mp4", tmp_path / "f").store)[0]
    )


def test_a_long_mp4_with_its_index_at_the_end_opens_with_small_reads(bucket, s3, relay, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (700, 160, 160), np.uint8)
    path = write_video(tmp_path / "v.mp4", noise, qp=0, g=10, preset="ultrafast")
    s3_client(s3).put_file(str(path), f"{bucket}/v.mp4")
    assert path.stat().st_size > 20e6
    video = dt.open_video(f"{bucket}/v.mp4", chunks=10, storage_options=relay.options)
    assert (len(relay.requests) < 10, relay.sent < 4e6) == (True, True), (relay.requests, relay.sent)
    np.testing.assert_array_equal(video[400:405], decode_plainly(path)[400:405])
    assert relay.sent < 9e6


@pytest.mark.parametrize("fault", ["503", "drop", "cut"])
def test_passing_faults_are_retried(remote, bucket, relay, expected, fault):
    turns = itertools.count()
    relay.fault = lambda request: fault if next(turns) % 9 == 0 else None
    assert not dt.extract(remote, f"{bucket}/f.zarr", storage_options=relay.options).skipped
    np.testing.assert_array_equal(features(f"{bucket}/f.zarr"), expected)


def test_an_outage_fails_the_run_blames_no_clip_and_resumes(remote, relay, expected, tmp_path, cli):
    relay.fault = lambda request: "503" if "/stream/" in request else None
    arguments = ["extract", remote, "--out", tmp_path / "f.zarr", "--storage-option", f"endpoint_url={relay.url}"]
    outcome = cli(*arguments)
    assert (outcome.status, outcome.err.count("\n"), "skipped" in outcome.err) == (1, 1, False), outcome.err
    relay.fault = lambda request: None
    assert cli(*arguments).status == 0
    np.testing.assert_array_equal(features(tmp_path / "f.zarr"), expected)


def test_the_server_restarts_in_mid_run(synthetic, expected, tmp_path, require):
    require(shutil.which("minio"), "MinIO, which keeps its data over a restart")
    port = servers.free_port()
    with proxy_to(f"http://127.0.0.1:{port}", delay=0.05) as proxy:
        command, env = ["extract", "s3://bucket/clips", "--out", tmp_path / "f.zarr"], {"AWS_ENDPOINT_URL": proxy.url}
        first = servers.s3_server(tmp_path / "data", port)
        fs = s3_client(first.__enter__())
        fs.mkdir("bucket")
        fs.put(str(synthetic), "bucket/clips", recursive=True)
        with running([*DTDASK, *command], env, stderr=subprocess.PIPE, text=True) as client:
            wait_until(lambda: any(".mp4" in request for request in proxy.requests), "the first fetch")
            first.__exit__(None, None, None)
            with servers.s3_server(tmp_path / "data", port):
                message = client.communicate(timeout=120)[1]
                assert (client.returncode, message.count("\n")) in [(0, 0), (1, 1)], message
                assert dtdask_process(*command, env=env).returncode == 0
    np.testing.assert_array_equal(features(tmp_path / "f.zarr"), expected)


def test_wrong_keys_or_no_bucket_get_one_line_and_no_secret_is_shown(remote, tmp_path, cli, require):
    for source in ("s3://absent-bucket/clips", "s3://absent-bucket/m.csv"):
        assert cli("evaluate", source).refused("absent-bucket", "bucket does not exist")
    assert cli("extract", remote, "--out", "s3://absent-bucket/f.zarr").refused("bucket does not exist")
    require(shutil.which("minio"), "MinIO, which checks keys")
    for keys, status, cause in [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, 2, "signature"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": str(tmp_path)}, 1, "anon=true"),
    ]:
        done = dtdask_process("extract", remote, "--out", tmp_path / "f.zarr", env=keys)
        assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (status, 1, True), done.stderr
        assert "wrong-secret" not in done.stderr
    assert not (tmp_path / "f.zarr").exists()


def test_a_public_bucket(remote, bucket, s3, cli):
    import json

    name = bucket[5:]
    allow = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [allow | {"Resource": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]}],
    }
    s3_client(s3).call_s3("put_bucket_policy", Bucket=name, Policy=json.dumps(policy))
    assert cli("info", remote, "--storage-option", "anon=true", "--json").json["samples"] == 30


def test_signed_urls_are_read_and_their_signatures_reach_no_output(remote, s3, tmp_path, cli):
    corpus = dt.open_corpus(remote)
    urls = [s3_client(s3).url(url) for url in [*corpus.clips["url"], f"{remote}/gone.mp4"]]
    urls.append(s3.replace("//", "//user:hunter2@") + "/nothing/a.mp4")
    (tmp_path / "m.csv").write_text(
        "\n".join(["path,label", *map(",".join, zip(urls, [*corpus.labels, "stream", "stream"], strict=True))])
    )
    outcomes = [
        cli(command, tmp_path / "m.csv", "--out", tmp_path / "out" / command, "--json")
        for command in ("extract", "evaluate", "train")
    ]
    assert all(outcome.out for outcome in outcomes), outcomes
    assert [(outcome.status, len(outcome.json["skipped"])) for outcome in outcomes] == [(3, 2)] * 3
    written = [path.read_bytes().decode("latin-1") for path in (tmp_path / "out").rglob("*") if path.is_file()]
    stored = xr.open_zarr(tmp_path / "out/extract")
    for text in [*written, *map(str, outcomes), *stored["url"].values, *stored["path"].values]:
        assert not any(secret in text for secret in ("Signature", "hunter2", servers.KEYS["AWS_ACCESS_KEY_ID"]))


def test_a_skewed_clock_is_an_outage_and_costs_no_part(remote, bucket, relay, expected, cli):
    arguments = ["extract", remote, "--out", f"{bucket}/f.zarr", "--storage-option", f"endpoint_url={relay.url}"]
    relay.fault = lambda request: "skew" if request.startswith("GET") and "/parts/" in request else None
    outcome = cli(*arguments)
    assert (outcome.status, "clock" in outcome.err) == (1, True), outcome
    relay.fault = lambda request: None
    assert "0 read, 30 reused" in cli(*arguments).out
    np.testing.assert_array_equal(features(f"{bucket}/f.zarr"), expected)


def test_links_that_are_signed_again_or_expire_cost_nothing(remote, s3, tmp_path, expected, require):
    require(shutil.which("minio"), "MinIO, which checks signatures")
    sources, fs = dt.open_corpus(remote).clips["url"], s3_client(s3)

    def extract(seconds):
        (tmp_path / "m.csv").write_text("\n".join(["path", *map(fs.url, sources, seconds)]))
        return dt.extract(tmp_path / "m.csv", tmp_path / "f.zarr", errors="record")

    assert extract([600] * 30).described == 30
    assert extract([700] * 30).reused == 30
    expired = extract([600] + [-600] * 29)
    assert (expired.clips, expired.kept, len(expired.skipped)) == (30, 0, 29)
    assert expired.skipped[0]["reason"].endswith("; its earlier results were kept")
    np.testing.assert_array_equal(features(tmp_path / "f.zarr"), expected)


def test_a_folder_of_labels_in_a_bucket_grows_and_moves(
    remote, bucket, s3, block_model, synthetic, tmp_path, monkeypatch
):
    monkeypatch.setattr(folder, "_APPENDED_BYTES", 0)
    fs, corpus = s3_client(s3), dt.open_corpus(remote)
    assert dt.label(block_model, corpus[:3], f"{bucket}/out").described == 3
    assert dt.label(block_model, corpus[:5], f"{bucket}/out").described == 2
    dt.label(block_model, dt.open_corpus(synthetic)[:5], tmp_path, overlay=False)
    for name in ("events.csv", "timeline.csv"):
        assert fs.cat(f"{bucket}/out/{name}").decode() == (tmp_path / name).read_text().replace(str(synthetic), remote)
    for url in corpus.clips["url"][:5]:
        fs.cp_file(url, url.replace("/clips/", "/moved/"))
    done = dt.label(block_model, dt.open_corpus(f"{bucket}/moved")[1:5], f"{bucket}/out", prune=True)
    assert (done.described, done.reused, done.pruned) == (0, 4, 1)
    assert len(fs.glob(f"{bucket}/out/billows/*.overlay.mp4")) == 4
    assert not fs.glob(f"{bucket}/out/**/synthetic-0*")
