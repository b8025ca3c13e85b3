"""A session of ngsildclient."""

import json
import sys
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from ngsildclient import Client, Entity, SubscriptionBuilder

url, token, receiver = sys.argv[1:]


def with_token(request: Any) -> Any:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def pump(number: int, flow: float, minute: int) -> Any:
    observed = datetime(2020, 1, 1, 0, minute, tzinfo=UTC)
    return (
        Entity("Pump", str(number))
        .prop("flow", flow, unitcode="MQH", observedat=observed)
        .gprop("location", (52.5, 13.4))
    )


client = Client("127.0.0.1", urlsplit(url).port, tenant="plant", custom_auth=with_token, verbose=False)
client.create(pump(4, 4, 0))
client.create([pump(number, number, 0) for number in range(120) if number != 4])
client.subscriptions.create(
    SubscriptionBuilder(receiver).description("flows").select_type("Pump").watch(["flow"]).build()
)
client.upsert([pump(4, 4.25, 1)], update=True)
history = client.temporal.get("Pump:4", attrs=["flow"])
seen = {
    "count": len(client.query(type="Pump")),
    "busy": client.count(type="Pump", q="flow>100"),
    "flow": client.get("Pump:4")["flow.value"],
    "history": [value for value, _ in history["flow"]["values"]],
    "with_history": len(client.temporal.query(type="Pump", q="flow==4.25")),
    "types": client.types.list(),
}
client.delete(pump(4, 0, 0))
client.delete(client.query(type="Pump"))
seen["left"] = client.count(type="Pump")
print(json.dumps(seen))
