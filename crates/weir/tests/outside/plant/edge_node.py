"""Edge nodes: pysparkplug's own, and one that sends exactly the fields that a test names."""

import itertools
import queue
import threading
import time

import paho.mqtt.client as mqtt
import pysparkplug as psp
from pysparkplug._protobuf import Payload

START, commands, states, sequence = 1767225600000, [], [], itertools.count()


def metric(name, datatype, value, second=0):
    return psp.Metric(START + 1000 * second, name, psp.DataType[datatype], value=value)


def start_node(port, password):
    global node
    node = psp.EdgeNode("plant", "line 1", [metric("on", "BOOLEAN", True)], psp.Client(username="a", password=password))
    others = [("flow", "FLOAT", 0.1), ("mode", "STRING", "auto"), ("bits", "BOOLEAN_ARRAY", (True, False, True))]
    others += [("offset", "INT8", -3), ("wave", "INT16_ARRAY", (-1, 2))]
    node.register(psp.Device("pump", [metric(*it) for it in others]))
    node.connect("127.0.0.1", port=port)


def heard(_, __, message):
    if "STATE" in message.topic:
        states.append(message.payload.decode())
    else:
        commands.extend([it.name, it.value] for it in psp.NCmd.decode(message.payload).metrics)


def connect(port, password):
    global client
    client, subscribed = mqtt.Client("edge"), queue.Queue()
    client.username_pw_set("a", password)
    client.reconnect_delay_set(1, 1)
    client.on_connect = lambda *_: client.subscribe([("spBv1.0/g/NCMD/n", 0), ("spBv1.0/STATE/weir", 1)])
    client.on_subscribe, client.on_message = lambda *_: subscribed.put(0), heard
    client.connect("127.0.0.1", port)
    client.loop_start()
    subscribed.get(timeout=60)


def send(kind, second, *metrics, seq=None):
    """At QoS 1, so that it is with the other side when this returns."""
    global sequence
    if kind == "NBIRTH" or seq is not None:
        sequence = itertools.count(seq or 0)
    numbered = {} if kind == "NDEATH" else {"seq": next(sequence) % 256}
    payload = Payload(timestamp=START + 1000 * second, metrics=metrics, **numbered)
    sent = client.publish(f"spBv1.0/g/{kind}/n", payload.SerializeToString(), 1)
    while not sent._published:
        time.sleep(0.001)


def quality(code):
    return {"keys": ["Quality"], "values": [{"type": 3, "int_value": code}]}


def flood():
    """Sends by alias until `is_over`, and is born again when it is asked."""
    global sent, is_over, flooding

    def run():
        global sent
        while not is_over or commands:
            if commands or not sent:
                commands.clear()
                send("NBIRTH", sent, {"name": "rpm", "alias": 3, "datatype": 3, "int_value": 1})
            else:
                send("NDATA", sent, {"alias": 3, "int_value": 1})
            sent += 1

    sent, is_over, flooding = 0, False, threading.Thread(target=run, daemon=True)
    flooding.start()


def end_flood():
    global is_over
    is_over = True
    flooding.join()
    return sent
