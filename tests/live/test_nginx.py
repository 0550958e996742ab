"""The nginx configuration of "Going live", taken from the page, in front of gunicorn."""

import hmac
import ssl
import subprocess
import sys
from contextlib import closing
from http.client import HTTPSConnection

import pytest

from tests.live import sender
from tests.live.deployment import ENDPOINT, EVENTS, Deployment
from tests.manual.pages import blocks, example
from tests.servers import Server, require, wait_until
from webhook_inbox.providers.registry import builtin_slugs, provider_class

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends from several loopback addresses")

PAGE = "docs/going-live.md"
SERVER, CLIENT_CERTIFICATES = (block.code for block in blocks(PAGE) if block.language == "nginx")
HOST = "hooks.example.com"
SENDER, STRANGER = "127.0.0.2", "127.0.0.3"
ENDPOINTS = {
    "shop": ENDPOINT,
    "small": {**ENDPOINT, "max_body_size": 1000},
    "guarded": {**ENDPOINT, "allowed_ips": [SENDER]},
    "url": {**ENDPOINT, "options": {"signed_text": "{url}{body}", "timestamp_header": None}},
    "mercadopago": {**ENDPOINT, "provider": "mercadopago"},
}


class Nginx(Server):
    """Only the addresses and the folders differ from the page."""

    def __init__(self, server, web, tls):
        nginx = require("nginx")
        super().__init__()
        self.tls = tls
        server = (
            server.replace("listen 443", f"listen 127.0.0.1:{self.port}")
            .replace("127.0.0.1:8000", f"127.0.0.1:{web.port}")
            .replace("/etc/nginx/tls", str(tls))
            .replace("/var/log/nginx", str(self.directory))
        )
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = self.directory / "nginx.conf"
        config.write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{ access_log off; {folders}\n{server}}}"
        )
        self.command = [nginx, "-p", self.directory, "-e", "stderr", "-c", config]

    def post(self, path, body, headers=None, *, source=SENDER, certificate=None):
        context = ssl.create_default_context(cafile=self.tls / "site.crt")
        if certificate:
            context.load_cert_chain(self.tls / f"{certificate}.crt", self.tls / f"{certificate}.key")
        client = HTTPSConnection("127.0.0.1", self.port, timeout=30, source_address=(source, 0), context=context)
        with closing(client):
            client.request("POST", f"/webhooks/{path}", body, {"Host": HOST, **sender.sign(body), **(headers or {})})
            return client.getresponse().status


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    signed_by_the_authority = "-CA sender-ca.crt -CAkey sender-ca.key"
    for name, issuer in {"site": "", "stranger": "", "sender-ca": "", "sender": signed_by_the_authority}.items():
        arguments = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.crt {issuer}".split()
        subprocess.run([require("openssl"), *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require("nginx")
    folder = tmp_path_factory.mktemp("behind-nginx")
    (folder / "behind_nginx.py").write_text(
        "from tests.live.project.settings import *\n"
        + example(PAGE, "settings.py, behind nginx")
        + example(PAGE, "settings.py, to keep connections")
    )
    with Deployment(folder, f"sqlite:///{folder / 'db.sqlite3'}") as site:
        site.env.update(DJANGO_SETTINGS_MODULE="behind_nginx", PYTHONPATH=str(folder))
        site.configure(ENDPOINTS=ENDPOINTS)
        site.manage("migrate", "--run-syncdb")
        site.start_web("gunicorn", "--timeout=30")
        yield site


@pytest.fixture
def nginx(site, tls):
    with Nginx(SERVER, site.web, tls) as nginx:
        yield nginx


def test_an_event_is_stored_under_the_request_id_that_nginx_logs_without_the_query(site, nginx):
    assert nginx.post("shop/?token=a-credential", sender.encode("logged")) == 202

    ((request_id,),) = site.query(f"SELECT request_id FROM {EVENTS} WHERE event_id = 'logged'")
    log = wait_until((nginx.directory / "webhooks.log").read_text, "nginx to log the request")
    assert request_id in log
    assert "a-credential" not in log


def test_a_request_id_that_the_sender_signs_is_passed_on(site, nginx):
    signature = hmac.new(sender.SECRET.encode(), b"id:7;request-id:signed-id;ts:1;", "sha256").hexdigest()
    headers = {"X-Request-Id": "signed-id", "X-Signature": f"ts=1,v1={signature}"}

    assert nginx.post("mercadopago/?data.id=7", b'{"id": 1, "data": {"id": "7"}}', headers) == 200
    assert site.count(f"{EVENTS} WHERE request_id = 'signed-id'") == 1


def test_the_body_that_nginx_allows_is_the_largest_that_a_provider_does(nginx):
    largest = max(provider_class(slug).max_body_size for slug in builtin_slugs())

    assert f"client_max_body_size {largest // 2**20}m;" in SERVER
    assert nginx.post("shop/", sender.encode("large", note="x" * 3_000_000)) == 202
    assert nginx.post("shop/", b"", {"Content-Length": largest + 1}) == 413


def test_a_body_past_the_endpoints_limit_is_refused_by_the_inbox_which_records_it(site, nginx):
    assert nginx.post("small/", sender.encode("too-large", note="x" * 2000)) == 413
    assert site.count("webhook_inbox_rejection WHERE reason = 'body_too_large'") == 1


def test_the_inbox_sees_the_senders_address_whatever_a_stranger_claims(nginx):
    body = sender.encode("guarded")

    assert nginx.post("guarded/", body, {"X-Forwarded-For": SENDER}, source=STRANGER) == 403
    assert nginx.post("guarded/", body) == 202


def test_a_signed_url_is_rebuilt_as_the_sender_knows_it(nginx):
    body = sender.encode("signed-url")
    signature = hmac.new(sender.SECRET.encode(), f"https://{HOST}/webhooks/url/?a=1".encode() + body, "sha256")

    assert nginx.post("url/?a=1", body, {"X-Webhook-Signature": signature.hexdigest()}) == 202


def test_with_client_certificates_only_the_senders_is_admitted_and_must_still_sign(site, tls):
    body = sender.encode("mutual")
    with Nginx(SERVER.replace("server {\n", "server {\n" + CLIENT_CERTIFICATES), site.web, tls) as nginx:
        assert nginx.post("shop/", body) == 400
        assert nginx.post("shop/", body, certificate="stranger") == 400
        assert nginx.post("shop/", body, sender.sign(body, "a-wrong-secret"), certificate="sender") == 401
        assert nginx.post("shop/", body, certificate="sender") == 202
