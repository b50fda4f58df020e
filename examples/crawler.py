"""Crawl the sites of the given URLs with `requests`, a few pages at a time on each host.

It prints each page's status, and never leaves those hosts. It does not read robots.txt: use it on your own sites.
"""

import argparse
import sys
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin, urlsplit

import requests

from ftgo.sync import ErrGroup, Mutex, Semaphore

TIMEOUT = 10


class Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (href := dict(attrs).get("href")):
            self.found.append(href.strip())


def fetch(url: str) -> tuple[int, list[str]]:
    """A page's status and links. A redirect counts as a link, so that it obeys the limits too."""
    with requests.get(url, timeout=TIMEOUT, allow_redirects=False, stream=True) as response:
        if response.is_redirect:
            return response.status_code, [response.headers["Location"]]
        is_page = response.ok and "html" in response.headers.get("Content-Type", "")
        return response.status_code, Links(response.text).found if is_page else []


def canonical(url: str) -> str:
    """One spelling for each page. Raises ValueError unless it is a web address."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url} does not start with http:// or https://")
    return urldefrag(str(requests.Request("GET", url).prepare().url)).url


class Crawler:
    def __init__(self, starts: list[str], per_host: int, max_pages: int) -> None:
        self.hosts = {urlsplit(url).netloc: Semaphore(per_host) for url in starts}
        self.max_pages = max_pages
        self.group = ErrGroup()
        self.mutex = Mutex()  # guards the two below, and standard output
        self.seen: set[str] = set()
        self.broken = 0

    def add(self, url: str) -> None:
        with self.mutex:
            if urlsplit(url).netloc not in self.hosts or url in self.seen or len(self.seen) >= self.max_pages:
                return
            self.seen.add(url)
        self.group.go(self.visit, url)

    def visit(self, url: str) -> None:
        host = self.hosts[urlsplit(url).netloc]
        host.acquire(ctx=self.group.ctx)  # pages queued here hold no thread
        try:
            status, links = fetch(url)
            outcome, is_broken = str(status), status >= 400
        except (requests.RequestException, ValueError) as error:
            outcome, is_broken, links = type(error).__name__, True, []
        finally:
            host.release()
        with self.mutex:
            self.broken += is_broken
            print(outcome, url)
        for link in links:
            with suppress(ValueError):  # mailto: and the like
                self.add(canonical(urljoin(url, link)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+", metavar="URL")
    parser.add_argument("--per-host", type=int, default=4, help="requests at once (default: %(default)s)")
    parser.add_argument("--max-pages", type=int, default=1000, help="default: %(default)s")
    options = parser.parse_args()
    if min(options.per_host, options.max_pages) < 1:
        parser.error("--per-host and --max-pages must be at least 1")
    try:
        starts = [canonical(url) for url in options.urls]
    except ValueError as error:
        parser.error(str(error))

    crawler = Crawler(starts, options.per_host, options.max_pages)
    with crawler.group:
        for url in starts:
            crawler.add(url)
    print(f"{len(crawler.seen)} pages, {crawler.broken} broken")
    sys.exit(1 if crawler.broken else 0)


if __name__ == "__main__":
    main()
