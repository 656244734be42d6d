# SPDX-License-Identifier: MIT
"""accel-llm fetch, against a mock hub."""

import email.utils
import json
import os
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from llm_command import ACCEL_LLM, TIMEOUT, environment, failure, generate, output, run
from mock_hub import HANG_UP, NAME, MockHub
from small_models import CONFIGS, LLAMA, edit_json, write_model

WEIGHTS = "model.safetensors"
OPTIONAL = [
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "adapter_config.json",
]
AT_ONCE = {"Retry-After": 0}


@pytest.fixture
def hub(model):
    mock = MockHub(model)
    yield mock
    mock.close()


@pytest.fixture
def env(hub, tmp_path):
    """An environment without the user's hub, token, cache or proxy."""
    unset = {
        name: None
        for name in os.environ
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_")) or "proxy" in name.lower()
    }
    ours = {"HF_ENDPOINT": hub.url + "/", "HOME": tmp_path, "HF_HOME": tmp_path / "hf"}
    return {**unset, **ours, "HF_HUB_OFFLINE": None}


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "hf/hub/models--maker--small"


def fetch(env, *args, name=NAME):
    return Path(output("fetch", name, *args, **env).strip())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_not_cached(env, repo):
    assert not list(repo.glob(f"snapshots/*/{WEIGHTS}"))
    assert "not in the cache" in failure("fetch", NAME, **{**env, "HF_HUB_OFFLINE": 1})


def start_fetch(env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([ACCEL_LLM, "fetch", NAME], env=environment(**env), **pipes)


def test_the_cache_has_the_layout_of_huggingface_hub(hub, env, repo):
    snapshot = fetch(env)
    assert snapshot == repo / "snapshots" / hub.commit
    assert files_in(snapshot) == hub.files
    assert (repo / "refs/main").read_text() == hub.commit
    assert (repo / ".no_exist" / hub.commit / "generation_config.json").exists()
    for file in hub.files:
        assert os.readlink(snapshot / file) == f"../../blobs/{hub.etag(file)}"
    result = json.loads(output("fetch", NAME, "--json", **env))
    assert result == {"model": NAME, "path": str(snapshot)}


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HUB_CACHE": "~/a", "HUGGINGFACE_HUB_CACHE": "~/b"}, "a"),
        ({"HUGGINGFACE_HUB_CACHE": "~/b"}, "b"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/c"}, "c/huggingface/hub"),
        ({"HF_HOME": None}, ".cache/huggingface/hub"),
    ],
)
def test_variables_place_the_cache(env, tmp_path, variables, cache):
    assert fetch({**env, **variables}).parents[2] == tmp_path / cache


def test_only_the_needed_files_and_shards_are_fetched(hub, env, tmp_path):
    write_model(tmp_path / "sharded", LLAMA, shards=3)
    hub.publish(tmp_path / "sharded")
    needed = dict(hub.files)
    hub.files["pytorch_model.bin"] = hub.files["other.safetensors"] = b"unused"
    snapshot = fetch(env)
    assert files_in(snapshot) == needed
    (snapshot / "model-00002-of-00003.safetensors").unlink()
    assert files_in(fetch(env, "--if-missing")) == needed


def test_generate_fetches_once_and_then_needs_no_network(hub, env, model):
    expected = generate(model, "the")["ids"]
    assert generate(NAME, "the", **env)["ids"] == expected
    hub.requests.clear()
    assert generate(NAME, "the", **env)["ids"] == expected
    fetch(env, "--if-missing")
    fetch(env, "--if-missing", "--revision", hub.commit)
    fetch({**env, "HF_HUB_OFFLINE": "TRUE"})
    assert hub.requests == []


def test_a_second_fetch_downloads_nothing(hub, env):
    fetch(env)
    hub.requests.clear()
    fetch(env)
    assert {request.method for request in hub.requests} == {"HEAD"}


def test_a_renamed_model_is_followed(hub, env):
    assert files_in(fetch(env, name="old-name")) == hub.files


