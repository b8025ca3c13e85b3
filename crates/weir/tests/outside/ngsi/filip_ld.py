"""A session of FiLiP's NGSI-LD client."""

import json
import sys

import requests
from filip.clients.ngsi_ld.cb import ContextBrokerLDClient
from filip.models.base import FiwareLDHeader
from filip.models.ngsi_ld.context import ActionTypeLD, ContextLDEntity, ContextProperty
from filip.models.ngsi_ld.subscriptions import SubscriptionLD

url, token, receiver = sys.argv[1:]
session = requests.Session()
session.headers["Authorization"] = f"Bearer {token}"
client = ContextBrokerLDClient(url, session=session, fiware_header=FiwareLDHeader(ngsild_tenant="plant"))

rooms = [
    ContextLDEntity(id=f"urn:room:{n}", type="Room", temperature={"type": "Property", "value": 20 + n})
    for n in range(4)
]
client.post_entity(rooms[0])
client.entity_batch_operation(entities=rooms[1:], action_type=ActionTypeLD.CREATE)
warm = client.get_entity_list(entity_type="Room", q="temperature>21")

client.post_subscription(
    SubscriptionLD(
        entities=[{"type": "Room"}], watchedAttributes=["temperature"], notification={"endpoint": {"uri": receiver}}
    )
)
client.update_entity_attribute("urn:room:1", ContextProperty(value=30.5), attr_name="temperature")
inside = {"type": "Relationship", "object": "urn:building:1"}
client.append_entity_attributes(ContextLDEntity(id="urn:room:1", type="Room", inside=inside))
room = client.get_entity("urn:room:1")
client.delete_attribute("urn:room:1", "inside")
client.delete_entity_by_id("urn:room:0")
client.entity_batch_operation(entities=rooms[2:], action_type=ActionTypeLD.DELETE)
seen = {
    "warm": [room.id for room in warm],
    "value": room.temperature.value,
    "in": room.inside.object,
    "subscriptions": len(client.get_subscription_list()),
    "left": len(client.get_entity_list(entity_type="Room")),
}
print(json.dumps(seen))
