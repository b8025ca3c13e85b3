"""An OPC UA server with a pump, on a thread of its own."""

import asyncio
import logging
import threading
from datetime import UTC, datetime, timedelta

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole

START, loop, variables = datetime(2026, 1, 1, tzinfo=UTC), asyncio.new_event_loop(), {}
logging.disable(logging.CRITICAL)
threading.Thread(target=loop.run_forever, daemon=True).start()


class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("weir", "p4ss") else None


def wait(work):
    return asyncio.run_coroutine_threadsafe(work, loop).result(60)


async def write(name, second, value, status="Good"):
    stamped = {
        "StatusCode": ua.StatusCode(getattr(ua.StatusCodes, status)),
        "SourceTimestamp": START + timedelta(seconds=second),
    }
    await server.write_attribute_value(variables[name].nodeid, ua.DataValue(ua.Variant(value), **stamped))


async def start(port, second=0, is_secured=False):
    global server
    server = Server(user_manager=Users()) if is_secured else Server()
    await server.init()
    await server.set_application_uri("urn:server")
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    kinds = ua.SecurityPolicyType
    secured = [kinds.Basic256Sha256_SignAndEncrypt, kinds.Basic256Sha256_Sign]
    server.set_security_policy(secured if is_secured else [kinds.NoSecurity])
    if is_secured:
        await server.load_certificate("server.pem")
        await server.load_private_key("server.key", format="pem")
    space = await server.register_namespace("urn:plant")
    pump = await server.nodes.objects.add_object(ua.NodeId("Pump", space), "Pump")
    motor = await pump.add_object(space, "Motor")
    await pump.add_property(space, "Serial", "A1")
    for parent, name, value in [(pump, "flow", 0.0), (pump, "mode", "auto"), (motor, "on", True)]:
        variables[name] = await parent.add_variable(ua.NodeId(name, space), name, value)
        await write(name, second, value)
    await server.start()


async def flood(first):
    global written, is_over
    written, is_over = first, False
    while not is_over:
        await write("flow", written + 1, float(written % 99 + 1))
        written += 1
        await asyncio.sleep(0.01)


def start_flood(first):
    global flooding
    flooding = asyncio.run_coroutine_threadsafe(flood(first), loop)
    wait(asyncio.sleep(0))


def end_flood():
    global is_over
    is_over = True
    flooding.result(60)
    return written