def test_no_network_says_to_fetch_on_the_host(hub, env, repo):
    hub.close()
    message = failure("generate", "--model", NAME, "--prompt", "a", **env)
    assert f"cannot reach {hub.url}" in message
    assert f"`accel-llm fetch {NAME}` on the host" in message
    assert not repo.exists()


def test_with_no_network_fetch_says_that_it_uses_the_cache(hub, env):
    snapshot = fetch(env)
    hub.close()
    result = run("fetch", NAME, **env)
    assert (result.returncode, result.stdout.decode()) == (0, f"{snapshot}\n")
    assert b"using the cached" in result.stderr


def test_the_token_goes_to_the_hub_and_not_to_its_storage(hub, env):
    fetch({**env, "HF_TOKEN": "hf_mock"})
    seen = {(request.origin, request.authorization) for request in hub.requests}
    assert seen == {("hub", "Bearer hf_mock"), ("storage", None)}


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_the_token_file_is_read_however_it_was_saved(hub, env, tmp_path, encoding):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_bytes("hf_saved\r\n".encode(encoding))
    fetch(env)
    assert hub.requests[0].authorization == "Bearer hf_saved"
    fetch({**env, "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1})
    assert hub.requests[-1].authorization is None


def test_dropped_connections_are_resumed(hub, env):
    hub.tamper = lambda rest, offset: rest[:50_000]
    assert files_in(fetch(env)) == hub.files
    assert hub.weight_offsets() == list(range(0, len(hub.files[WEIGHTS]), 50_000))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_is_not_complete_and_the_next_run_resumes(hub, env, repo, ranges):
    hub.tamper = lambda rest, offset: rest[:1000]
    hub.fault = lambda request: (503, AT_ONCE) if request.offset else None
    assert "stopped at byte 1000 of" in failure("fetch", NAME, **env)
    assert_not_cached(env, repo)
    hub.tamper, hub.ranges = lambda rest, offset: rest, ranges
    hub.fault = lambda request: None
    hub.requests.clear()
    assert files_in(fetch(env)) == hub.files
    assert hub.weight_offsets() == [1000]


def test_a_killed_download_is_not_complete(hub, env, repo):
    hub.may_send.clear()
    with start_fetch(env) as process:
        assert hub.sending.wait(TIMEOUT)
        process.kill()
    assert_not_cached(env, repo)
    hub.may_send.set()
    assert files_in(fetch(env)) == hub.files


def test_a_stalled_download_times_out(hub, env):
    hub.may_send.clear()
    with start_fetch({**env, "HF_HUB_DOWNLOAD_TIMEOUT": 1}) as process:
        for _ in ("first attempt", "second attempt"):
            assert hub.sending.wait(TIMEOUT)
            hub.sending.clear()
        hub.may_send.set()
        assert process.wait(TIMEOUT) == 0


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda rest, offset: rest[:-1] + b"!", "do not have the checksum"),
        (lambda rest, offset: rest + b"!", "sent more than"),
    ],
)
def test_wrong_contents_never_enter_the_cache(hub, env, repo, tamper, cause):
    hub.tamper = tamper
    assert cause in failure("fetch", NAME, **env)
    assert_not_cached(env, repo)


@pytest.mark.parametrize("size", [1000, 10_000_000])
def test_a_bad_leftover_is_replaced(hub, env, repo, size):
    (repo / "blobs").mkdir(parents=True)
    (repo / "blobs" / f"{hub.etag(WEIGHTS)}.incomplete").write_bytes(b"?" * size)
    assert files_in(fetch(env)) == hub.files


def test_fetch_repairs_a_damaged_file(hub, env):
    snapshot = fetch(env)
    (snapshot / WEIGHTS).write_bytes(hub.files[WEIGHTS][:-1] + b"!")
    result = run("fetch", NAME, **env)
    assert (result.returncode, files_in(snapshot)) == (0, hub.files)
    assert b"damaged" in result.stderr


