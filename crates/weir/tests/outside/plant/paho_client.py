"""A paho client that waits for each answer."""

import queue

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes

answers, reasons, inbox = queue.Queue(), {}, []


class Client(mqtt.Client):
    """paho does not pass on the reason code of an acknowledgement, so it is read from the packet here."""

    def _packet_handle(self):
        command, packet = self._in_packet["command"], self._in_packet["packet"]
        if command in (mqtt.PUBACK, mqtt.PUBREC):
            reasons[int.from_bytes(packet[:2], "big")] = [*packet[2:3], 0][0], packet[7:].decode(errors="replace")
        return super()._packet_handle()


def connect(port, version, password=None, ca=None, subscribe=None):
    global client
    client = Client(protocol=version)
    client.on_connect = lambda *arguments: answers.put(getattr(arguments[3], "value", arguments[3]))
    client.on_subscribe = lambda *_: answers.put(0)
    client.on_message = lambda _, __, it: inbox.append([it.topic, it.payload.decode()])
    client.username_pw_set("device", password)
    if ca:
        client.tls_set(ca)
    client.connect("localhost" if ca else "127.0.0.1", port)
    client.loop_start()
    code = answers.get(timeout=60)
    if code:
        client.loop_stop()
    if subscribe:
        client.subscribe(subscribe, 1)
        answers.get(timeout=60)
    return code


def publish(topic, payload, qos=1, retain=False, **named):
    properties = mqtt.Properties(PacketTypes.PUBLISH) if named else None
    for name, value in named.items():
        setattr(properties, name, value)
    sent = client.publish(topic, payload, qos, retain, properties)
    sent.wait_for_publish(60)
    return reasons.get(sent.mid)
