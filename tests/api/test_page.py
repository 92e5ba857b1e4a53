"""The status page, in headless Chromium."""

import pytest

from tests.api.scenes import large, stuck, unstick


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
    expect(page.locator("#timeline circle")).to_have_count(2)
    colours = page.locator(".tile").evaluate_all(
        "tiles => tiles.map(tile => getComputedStyle(tile).backgroundColor)"
    )
    assert len(set(colours)) == 4

    unstick(job, pods)

    expect(page.locator("#gate")).to_have_text("Released")
    expect(states).to_have_text(["ready"] * 5)
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#timeline circle")).to_have_count(5)
    expect(page.locator("#last")).to_contain_text("Rank 4 on node gpu-4 arrived last, by ")
    expect(page).to_have_title("5/5 Released · Muster")

    pods[1].kill()

    expect(page.locator("#offline")).to_contain_text("The sidecar does not answer")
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
    expect(page.locator("#pointed")).to_contain_text("Rank 411 · job-411.svc · has no DNS record")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


@pytest.mark.system
def test_it_works_below_a_path_as_under_kubectl_proxy(make_job, page, expect):
    pod = make_job(2).start(0).up()
    prefix = "/api/v1/namespaces/ml/pods/job-0:7411/proxy"

    def proxy(route):
        _, found, path = route.request.url.partition(prefix)
        reply = pod.get(path if found else "/nothing")
        route.fulfill(status=reply.status, headers=dict(reply.headers), body=reply.text)

    page.route("**/*", proxy)
    page.goto(f"{pod.url}{prefix}/")

    expect(page.locator("#count")).to_have_text("1/2")


@pytest.mark.system
def test_a_selected_name_stays_selected_as_the_page_updates(make_job, page, expect):
    pod = make_job(2).start(0).up()
    pod.sees(1, "no_dns_record")
    page.goto(pod.url)

    page.locator("#rows td", has_text="job-1.svc").select_text()
    age = page.locator("#rows td:nth-child(3)")
    expect(age).not_to_have_text(age.inner_text())

    assert page.evaluate("getSelection().toString()").strip() == "job-1.svc"
