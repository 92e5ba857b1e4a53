"""The status page, in headless Chromium."""

import re

import pytest

from tests.api.scenes import large, status, stuck, unstick
from tests.api.stand_in import NOT_FOUND, StandIn, failure, group, mark, restarted

PHONE = {"width": 360, "height": 740}


@pytest.fixture
def sidecar(page):
    """A stand-in below a path, as under `kubectl proxy`. `sidecar.shows(body)` opens its page."""
    with StandIn(None) as stand_in:

        def shows(body):
            stand_in.body = body
            page.goto(stand_in.url)
            page.wait_for_selector("[data-rank]")

        stand_in.shows = shows
        yield stand_in


def cell(page, rank):
    return page.locator(f'[data-rank="{rank}"]')


def gap(one, other):
    """In pixels, between the nearest edges of two elements. Negative if they overlap."""
    a, b = one.bounding_box(), other.bounding_box()
    return max(
        max(a[at] - b[at] - b[extent], b[at] - a[at] - a[extent])
        for at, extent in [("x", "width"), ("y", "height")]
    )


def test_the_page_comes_with_a_strict_policy(make_job):
    reply = make_job(2).start(0).up().get("/")

    policy = reply.headers["content-security-policy"]
    assert (reply.status, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "unsafe" not in policy
    assert "://" not in reply.text


@pytest.mark.system
def test_it_follows_a_start_from_stuck_to_released_to_gone(make_job, page, expect):
    job = make_job(5)
    pods, fetched = stuck(job), set()
    page.on("request", lambda request: fetched.add(request.url))

    page.goto(pods[1].url)

    expect(page.locator("#summary")).to_contain_text("2/5 present; ")
    expect(page.locator("#gate")).to_have_text("Waiting")
    states = page.locator(".tile span:nth-child(2)")
    expect(states).to_have_text(["ready", "ready", "blocked", "refused", "no DNS record"])
    expect(page.locator("#problems li")).to_have_count(3)
    expect(page.locator("#problems")).to_contain_text("is that pod scheduled?")
    expect(page.locator("#rows tr")).to_have_count(3)
    expect(page.locator("#arrivals circle")).to_have_count(2)
    colours = page.locator(".tile").evaluate_all(
        "tiles => tiles.map(tile => getComputedStyle(tile).backgroundColor)"
    )
    assert len(set(colours)) == 4

    unstick(job, pods)

    expect(page.locator("#gate")).to_have_text("Released")
    expect(states).to_have_text(["ready"] * 5)
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#arrivals circle")).to_have_count(5)
    expect(page.locator("#last")).to_contain_text("Rank 4 on node gpu-4 arrived last, by ")
    expect(page).to_have_title("5/5 Released · Muster")

    pods[1].kill()

    expect(page.locator("#notice")).to_contain_text("The sidecar does not answer")
    expect(page.locator("#count")).to_have_text("5/5")
    assert fetched == {f"{pods[1].url}/", f"{pods[1].url}/peers"}


@pytest.mark.system
def test_1024_ranks_fit_on_one_screen_and_the_absent_are_marked(make_job, page, expect):
    pod = large(make_job(1024), missing=range(400, 412))

    page.goto(pod.url)

    expect(page.locator("#grid .dot")).to_have_count(1024)
    expect(page.locator('#grid [data-state="no_dns_record"]')).to_have_text(["N"] * 12)
    expect(page.locator("#unlisted")).to_contain_text("10 of 12")
    expect(page.locator("#grid")).to_be_in_viewport(ratio=1)
    page.hover('[data-rank="411"]')
    expect(page.locator("#pointed p")).to_contain_text("Rank 411 no DNS record for ")
    expect(page.locator("#pointed dd")).to_have_text(["job-411.svc", "has no DNS record"])


@pytest.mark.system
def test_a_selected_name_stays_selected_as_the_page_updates(make_job, page, expect):
    pod = make_job(2).start(0).up()
    pod.sees(1, "no_dns_record")
    page.goto(pod.url)

    page.locator("#rows td", has_text="job-1.svc").select_text()
    age = page.locator("#rows td:nth-child(3)")
    expect(age).not_to_have_text(age.inner_text())

    assert page.evaluate("getSelection().toString()").strip() == "job-1.svc"


@pytest.mark.system
def test_a_search_finds_any_rank_host_or_node_among_2000(sidecar, page, expect):
    sidecar.shows(mark(group(2000), [7, 1999], "refused"))
    searches = {
        "1999": [1999],
        "rank 0": [0],
        "410-412": [410, 411, 412],
        "JOB-150": [150],
        " job-1234.svc ": [1234],
        "gpu-7": [14, 15],  # and not gpu-70
        "pu-999": [1998, 1999],
        "10.0.3.7": [756],
        "refused": [7, 1999],
        "2000": [],
    }
    page.keyboard.press("/")

    for query, ranks in searches.items():
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(query)

        expect(page.locator("#found td:first-child")).to_have_text(list(map(str, ranks)))
        expect(page.locator("#grid .found")).to_have_count(len(ranks))
    expect(page.locator("#tally")).to_contain_text("No rank, host, node or address matches")
    page.fill("#search", "gpu-")
    expect(page.locator("#tally")).to_have_text("2000 ranks match; these are the first 16.")
    page.fill("#search", "gpu-900")
    page.keyboard.press("Enter")
    expect(cell(page, 1800)).to_be_focused()
    expect(cell(page, 1800)).to_be_in_viewport()


@pytest.mark.system
@pytest.mark.parametrize(("size", "row"), [(20, 8), (2000, 64)])
def test_the_keys_move_a_visible_focus_that_outlasts_an_update(sidecar, page, expect, size, row):
    sidecar.shows(group(size))
    page.focus("#legend button")
    moves = [("Tab", 0), ("ArrowUp", 0), ("ArrowRight", 1), ("ArrowDown", 1 + row)]
    moves += [("ArrowLeft", row), ("End", size - 1), ("ArrowRight", size - 1), ("Home", 0)]

    for key, rank in [*moves, ("ArrowDown", row)]:
        page.keyboard.press(key)

        expect(cell(page, rank)).to_be_focused()
        expect(page.locator("#pointed b")).to_have_text(f"Rank {rank}")

    sidecar.body = mark(group(size), [row], "refused")

    expect(page.locator("#pointed em")).to_have_text("refused")
    expect(page.get_by_role("option", name=f"Rank {row}, refused")).to_be_focused()
    expect(cell(page, row)).to_have_css("outline-style", "solid")
    expect(page.locator('#grid [tabindex="0"]')).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#pointed")).to_be_hidden()


@pytest.mark.system
@pytest.mark.parametrize("screen", [{"width": 1200, "height": 600}, PHONE], ids=["desk", "phone"])
def test_details_are_beside_the_pointer_and_nothing_leaves_the_screen(
    sidecar, page, expect, screen
):
    body = restarted(2000)
    long = {"node": "n" * 63, "host": "h" * 63 + ".svc"}
    page.set_viewport_size(screen)
    sidecar.shows(mark(body, [0, 63, 1999], "blocked", "waits on file:///" + "x" * 99, **long))

    for rank in (0, 63, 1000, 1999):
        cell(page, rank).hover()

        expect(page.locator("#pointed b")).to_have_text(f"Rank {rank}")
        expect(page.locator("#pointed")).to_be_in_viewport(ratio=1)
        assert 0 < gap(cell(page, rank), page.locator("#pointed")) < 16
    page.fill("#search", "63")
    assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("gpu-{}", "gpu-3"),
        ("gke-prod-a3-highgpu-pool-1f2e3d4c-x{}k2", "…1f2e3d4c-x3k2"),
        ("ip-10-0-{}-17.us-west-2.compute.internal", "ip-10-0-3…"),
        ("averyveryverylongname{}withnoseparator", "averyveryverylongname3withnoseparator"),
    ],
)
def test_long_node_names_keep_what_tells_them_apart(sidecar, page, expect, name, shown):
    sidecar.shows(group(8, node=name.format))

    place = cell(page, 3).locator("span").last

    expect(place).to_have_text(shown)
    assert place.evaluate("span => span.scrollWidth <= span.clientWidth")


