"""The HTML report."""

import re
from html.parser import HTMLParser

from tests.world import TABLE, rows


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._texts = html, [], []
        self.feed(html.partition("</style>")[2])
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)

    @property
    def lines(self):
        """The chart's, each as the share of all records at its start and at its end."""
        courses = [attributes["points"].split() for tag, attributes in self.tags if tag == "polyline"]
        return [tuple(round(1 - float(course[at].split(",")[1]) / 150, 2) for at in (0, -1)) for course in courses]


def test_an_incomplete_load_shows_its_cause_rounds_rejects_throttling_and_cost(world, command):
    world.faults.next_operation(fail="Timeout", after=40)
    world.faults.next_operation(fail="S3AccessDenied", after=10)
    world.faults.application_throttling("TableWriteKeyRangeThroughputExceeded", TABLE, count=500)
    receipt = world.load([*rows(100), {"n": 1}], max_rejects=1)

    page = Page(command("report", receipt.load).out)

    assert page.lines == [(0, 0.4), (0.4, 0.5)]
    for expected in (
        receipt.cause,
        receipt.next_step,
        "Written 50 49.5%",
        "Outstanding 50 49.5%",
        "1 FAILED (Timeout)",
        '1 column "pk": the partition key is missing or empty',
        "Other traffic, not this load",
        receipt.throttling.findings[0].remedy,
        "Actual 50.0 KB",
        "Estimate: bulk put, Standard 100.0 KB",
    ):
        assert expected in page.text


def test_the_page_has_no_item_data_no_markup_from_names_and_asks_for_nothing(world, command):
    name = "<img src=a>"
    source = [{"pk": "s3cret-key", name: "1"}, {"pk": "b", name: "s3cret-value"}]

    page = Page(command("report", world.load(source, types={name: "N"}, max_rejects=1, feed="<script>").load).out)

    assert name in page.text
    assert "s3cret" not in page.html
    assert not re.search(r"<(script|img|link|iframe)|url\(|@import", page.html)


def test_direct_running_and_empty_loads_have_a_page_too(world, command):
    direct, empty = world.load(rows(30), engine="direct"), world.load([], allow_empty=True)
    world.faults.next_operation(hold=True)
    world.advance(running := world.stage(rows(30)))

    pages = [Page(command("report", each).out) for each in (direct.load, running, empty.load)]

    assert [page.lines for page in pages] == [[(0, 1)], [(0, 0)], []]
    assert "Actual 30 write units" in pages[0].text
    assert "Not ended yet" in pages[1].text
    assert "The source had no rows" in pages[2].text
