"""Upgrades a local stack from the release while events come in, and checks that each ran once.

`local-stack upgrade` runs this as it does `deploy_local.py`. The functions are replaced in two
halves, each way round, because on AWS old and new ones run side by side during a deploy. The new
executor goes first, so that the old one then meets its records.
"""

import itertools
import json
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from deploy_local import URL, built_template, deploy, reach

FRONT = ["tripline-ingest", "tripline-api", "tripline-tick"]
BACK = ["tripline-executor", "tripline-poll"]
SECONDS_A_STAGE = 20
# A message that met a replaced function may stay hidden for its queue's whole timeout.
PATIENCE = 600
HOOK = "triggers: {in: {webhook: {}, id: event.n}}"
CALL = "{name: call, http: '$SINK'}"
POLL = "triggers: {in: {poll: {http: '$SINK', every: 2s, start: all}, id: event.n}}"
WORKFLOWS = {
    "plain": f"{HOOK}\nsteps: [{CALL}]",
    "ordered": f"overlap: queue\n{HOOK}\nsteps: [{CALL}]",
    "sleeping": f"{HOOK}\nsteps: [{{name: nap, sleep: 30s}}, {CALL}]",
    "polled": f"{POLL}\nsteps: [{CALL}]",
}

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# By workflow: how many events were sent, and each call's event and idempotency key.
sent: Counter[str] = Counter()
calls: dict[str, list[tuple[int, str]]] = {name: [] for name in WORKFLOWS}
refusals: list[str] = []


def event(n: int) -> dict[str, object]:
    """Every other one is long enough to be stored gzipped."""
    return {"n": n, "note": f"order {n} " * (10 + n % 2 * 600)}


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        n = body["n"] if body == event(body["n"]) else -1
        calls[self.path[1:]].append((n, self.headers["idempotency-key"]))
        self.answer({})

    def do_GET(self) -> None:
        self.answer([event(n) for n in range(sent["polled"])])

    def answer(self, body: object) -> None:
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def ask(path: str, key: str, body: str | None = None) -> Any:
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    request = urllib.request.Request(URL + path, body.encode() if body else None, headers)
    with OPENER.open(request, timeout=60) as answer:
        return json.load(answer)


def deliver(name: str, token: str, n: int) -> None:
    """Tries again as a real sender does, and notes each refusal."""
    for _ in range(30):
        try:
            ask(f"/hooks/{name}/in", token, json.dumps(event(n)))
            return
        except OSError as error:
            refusals.append(f"{name} {n}: {error}")
            time.sleep(1)


def keep_sending(name: str, token: str | None, stop: threading.Event) -> None:
    for n in itertools.takewhile(lambda _: not stop.wait(0.2 if token else 2), itertools.count()):
        if token:
            deliver(name, token, n)
            if n % 5 == 4:
                deliver(name, token, n - 4)
        sent[name] = n + 1


def mixed(folder: str, front: Path, back: Path) -> Path:
    binaries = Path(folder)
    binaries.mkdir()
    for name in FRONT + BACK:
        (binaries / name).symlink_to((front if name in FRONT else back) / name)
    return binaries


def listed(path: str, key: str) -> list[Any]:
    page = ask(path, key)
    items: list[Any] = page["items"]
    while page.get("next"):
        page = ask(f"{path}&cursor={page['next']}", key)
        items += page["items"]
    return items


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so() and time.monotonic() < deadline:
        time.sleep(2)


def faults_of(name: str, key: str) -> list[str]:
    def statuses() -> Counter[str]:
        return Counter(run["status"] for run in listed(f"/v1/runs?workflow={name}&limit=200", key))

    wait_until(lambda: len(set(calls[name])) >= sent[name])
    wait_until(lambda: statuses().keys() <= {"succeeded", "failed"})
    # A call that was under way in a replaced function may come again, with the same key.
    called = [n for n, _ in dict.fromkeys(calls[name])]
    events = listed(f"/v1/events?workflow={name}&limit=200", key)
    payloads = sorted((it["payload"] for it in events), key=lambda it: int(it["n"]))
    print(f"{name}: {sent[name]} events, {len(calls[name])} calls, runs {dict(statuses())}")
    wanted = list(range(sent[name]))
    checks = {
        "too few events were sent to show anything": len(wanted) >= 20,
        "not each event was delivered whole, under one key": sorted(called) == wanted,
        "the calls were out of order": name != "ordered" or called == wanted,
        "not each event has one succeeded run": statuses() == {"succeeded": len(wanted)},
        "not each event is recorded whole": payloads == [event(n) for n in wanted],
    }
    return [f"{name}: {fault}" for fault, holds in checks.items() if not holds]


def main() -> None:
    old_template, old, new_template, new = map(Path, sys.argv[1:])
    deploy(built_template(old_template, old))
    key, stop = reach()["key"], threading.Event()
    sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    senders = []
    for name, file in WORKFLOWS.items():
        file = f"name: {name}\n" + file.replace(
            "$SINK", f"http://127.0.0.1:{sink.server_port}/{name}"
        )
        hook = ask(f"/v1/workflows/{name}/publish", key, file).get("hooks", {}).get("in", {})
        arguments = (name, hook.get("token"), stop)
        senders.append(threading.Thread(target=keep_sending, args=arguments, daemon=True))
        senders[-1].start()
    for binaries in [mixed("new-back", old, new), mixed("new-front", new, old), new]:
        time.sleep(SECONDS_A_STAGE)
        print(f"after {sent.total()} events, deploying {binaries.name}", flush=True)
        deploy(built_template(new_template, binaries))
    time.sleep(SECONDS_A_STAGE)
    stop.set()
    for sender in senders:
        sender.join()
    faults = [fault for name in WORKFLOWS for fault in faults_of(name, key)]
    print(f"{len(refusals)} deliveries had to be sent again", *refusals[:10], sep="\n")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