@pytest.mark.system
def test_each_reason_to_doubt_it_gets_a_notice_that_stays_in_sight(sidecar, page, expect):
    good, notice = group(200), page.locator("#notice")
    page.set_viewport_size({"width": 360, "height": 400})
    sidecar.shows(good)
    page.locator("#arrivals").scroll_into_view_if_needed()
    answers = [
        (200, good | {"leaderless": True}, "The leader (rank 0) is missing"),
        (200, good | {"stale": True, "age_seconds": 50.2}, "This view is 50s old"),
        (429, {"detail": "too many"}, "The sidecar is busy"),
        (200, b"<h1>Log in</h1>", "What answers is not Muster (HTTP 200)"),
        (404, NOT_FOUND, 'instead of the sidecar (HTTP 404): pods "job-0" not found'),
        (200, {"size": 2, "peers": [1, 2]}, "What answers is not Muster (HTTP 200)"),
    ]

    for code, body, text in answers:
        sidecar.status, sidecar.body = code, body

        expect(notice).to_contain_text(text)
        expect(notice).to_be_in_viewport(ratio=1)
        expect(page.locator("#count")).to_have_text("200/200")
        expect(page.locator("#count")).not_to_be_in_viewport()

    sidecar.speaks.clear()
    expect(notice).to_have_text(re.compile("The sidecar is silent.* Below is what it said at "))
    sidecar.body = good
    sidecar.speaks.set()
    expect(notice).to_be_hidden()


