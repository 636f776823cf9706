"""Which files the user's package indexes offer for a package. Slow to import."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pypi_simple
import requests
import truststore
from packaging.utils import canonicalize_name
from pypi_simple import DistributionPackage, Link, ProjectPage
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from stepwatch.errors import CannotMeasureError
from stepwatch.masking import masked
from stepwatch.sources.environments.pip_settings import PipSettings
from stepwatch.sources.infrastructure_errors import NETWORK_CURE

_TIMEOUT = (10, 60)
_RETRIES = Retry(
    total=4,
    connect=1,
    read=1,
    other=0,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=0.5,
    respect_retry_after_header=False,
    raise_on_status=False,
)

truststore.inject_into_ssl()  # So that the system's authorities count, as they do for pip.


def offered_files(package: str, pip: PipSettings) -> list[DistributionPackage]:
    name = canonicalize_name(package)
    indexes = [pip.index_url or pypi_simple.PYPI_SIMPLE_ENDPOINT, *pip.extra_index_urls]
    pages = [] if pip.no_index else [f"{index.rstrip('/')}/{name}/" for index in indexes]
    return [
        file
        for location in (*pages, *pip.find_links)
        for file in _files_at(location, name, pip)
        if file.version and canonicalize_name(file.project or "") == name
    ]


def _files_at(location: str, name: str, pip: PipSettings) -> list[DistributionPackage]:
    address = urlsplit(location)
    if address.scheme not in ("http", "https"):
        path = Path(url2pathname(address.path) if address.scheme == "file" else location)
        return list(_local_files(path, name))
    trusted = {address.hostname, f"{address.hostname}:{address.port}"} & set(pip.trusted_hosts)
    session = requests.Session()
    session.mount(f"{address.scheme}://", HTTPAdapter(max_retries=_RETRIES))
    try:
        response = session.get(
            location,
            headers={"Accept": pypi_simple.ACCEPT_ANY},
            timeout=_TIMEOUT,
            verify=False if trusted else pip.cert or True,
            cert=pip.client_cert,
            proxies={"http": pip.proxy, "https": pip.proxy} if pip.proxy else None,
        )
        # An index on object storage answers 403 for a package that it does not have.
        if response.status_code in (403, 404):
            return []
        response.raise_for_status()
        return ProjectPage.from_response(response, name).packages
    except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        raise CannotMeasureError(
            masked(
                f"Cannot read the package index {location} ({_root_cause(error)}). {NETWORK_CURE}"
            )
        ) from None
    finally:
        session.close()


def _local_files(path: Path, name: str) -> Iterator[DistributionPackage]:
    page = path / "index.html" if path.is_dir() else path
    if page.is_file() and page.suffix == ".html":
        yield from ProjectPage.from_html(name, page.read_bytes(), page.as_uri()).packages
    if path.is_dir():
        for file in path.iterdir():
            found = DistributionPackage.from_link(Link(file.name, file.as_uri(), {}), name)
            if found.version:
                found.upload_time = datetime.fromtimestamp(file.stat().st_mtime, UTC)
                yield found


def _root_cause(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error
