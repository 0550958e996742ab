import json
from functools import partial

from benchmarks.bodies import LARGE, SMALL
from benchmarks.deliveries import post
from benchmarks.lab import peer
from benchmarks.measures import INBOX, RECIPE, Contender, backlog_rate, processing_rate
from benchmarks.report import Row, compared, table

BATCHES = Contender("Inbox, `@batch_handler`", "/webhooks/bulk/")
PROCRASTINATE = Contender("procrastinate", "/procrastinate/")
EVENTS = {INBOX: 1500, BATCHES: 4000, RECIPE: 400, PROCRASTINATE: 250}
TARGETS = {INBOX.name: ("at least", 3), BATCHES.name: ("at least", 20)}


def process(lab):
    """Events per second on a backlog, one ORM insert each, with the web server idle."""
    procrastinate = peer("procrastinate")
    with lab.site(*procrastinate) as site:
        site.start_gunicorn()
        site.start_celery()
        if procrastinate:
            site.start_procrastinate()
        contenders = [contender for contender in EVENTS if procrastinate or contender is not PROCRASTINATE]
        for size, share in ((SMALL, 1), (LARGE, 0.6)):
            trials = {
                each.name: (partial(backlog_rate, lab, site, each, size), EVENTS[each] * share) for each in contenders
            }
            trials["Limit: a loop of one-insert transactions"] = (partial(_loop_rate, lab, site), 1500)
            results = lab.alternate(trials)
            rows = compared(results, RECIPE.name, TARGETS)
            if procrastinate:
                theirs = (PROCRASTINATE.name, results[PROCRASTINATE.name])
                rows.append(Row("Inbox against its peer", results[INBOX.name], theirs, ("at least", 2)))
            yield table(f"Events per second, {size / 1000:g} kB", rows)


def _loop_rate(lab, site, count):
    """Each of the worker's two processes gets one long task."""
    halves = [[lab.bodies.new_id("evt") for _ in range(count // 2)] for _ in range(2)]
    return processing_rate(site, [post("/limits/loop/", ids, json.dumps(ids).encode()) for ids in halves])
