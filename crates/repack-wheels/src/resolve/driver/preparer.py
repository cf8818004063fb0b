"""What pip's resolver is told of a candidate. pip's own preparer would download it whole, and run a setup.py."""

from dataclasses import dataclass
from typing import IO, NoReturn
from zipfile import BadZipFile, ZipFile

from pip._internal.metadata import BaseDistribution, get_metadata_distribution
from pip._internal.models.link import Link
from pip._internal.network.session import PipSession
from pip._internal.network.utils import raise_for_status
from pip._internal.req.req_install import InstallRequirement
from pip._internal.utils.wheel import parse_wheel

from answers import AnswerCache
from refusal import Refusal
from remote_file import open_remote


@dataclass(frozen=True)
class Preparer:
    session: PipSession
    cache: AnswerCache
    target: str
    require_hashes: bool

    def prepare_linked_requirement(self, req: InstallRequirement, parallel_builds: bool = False) -> BaseDistribution:
        assert req.link
        if not req.link.is_wheel:
            self._refuse_source(req)
        assert req.name
        try:
            metadata = self._metadata(req.link, req.name)
        except BadZipFile as error:
            remedy = "fetch the file again, or take another release"
            raise Refusal(f"cannot read {req.link.filename}: {error}", remedy) from error
        distribution = get_metadata_distribution(metadata, req.link.filename, req.name)
        req.set_dist(distribution)
        return distribution

    def prepare_editable_requirement(self, req: InstallRequirement) -> NoReturn:
        self._refuse_source(req)

    def allowed_hashes(self, req: InstallRequirement) -> dict[str, list[str]]:
        """By algorithm. repack checks that the file has one of them."""
        if not self.require_hashes:
            return {}
        allowed = req.hashes(trust_internet=False)
        if not allowed or not (req.is_direct or req.is_pinned):
            lacks = "is not pinned with ==" if allowed else "has no --hash"
            raise Refusal(
                f"{req.name} {lacks}, and {_origin(req)}",
                "once hashes are required or one is given, pip wants a version and a hash for every project",
            )
        return allowed._allowed

    def _refuse_source(self, req: InstallRequirement) -> NoReturn:
        assert req.link
        if req.is_direct or req.editable:
            cause = f"{req.link.redacted_url} is not a wheel"
        else:
            cause = (
                f"pip would take {req.link.filename}, since that release of {req.name} has no wheel for {self.target}"
            )
        raise Refusal(
            f"{cause}; {_origin(req)}",
            "repack runs no setup.py: build a wheel with `pip wheel --no-deps` and pass its folder to --find-links, "
            "or ask for a version that has one",
        )

    def _metadata(self, link: Link, project: str) -> bytes:
        if link.is_file:
            return _metadata_in(open(link.file_path, "rb"), project)
        return self.cache.get(link.url, lambda: self._fetch_metadata(link, project), can_change=not link.has_hash)

    def _fetch_metadata(self, link: Link, project: str) -> bytes:
        if beside := link.metadata_link():
            response = self.session.get(beside.url_without_fragment)
            raise_for_status(response)
            return response.content
        return _metadata_in(open_remote(link.url_without_fragment, self.session), project)


def _metadata_in(wheel: IO[bytes], project: str) -> bytes:
    with wheel, ZipFile(wheel) as archive:
        dist_info, _ = parse_wheel(archive, project)
        if f"{dist_info}/METADATA" not in archive.namelist():
            raise BadZipFile("it has no METADATA")
        return archive.read(f"{dist_info}/METADATA")


def _origin(req: InstallRequirement) -> str:
    """Such as `b needs it, for a`."""
    askers, asker = [], req.comes_from
    while isinstance(asker, InstallRequirement):
        askers.append(str(asker.name))
        asker = asker.comes_from
    if askers:
        return ", for ".join([f"{askers[0]} needs it", *askers[1:]])
    return f"it is asked for by {asker or 'the command line'}"
