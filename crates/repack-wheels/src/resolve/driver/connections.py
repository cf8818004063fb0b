"""pip's connections, with the limits that repack puts on its own."""

import logging
from typing import Any
from urllib.parse import quote, urlsplit

from pip._internal.models.link import Link
from pip._internal.network.auth import MultiDomainBasicAuth
from pip._internal.network.session import HTTPAdapter, PipSession
from pip._internal.utils.misc import remove_auth_from_url
from pip._vendor.requests import PreparedRequest, Response

from refusal import Refusal

logger = logging.getLogger(__name__)


def guard(session: PipSession, insecure_hosts: list[str], *, offline: bool) -> None:
    send, is_secure_origin = session.send, session.is_secure_origin

    def require_secure(location: Link) -> bool:
        """pip would go on without such an index, and take its projects from the others."""
        place = urlsplit(location.url)
        host = place.hostname
        if {host, f"{host}:{place.port or 80}"}.isdisjoint(insecure_hosts) and not is_secure_origin(location):
            raise Refusal(
                f"what {host} sends and receives would cross the network unencrypted, so nothing was sent",
                f"use https, or pass --allow-insecure-host {host}",
            )
        return True

    def send_if_allowed(request: PreparedRequest, **options: Any) -> Response:  # noqa: ANN401
        url = request.url or ""
        if offline and not url.startswith("file:"):
            raise Refusal(f"{url} cannot be fetched with --offline", "give a local copy")
        if "Authorization" in request.headers:
            require_secure(Link(url))
        response = send(request, **options)
        if getattr(response.raw, "retries", None) and response.raw.retries.history:
            logger.warning("%s failed for a moment, so a request was repeated", urlsplit(url).hostname)
        return response

    session.is_secure_origin = require_secure  # type: ignore[method-assign]
    session.send = send_if_allowed  # type: ignore[method-assign]


def trust(certificates: str, session: PipSession) -> None:
    """pip's HTTP library would let REQUESTS_CA_BUNDLE replace pip's own `cert`."""
    adapter = session.adapters["https://"]
    if isinstance(adapter, HTTPAdapter) and adapter._ssl_context:
        adapter._ssl_context.load_verify_locations(certificates)


def with_credentials(urls: list[str], session: PipSession) -> list[str]:
    """Those of `urls` that pip has credentials for, from its settings, `.netrc` or the keyring."""
    auth = session.auth
    assert isinstance(auth, MultiDomainBasicAuth)
    found, asked_keyring = [], set()
    for url in urls:
        place = urlsplit(remove_auth_from_url(url))
        _, user, password = auth._get_url_and_credentials(url)
        if not password and auth.use_keyring and place.netloc not in asked_keyring:
            asked_keyring.add(place.netloc)
            user, password = auth._get_new_credentials(url, allow_keyring=True)
            if user and password:
                auth.passwords[place.netloc] = (user, password)
        if user or password:
            credentials = f"{quote(user or '', safe='')}:{quote(password or '', safe='')}"
            found.append(place._replace(netloc=f"{credentials}@{place.netloc}").geturl())
    return found
