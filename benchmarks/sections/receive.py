from functools import partial

from benchmarks.bodies import LARGE, SMALL
from benchmarks.deliveries import as_github
from benchmarks.lab import peer
from benchmarks.measures import INBOX, RECIPE, Contender, receiving_rate, stripe_rate
from benchmarks.report import Row, compared, table

UUID = "00000000-0000-4000-8000-000000000000"
DJSTRIPE = Contender("dj-stripe", f"/djstripe/webhook/{UUID}/", "djstripe_event", "id", "djstripe_id")
LIMIT = Contender("Limit: one bare INSERT", "/limits/insert/", "project_bareevent")
BOUND = INBOX._replace(name="Inbox, server-side binding")
# The slower get fewer, so that each takes about as long.
REQUESTS = {INBOX: 1200, BOUND: 1200, RECIPE: 600, DJSTRIPE: 150, LIMIT: 1200}
TARGETS = {SMALL: 1.8, LARGE: 2.1}  # Times the recipe.


def receive(lab):
    """Requests per second, with no worker running."""
    djstripe = peer("djstripe")
    with lab.site(*djstripe) as site, lab.site() as bound:
        if djstripe:
            site.call("benchmarks.project.with_djstripe.add_endpoint", UUID)
        bound.env["SERVER_SIDE_BINDING"] = "1"
        site.start_gunicorn()
        bound.start_gunicorn()
        sites = {each: bound if each is BOUND else site for each in REQUESTS if djstripe or each is not DJSTRIPE}
        for size, target in TARGETS.items():
            trials = {each.name: (partial(stripe_rate, lab, sites[each], each, size), REQUESTS[each]) for each in sites}
            yield _table(f"{size / 1000:g} kB", lab.alternate(trials), target)
        if lab.bodies.real:
            sites.pop(DJSTRIPE, None)
            trials = {each.name: (partial(_github_rate, lab, sites[each], each), REQUESTS[each]) for each in sites}
            yield _table("real GitHub bodies", lab.alternate(trials), TARGETS[SMALL])


def _github_rate(lab, site, contender, count):
    path = contender.path.replace("stripe", "github")
    drawn = lab.bodies.random.choices(lab.bodies.real, k=count)
    return receiving_rate(site, [as_github(path, lab.bodies.new_uuid(), *event) for event in drawn], contender)


def _table(bodies, results, target):
    rows = compared(results, RECIPE.name, {INBOX.name: ("at least", target)})
    if theirs := results.get(DJSTRIPE.name):
        rows.append(Row("Inbox against its peer", results[INBOX.name], (DJSTRIPE.name, theirs), ("at least", 2)))
    return table(f"Requests per second, {bodies}", rows)
