"""The status page, in headless Chromium."""

import re

import pytest

from tests.api.scenes import large, status, stuck, unstick
from tests.api.simulated import (
    failed_twice,
    held_by_warnings,
    mark,
    replaced,
    stalled,
    waiting_for_rank_1,
    whole,
)
from tests.api.stand_in import NOT_FOUND, StandIn
from tests.rig.supervised import Supervised, running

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
    page.on("request", lambda request: fetched.add(request.url.partition("?")[0]))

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
    sidecar.shows(mark(whole(2000), [7, 1999], "refused"))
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
        "1,337": [1337],
        "#1337": [1337],
        "Rank #1,337": [1337],
        "ranks 1,337": [1, 337],
        "2,337": [2, 337],  # the group has no rank 2337
        "ranks 2-5,9": [2, 3, 4, 5, 9],
        "ranks 2-3,9 and 40 more": [2, 3, 9],
        "998\N{EN DASH}1,001": [998, 999, 1000, 1001],
        "#4, #8 and 15": [4, 8, 15],
        "2000": [],
        "1,000": [1000],
        "2,000": [],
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
    sidecar.shows(whole(size))
    page.focus("#legend button")
    moves = [("Tab", 0), ("ArrowUp", 0), ("ArrowRight", 1), ("ArrowDown", 1 + row)]
    moves += [("ArrowLeft", row), ("End", size - 1), ("ArrowRight", size - 1), ("Home", 0)]

    for key, rank in [*moves, ("ArrowDown", row)]:
        page.keyboard.press(key)

        expect(cell(page, rank)).to_be_focused()
        expect(page.locator("#pointed b")).to_have_text(f"Rank {rank}")

    sidecar.body = mark(whole(size), [row], "refused")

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
    body = whole(2000, timeline=failed_twice()["timeline"])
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
    sidecar.shows(whole(8, node=name.format))

    place = cell(page, 3).locator("span").last

    expect(place).to_have_text(shown)
    assert place.evaluate("span => span.scrollWidth <= span.clientWidth")


