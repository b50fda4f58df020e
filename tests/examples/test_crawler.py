import threading

from tests.examples.support import complaint_of, output_of
from tests.support import PATIENCE


def page(*links):
    return "".join(f'<a href="{link}">link</a>' for link in links)


def test_it_visits_each_page_once_stays_on_its_hosts_and_reports_the_broken(site, refusing):
    elsewhere = site(lambda request: request.reply())

    def respond(request):
        match request.path:
            case "/":
                request.reply(page("a/", "/a/#top", "/moved", "/away", "/data", "/gone", elsewhere.url))
            case "/a/":
                request.reply(page("..", "b c", "b%20c", "mailto:ann", "http://[", ""))
            case "/moved":
                request.reply(status=301, Location="/new")
            case "/away":
                request.reply(status=302, Location=elsewhere.url)
            case "/data":
                request.reply(page("/hidden"), Content_Type="text/plain")
            case "/gone":
                request.reply(page("/hidden"), status=404)
            case _:
                request.reply()

    home = site(respond)

    *lines, summary = output_of("crawler.py", home.url, f"http://{refusing}", status=1).splitlines()

    statuses = {"/": 200, "/a/": 200, "/a/b%20c": 200, "/data": 200, "/new": 200}
    statuses |= {"/moved": 301, "/away": 302, "/gone": 404}
    expected = [f"{status} {home.url}{path}" for path, status in statuses.items()]
    assert sorted(lines) == sorted([*expected, f"ConnectionError http://{refusing}/"])
    assert summary == "9 pages, 2 broken"
    assert sorted(home.paths) == sorted(statuses)
    assert elsewhere.paths == []


def test_each_host_has_its_own_limit(site):
    limit, pages = 3, 12
    both_full = threading.Barrier(2 * limit, timeout=PATIENCE)
    over_limit = []

    def host():
        places = threading.Semaphore(limit)

        def respond(request):
            if request.path == "/":
                return request.reply(page(*range(pages)))
            if not places.acquire(blocking=False):
                over_limit.append(request.path)
            both_full.wait()
            places.release()
            request.reply()

        return site(respond).url

    output = output_of("crawler.py", host(), host(), "--per-host", limit, procs=1)

    assert output.endswith(f"{2 * (pages + 1)} pages, 0 broken\n")
    assert over_limit == []


def test_max_pages_ends_an_endless_site(site):
    endless = site(lambda request: request.reply(page("left/", "right/")))

    assert output_of("crawler.py", endless.url, "--max-pages", 20).endswith("20 pages, 0 broken\n")
    assert len(endless.paths) == 20


def test_it_needs_a_web_address(refusing):
    assert "required: URL" in complaint_of("crawler.py", status=2)
    assert "does not start with http://" in complaint_of("crawler.py", refusing, status=2)
