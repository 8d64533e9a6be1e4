"""Reserves 50 pages for a job, and then pays for the 30 that it took. Usage: python3 worker.py TENANT"""

import json
import os
import sys
import urllib.request

URL = os.environ.get("DECISION_URL", "http://127.0.0.1:9003")
TOKEN = os.environ.get("DECISION_TOKEN", "")


def call(verb, body):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    request = urllib.request.Request(f"{URL}/v1/{verb}", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=5) as response:
        return json.load(response)


tenant = sys.argv[1]
decision = call("consume", {"keys": {"pages": tenant, "jobs": tenant}, "cost": 50})
if not decision["allowed"]:
    sys.exit(f"refused: {decision['reason']}")

pages = 0
try:
    pages = 30  # The job runs here.
    print(f"printed {pages} pages")
finally:
    call("settle", {"id": decision["id"], "cost": pages})
