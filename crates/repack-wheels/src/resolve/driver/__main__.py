"""Has pip choose wheels for any Python and platform, from their metadata alone.

Usage: python driver REQUEST ANSWER. Both files are JSON, as `protocol.rs` describes. This reaches into pip, which has
no stable interface, so repack installs just the release that it is written for.
"""

import json
import logging
import sys
import traceback
from dataclasses import asdict, dataclass, field
from optparse import Values
from pathlib import Path
from typing import cast

from pip._internal.cli.cmdoptions import make_target_python
from pip._internal.commands.install import InstallCommand
from pip._internal.exceptions import PipError
from pip._internal.index.package_finder import PackageFinder
from pip._internal.network.session import PipSession
from pip._internal.operations.prepare import RequirementPreparer
from pip._internal.req import req_file
from pip._internal.req.req_install import InstallRequirement
from pip._vendor.packaging import markers

from answers import AnswerCache
from connections import guard, trust, with_credentials
from namesakes import Namesakes
from pages import Pages
from preparer import Preparer
from refusal import Refusal


@dataclass
class Request:
    arguments: list[str]
    target: str
    markers: markers.Environment
    preferred_indexes: list[str]
    insecure_hosts: list[str]
    locked_urls: list[str]
    cache: str
    offline: bool


@dataclass
class Wheel:
    url: str
    hashes: dict[str, str]
    allowed_hashes: dict[str, list[str]]


@dataclass
class Answer:
    urls: list[str] = field(default_factory=list)
    certificates: str | None = None
    identity: str | None = None
    proxy: str | None = None
    trusted_hosts: list[str] = field(default_factory=list)
    wheels: list[Wheel] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusal: tuple[str, str] | None = None


class Messages(logging.Handler):
    """pip logs why it found no solution, and raises only that it found none."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self.explanation: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self.warnings.append(record.getMessage())
        elif record.levelno > logging.WARNING or record.funcName == "get_installation_error":
            self.explanation.append(record.getMessage().strip())


class Choose(InstallCommand):
    """It has the options and the settings of `pip install`."""

    ignore_require_venv = True

    def __init__(self, request: Request, answer: Answer) -> None:
        super().__init__("install", "")
        self.request = request
        self.answer = answer

    def run(self, options: Values, args: list[str]) -> int:
        messages = Messages()
        # Each of its retries would be a warning. `guard` tells of them once.
        logging.getLogger("pip._vendor").setLevel(logging.CRITICAL)
        logging.root.handlers = [messages]
        logging.root.setLevel(logging.INFO)
        # A machine's settings often name a folder that it lacks, of which pip would warn for each project.
        options.find_links = [place for place in options.find_links if ":" in place or Path(place).exists()]
        options.ignore_dependencies = False
        options.deprecated_features_enabled = []
        session = self.get_default_session(options)
        guard(session, self.request.insecure_hosts, offline=self.request.offline)
        finder = self._build_package_finder(options, session, make_target_python(options))
        try:
            if options.cert:
                trust(options.cert, session)
            if args or options.requirements:
                self.choose(self.get_requirements(args, options, finder, session), options, finder, session)
        except Refusal as refusal:
            self.answer.refusal = (refusal.cause, refusal.remedy)
        except (PipError, OSError) as error:
            explanation = "\n".join([*messages.explanation, str(getattr(error, "context", None) or error)])
            cause = f"cannot choose wheels for {self.request.target}; pip says:\n{explanation}"
            self.answer.refusal = (cause.replace("\n", "\n  "), "check the requirements and pip's indexes")
        except Exception:
            # pip would log it, and the handler above prints nothing.
            traceback.print_exc()
            return 1
        self.answer.warnings = list(dict.fromkeys(messages.warnings))
        self.describe_access(options, finder, session)
        return 0

    def choose(
        self, requirements: list[InstallRequirement], options: Values, finder: PackageFinder, session: PipSession
    ) -> None:
        cache = AnswerCache(Path(self.request.cache), self.request.offline)
        pages = Pages(finder._link_collector, cache)
        namesakes = Namesakes(finder, pages, self.request.preferred_indexes)
        preparer = Preparer(session, cache, self.request.target, options.require_hashes)
        resolver = self.make_resolver(
            cast(RequirementPreparer, preparer), finder, options, py_version_info=options.python_version
        )
        try:
            chosen = resolver.resolve(requirements, check_supported_wheels=True)
        finally:
            pages.refuse_if_locked_out()
        for req in resolver.get_installation_order(chosen):
            assert req.link
            if not options.require_hashes:
                namesakes.refuse_if_in_doubt(req.link)
            self.answer.wheels.append(
                Wheel(req.link.url_without_fragment, dict(req.link._hashes), preparer.allowed_hashes(req))
            )
        for req in requirements:
            if req.name and req.match_markers():
                if req.constraint:
                    self.answer.constraints.append(f"{req.name}{req.specifier}")
                else:
                    self.answer.named.append(f"{req.name}[{','.join(sorted(req.extras))}]")

    def describe_access(self, options: Values, finder: PackageFinder, session: PipSession) -> None:
        """repack downloads the wheels itself."""
        urls = [*self.request.locked_urls, *(wheel.url for wheel in self.answer.wheels)]
        self.answer.urls = [*finder.index_urls, *finder.find_links, *with_credentials(urls, session)]
        self.answer.certificates = options.cert
        self.answer.identity = options.client_cert
        self.answer.proxy = options.proxy or None
        self.answer.trusted_hosts = list(finder.trusted_hosts)


def main() -> int:
    request = Request(**json.loads(Path(sys.argv[1]).read_bytes()))
    markers.default_environment = request.markers.copy
    # Only a comment can have other letters than ASCII's, so a file that is not UTF-8 can be read in any encoding.
    req_file.get_locale_encoding = lambda: "latin-1"  # type: ignore[attr-defined]
    answer = Answer()
    status = Choose(request, answer).main(request.arguments)
    Path(sys.argv[2]).write_text(json.dumps(asdict(answer)))
    return status


if __name__ == "__main__":
    sys.exit(main())