def test_generate_says_how_to_repair_a_truncated_file(hub, env):
    (fetch(env) / WEIGHTS).write_bytes(hub.files[WEIGHTS][:-1])
    message = failure("generate", "--model", NAME, "--prompt", "a", **env)
    assert "truncated" in message and f"`accel-llm fetch {NAME}` repairs it" in message


def test_a_failed_update_leaves_the_old_revision_in_use(hub, env, tmp_path):
    old = fetch(env)
    write_model(tmp_path / "new", CONFIGS["qwen2"])
    hub.publish(tmp_path / "new")
    hub.tamper = lambda rest, offset: bytes(len(rest))
    failure("fetch", NAME, **env)
    assert fetch(env, "--if-missing") == old
    hub.tamper = lambda rest, offset: rest
    assert fetch(env) == fetch(env, "--if-missing") == old.parent / hub.commit


def test_two_fetches_share_one_download(hub, env):
    hub.may_send.clear()
    with start_fetch(env) as first:
        assert hub.sending.wait(TIMEOUT)
        with start_fetch(env) as second:
            said = second.stderr.readline()
            hub.may_send.set()
            assert b"waiting for another download" in said
            assert (first.wait(TIMEOUT), second.wait(TIMEOUT)) == (0, 0)
    assert hub.weight_offsets() == [0]


def test_an_unknown_architecture_is_refused_before_its_weights(hub, env, model):
    edit_json(model / "config.json", model_type="mamba")
    hub.publish(model)
    assert '"mamba" is not supported' in failure("fetch", NAME, **env)
    assert {request.file for request in hub.requests} == {"config.json", *OPTIONAL}


def test_an_adapter_is_refused_before_the_weights(hub, env):
    hub.files["adapter_config.json"] = b"{}"
    assert "adapters are not supported" in failure("fetch", NAME, **env)
    assert hub.weight_offsets() == []


@pytest.mark.parametrize("file", OPTIONAL[:2])
def test_a_snapshot_that_may_lack_an_optional_file_is_completed(hub, env, file):
    hub.files[file] = b"{}"
    (fetch(env) / file).unlink()
    message = failure("fetch", NAME, **{**env, "HF_HUB_OFFLINE": 1})
    assert f"does not say whether it has {file}" in message
    assert files_in(fetch(env, "--if-missing")) == hub.files
    assert hub.weight_offsets() == [0]


def test_a_whole_repository_needs_no_record_of_the_files_that_it_lacks(hub, env, repo):
    hub.files |= dict.fromkeys(OPTIONAL[:2], b"{}")
    snapshot = fetch(env)
    for marker in repo.glob(".no_exist/*/*"):
        marker.unlink()
    assert fetch({**env, "HF_HUB_OFFLINE": 1}) == snapshot


def test_a_cached_listing_of_the_commit_says_which_files_it_lacks(hub, env, repo):
    snapshot, offline = fetch(env), {**env, "HF_HUB_OFFLINE": 1}
    for marker in repo.glob(".no_exist/*/*"):
        marker.unlink()
    tree = repo / "trees" / f"{hub.commit}.json"
    tree.parent.mkdir()
    files = {name: {"size": 1} for name in hub.files}
    tree.write_text(json.dumps({"format_version": 1, "files": files}))
    assert fetch(offline) == snapshot
    edit_json(tree, files={**files, OPTIONAL[0]: {"size": 1}})
    assert OPTIONAL[0] in failure("fetch", NAME, **offline)


def fail_first(hub, count, refusal, place):
    """Returns the times of the requests for the weights that have that origin and method."""
    times = []

    def fault(request):
        if (request.origin, request.method, request.file) != (*place, WEIGHTS):
            return None
        times.append(time.monotonic())
        return refusal if len(times) <= count else None

    hub.fault = fault
    return times