@pytest.mark.system
def test_attempts_failures_and_warnings_are_one_timeline(sidecar, page, expect):
    sidecar.shows(restarted(8))

    when, what = page.locator("#timeline time"), page.locator("#timeline b")
    expect(when).to_have_text(["earlier", "15m ago", "5m ago", "40s ago", "now"])
    expect(what).to_have_text(["Attempt 0", "Attempt 1", "Warning", "Attempt 2", "Attempt 3"])
    expect(page.locator("#attempt")).to_have_text("Attempt 3, with a budget of 5 restarts")
    expect(page.locator("#warnings p")).to_have_text("mount more")
    expect(page.locator("#trouble")).to_be_hidden()
    page.get_by_role("button", name="Find rank 7").click()
    expect(page.locator("#found td:first-child")).to_have_text("7")

    sidecar.body = restarted(8) | {"phase": "given_up", "failures": [failure(3, 1, 2)]}

    expect(page.locator("#gate")).to_have_text("Given up")
    expect(page.locator("#attempt")).to_contain_text("Attempt 3 failed, ")
    expect(page.locator("#earlier")).to_have_text("Failures before attempt 3 are not listed")

    sidecar.body = group(8, failures=[failure(0, 1, 9)])

    expect(what).to_have_text(["Failure", "This pod"])


@pytest.mark.system
def test_a_real_restart_is_told_and_a_finished_rank_is_no_trouble(make_job, page, expect):
    job = make_job(2)
    crash, end = job.directory / "crash", job.directory / "end"
    commands = [f"until [ -e {end} ]; do sleep 0.1; done"]
    commands.append(f"until rm {crash} 2>/dev/null; do sleep 0.1; done; exit 3")
    pods = [
        job.start(rank, "--restarts", 2, "--", "sh", "-c", command, command="run")
        for rank, command in enumerate(commands)
    ]
    assert all(pod.opens() for pod in pods)
    page.goto(pods[1].url)

    crash.touch()

    expect(page.locator("#timeline li").first).to_contain_text("rank 1 failed first (exit 3)")
    expect(page.locator("#timeline li").last).to_have_text("nowAttempt 1Released; 2/2 present")
    told = status(job, "--url", pods[1].url).stdout
    assert "attempt 0  rank 1 failed first (exit 3)" in told

    end.touch()

    expect(page.locator("#notice")).to_contain_text("The leader (rank 0) has finished")
    expect(page.locator(".tile span:nth-child(2)")).to_have_text(["finished", "ready"])
    expect(page.locator("#gate")).to_have_text("Released")
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#absent")).to_be_hidden()
