"""The pages of the indexes. pip goes on without a page that it cannot get, and could then take a namesake."""

import json
from collections import defaultdict
from http import HTTPStatus
from urllib.parse import urlsplit

from pip._internal.exceptions import NetworkConnectionError
from pip._internal.index import collector
from pip._internal.index.collector import IndexContent, LinkCollector
from pip._internal.models.link import Link
from pip._internal.utils.misc import remove_auth_from_url

from answers import AnswerCache
from refusal import Refusal

CREDENTIALS = "give pip the index's credentials, in its URL, in ~/.netrc or in a keyring"


class Pages:
    def __init__(self, link_collector: LinkCollector, cache: AnswerCache) -> None:
        self.by_project: dict[str, dict[str, IndexContent]] = defaultdict(dict)
        """Each by its URL without credentials."""
        self._cache = cache
        self._fetch = link_collector.fetch_response
        self._forbidden: dict[str, str] = {}
        self._answering_hosts: set[str] = set()
        link_collector.fetch_response = self._get  # type: ignore[method-assign]
        collector._handle_get_simple_fail = self._judge_failure

    def refuse_if_locked_out(self) -> None:
        """An index in a bucket answers 403 for a project that it lacks, but not for all."""
        for host, url in self._forbidden.items():
            if host not in self._answering_hosts:
                raise Refusal(f"{url} answered HTTP 403, and no page of that host could be read", CREDENTIALS)

    def _get(self, location: Link, package_name: str | None = None) -> IndexContent | None:
        if location.is_file:
            page = self._fetch(location, package_name)
        else:
            stored = self._cache.get(
                location.url, lambda: _encode(self._fetch(location, package_name)), can_change=True
            )
            page = _decode(stored, location)
        if page:
            url = remove_auth_from_url(location.url)
            self._answering_hosts.add(urlsplit(url).netloc)
            self.by_project[package_name or ""][url] = page
        return page

    def _judge_failure(self, link: Link, reason: str | Exception, meth: object = None) -> None:
        url = remove_auth_from_url(link.url)
        response = reason.response if isinstance(reason, NetworkConnectionError) else None
        match None if response is None else response.status_code:
            case HTTPStatus.NOT_FOUND | HTTPStatus.GONE:
                pass
            case HTTPStatus.FORBIDDEN:
                self._forbidden[urlsplit(url).netloc] = url
            case HTTPStatus.UNAUTHORIZED:
                raise Refusal(f"{url} answered HTTP 401", CREDENTIALS)
            case _:
                raise Refusal(f"cannot read {url}: {reason}", "try again, or take that index out of pip's settings")


def _encode(page: IndexContent | None) -> bytes:
    if page is None:
        return b""
    return (
        json.dumps([page.content_type, page.encoding, remove_auth_from_url(page.url)]).encode() + b"\n" + page.content
    )


def _decode(stored: bytes, location: Link) -> IndexContent | None:
    if not stored:
        return None
    header, _, content = stored.partition(b"\n")
    content_type, encoding, url = json.loads(header)
    return IndexContent(content, content_type, encoding, url, location.cache_link_parsing)