@pytest.mark.parametrize("place", [("hub", "HEAD"), ("hub", "GET"), ("storage", "GET")])
@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, 520])
def test_a_transient_failure_is_retried_five_times(hub, env, place, status):
    times = fail_first(hub, 6, (status, AT_ONCE), place)
    assert f"HTTP status {status}" in failure("fetch", NAME, **env)
    assert len(times) == 6
    fail_first(hub, 5, (status, AT_ONCE), place)
    assert files_in(fetch(env)) == hub.files


@pytest.mark.parametrize("place", [("hub", "HEAD"), ("storage", "GET")])
@pytest.mark.parametrize(
    ("refusal", "seconds"),
    [
        (HANG_UP, 1),
        ((500, {"Retry-After": "soon"}), 1),
        ((429, {"Retry-After": 2}), 2),
        ((429, {"RateLimit": '"resolvers";r=0;t=2'}), 2),
    ],
)
def test_a_retry_waits_as_long_as_the_server_asks(hub, env, place, refusal, seconds):
    times = fail_first(hub, 1, refusal, place)
    assert files_in(fetch(env)) == hub.files
    assert times[1] - times[0] >= seconds


def test_a_retry_delay_of_hours_is_reported_instead_of_waited_for(hub, env):
    hub.refusal = 429, {"Retry-After": email.utils.formatdate(time.time() + 7500, usegmt=True)}
    assert "asks for a wait of 7" in failure("fetch", NAME, **env)
    assert len(hub.requests) == 1


@pytest.mark.parametrize("place", [("hub", "HEAD"), ("storage", "GET")])
def test_a_permanent_error_is_not_retried(hub, env, place):
    times = fail_first(hub, 1, (403, AT_ONCE), place)
    assert "HTTP status 403" in failure("fetch", NAME, **env)
    assert len(times) == 1


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((401, {"X-Error-Code": "RepoNotFound"}), "no such model"),
        ((403, {"X-Error-Code": "GatedRepo"}), "gated"),
        ((404, {"X-Error-Code": "RevisionNotFound"}), 'no revision "main"'),
        ((503, AT_ONCE), "HTTP status 503"),
        ((200, {}), "not from a model hub"),
        ((200, {"X-Repo-Commit": "../" * 13 + "a"}), "not from a model hub"),
        ((200, {"X-Repo-Commit": "a" * 40, "ETag": '"../a"'}), "cannot be verified"),
        ((307, {"Location": "/again"}), "redirects"),
    ],
)
def test_a_refusal_is_explained(hub, env, repo, refusal, cause):
    hub.refusal = refusal
    assert cause in failure("fetch", NAME, **env)
    assert not repo.exists()


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", WEIGHTS])
def test_a_file_that_the_model_lacks_is_named(hub, env, file):
    del hub.files[file]
    assert file in failure("fetch", NAME, **env)


def test_an_index_cannot_name_a_file_outside_the_snapshot(hub, env):
    del hub.files[WEIGHTS]
    hub.files[f"{WEIGHTS}.index.json"] = b'{"weight_map": {"a": "../../out.safetensors"}}'
    assert "must be a file in the model's folder" in failure("fetch", NAME, **env)


@pytest.mark.parametrize("name", ["", "a/b/c", "../absent", "a b", "a/b?c", "a--b"])
def test_a_malformed_name_causes_no_request(hub, env, name):
    assert "neither a folder nor a model's name" in failure("fetch", name, **env)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("variable", "value"),
    [("HF_ENDPOINT", "no url"), ("HF_HUB_ETAG_TIMEOUT", "soon"), ("HF_TOKEN", "a\nb")],
)
def test_a_malformed_variable_is_named(hub, env, variable, value):
    assert variable in failure("fetch", NAME, **{**env, variable: value})
    assert hub.requests == []


def test_a_private_authority_is_trusted_only_when_named(hub, env, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub.front.tls = context
    env = {**env, "HF_ENDPOINT": hub.url.replace("http:", "https:")}
    assert "certificate" in failure("fetch", NAME, **env)
    assert files_in(fetch({**env, "REQUESTS_CA_BUNDLE": certificate})) == hub.files