@pytest.mark.system
def test_each_reason_to_doubt_it_gets_a_notice_that_stays_in_sight(sidecar, page, expect):
    good, notice = whole(200), page.locator("#notice")
    page.set_viewport_size({"width": 360, "height": 400})
    sidecar.shows(good)
    page.locator("#arrivals").scroll_into_view_if_needed()
    answers = [
        (200, good | {"notices": ["The leader is missing."]}, "The leader is missing."),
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

    sidecar.body = good | {"phase": "finished", "summary": "the end"}
    expect(page.locator("#summary")).to_have_text("the end")
    sidecar.status, sidecar.body = 502, b"Bad gateway"
    expect(notice).to_contain_text("The sidecar no longer answers")


@pytest.mark.system
def test_attempts_failures_and_warnings_are_one_timeline(sidecar, page, expect):
    sidecar.shows(failed_twice())

    when, what = page.locator("#timeline time"), page.locator("#timeline b")
    expect(when).to_have_text(["15m ago", "5m ago", "40s ago", "now"])
    expect(what).to_have_text(["Attempt 0", "Warning", "Attempt 1", "Attempt 2"])
    expect(page.locator("#attempt")).to_have_text("Attempt 2; 2 of 5 restarts used")
    expect(page.locator("#trouble")).to_be_hidden()
    for link in page.get_by_role("button", name="Find rank 2").all():
        link.click()
        expect(page.locator("#found td:first-child")).to_have_text("2")


@pytest.mark.system
def test_warnings_mark_their_ranks_and_say_that_they_hold_the_release(sidecar, page, expect):
    sidecar.shows(held_by_warnings(strict=False))

    expect(page.locator("#warnings li")).to_have_count(10)
    expect(page.locator("#more-warnings")).to_be_hidden()
    expect(page.locator("#trouble, #holding").locator("visible=true")).to_have_count(0)
    expect(page.locator(".tile span:nth-child(2)")).to_have_text(["ready"] + ["warning"] * 10)

    sidecar.body = held_by_warnings(strict=True)

    expect(page.locator("#holding")).to_contain_text("--preflight strict holds the release")


@pytest.mark.system
def test_the_caption_of_the_arrivals_names_the_last_point_of_the_chart(sidecar, page, expect):
    sidecar.shows(replaced())

    expect(page.locator("#arrivals circle").last).to_have_text(re.compile("Rank 1, at"))
    expect(page.locator("#last")).to_have_text(re.compile(r"Rank 1 on node .* last, by 6\d\.\ds"))
    expect(page.locator("#timeline li").first).to_contain_text("joined as a replacement")


@pytest.mark.system
def test_a_stall_shows_the_odd_stack_first_and_finds_the_ranks_of_each(sidecar, page, expect):
    sidecar.shows(stalled())

    expect(page.locator("#gate")).to_have_text("Stalled")
    expect(page.locator("#quiet")).to_have_text("no progress for 5m")
    expect(page.locator("#stacks button")).to_have_text(["rank 1", "ranks 0,2-7"])
    expect(page.locator("#stacks ol li").first).to_have_text("read_batch (train.py:12)")
    expect(page.locator("#legend button")).to_have_text(["7stalled", "1suspect"])
    page.locator("#stacks button").last.click()
    expect(page.locator("#found td:first-child")).to_have_text(list("0234567"))

    sidecar.body = waiting_for_rank_1()

    expect(page.locator("#hang")).to_have_text("Waiting")
    expect(page.locator("#finding")).to_contain_text("7 ranks have waited 5m in all_reduce for")
    expect(page.locator("#rows td:nth-child(2)")).to_have_text(["awaited"])


@pytest.mark.system
@pytest.mark.parametrize("watched", [0, 1])
@pytest.mark.parametrize("run", [True, False], ids=["run", "serve"])
def test_it_ends_on_why_the_group_gave_up(make_job, page, expect, run, watched):
    pods = Supervised(make_job(2), "--restarts", 1, "--fatal-exit-codes", 42, run=run).start_all()
    pods.await_attempt(0)
    page.goto(pods.sidecars[watched].url)
    expect(page.locator("#gate")).to_have_text("Released")

    pods.end(1, 42)

    assert [waiter.exit_code() for waiter in pods.waiters.values()] == [125, 42]
    if run:
        expect(page.locator("#notice")).to_contain_text("The sidecar no longer answers")
    else:
        expect(page.locator("#summary")).to_contain_text("ranks 0-1 have exited")
    expect(page.locator("#gate")).to_have_text("Given up")
    expect(page.locator("#why")).to_contain_text("exit 42 is fatal")
    expect(page.locator("#timeline li").first).to_contain_text("rank 1 on node gpu-1 failed first")
    expect(page.locator(".tile span:nth-child(2)")).to_have_text(["ended", "failed"])
    assert "image" not in page.inner_text("main")


@pytest.mark.system
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_it_ends_on_finished_whichever_rank_finishes_first(make_job, page, expect, order):
    pods = running(make_job(2), "--restarts", 1, run=True)
    page.goto(pods.sidecars[1].url)
    expect(page.locator("#gate")).to_have_text("Released")

    for rank in order:
        pods.end(rank, 0)
        assert pods.waiters[rank].exit_code() == 0

    expect(page.locator("#notice")).to_contain_text("The sidecar no longer answers")
    expect(page.locator("#gate")).to_have_text("Finished")
    expect(page.locator("h1")).to_have_text(f"{order.index(1) + 1}/2 finished")
    assert "present" not in page.inner_text("main")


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
    expect(page.locator("#timeline li").last).to_have_text("nowAttempt 1Released")
    told = status(job, "--url", pods[1].url).stdout
    assert "attempt 0  rank 1 failed first (exit 3)" in told

    end.touch()

    expect(page.locator("#notice")).to_contain_text("The leader (rank 0) has finished")
    expect(page.locator(".tile span:nth-child(2)")).to_have_text(["finished", "ready"])
    expect(page.locator("#gate")).to_have_text("Released")
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#absent")).to_be_hidden()
