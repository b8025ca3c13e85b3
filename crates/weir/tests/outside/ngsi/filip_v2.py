"""A session of FiLiP's NGSIv2 client."""

import json
import sys
import time

import requests
from filip.clients.ngsi_v2 import ContextBrokerClient
from filip.models.base import FiwareHeader
from filip.models.ngsi_v2.context import ContextEntity, NamedContextAttribute, Query
from filip.models.ngsi_v2.registrations import Registration
from filip.models.ngsi_v2.subscriptions import Subscription
from filip.utils.cleanup import clear_context_broker

url, token, receiver = sys.argv[1:]
session = requests.Session()
session.headers["X-Auth-Token"] = token
client = ContextBrokerClient(url, session=session, fiware_header=FiwareHeader(service="plant", service_path="/hall"))
clear_context_broker(cb_client=client, clear_registrations=True)

rooms = [ContextEntity(id=f"Room{n}", type="Room", temperature={"type": "Number", "value": 20 + n}) for n in range(4)]
client.post_entity(rooms[0])
client.post_entity(rooms[0], update=True)
client.update(entities=rooms[1:], action_type="append")
warm = client.get_entity_list(entity_types=["Room"], q="temperature>21", order_by="!temperature")

subject = {"entities": [{"idPattern": ".*", "type": "Room"}], "condition": {"attrs": ["temperature"]}}
subscription = client.post_subscription(Subscription(subject=subject, notification={"http": {"url": receiver}}))
client.update_attribute_value(entity_id="Room1", attr_name="temperature", value=30.5)
client.update_or_append_entity_attributes("Room1", [NamedContextAttribute(name="humidity", type="Number", value=40)])
while not client.get_subscription(subscription).notification.lastSuccess:
    time.sleep(0.05)
client.update_subscription(client.get_subscription(subscription))

provided = {"entities": [{"id": "Room1", "type": "Room"}], "attrs": ["heat"]}
registration = client.post_registration(Registration(dataProvided=provided, provider={"http": {"url": receiver}}))
query = Query(entities=[{"idPattern": "Room[01]", "type": "Room"}])
seen = {
    "warm": [room.id for room in warm],
    "value": client.get_attribute_value("Room1", "temperature"),
    "attributes": sorted(client.get_entity("Room1").get_attribute_names()),
    "types": [[kind["type"], kind["count"]] for kind in client.get_entity_types()],
    "queried": [room.id for room in client.query(query=query)],
    "sent": client.get_subscription_list()[0].notification.timesSent,
    "registered": client.get_registration(registration).dataProvided.attrs,
}
clear_context_broker(cb_client=client, clear_registrations=True)
seen["left"] = client.get_entity_list() + client.get_subscription_list() + client.get_registration_list()
print(json.dumps(seen))
