"""Makes the same call through any of the clients, so that each test is written once.

A driver takes a call (address, tls, token, timeout, request_id, method, requests) and gives its
`responses`, or the `code` and `message` of its failure. Messages are in protobuf's JSON form. The
TypeScript and Go drivers are programs that read and write one such object a line.
"""

import asyncio
import json
import re
import subprocess
from contextlib import contextmanager
from functools import partial

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory

from recsys_client import AsyncClient, Client, Tls

CODES = {code.value[0]: code.name for code in grpc.StatusCode}


class CallError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{CODES[code]}: {message}")
        self.code = CODES[code]


def message(name, fields):
    descriptor = descriptor_pool.Default().FindMessageTypeByName(f"recsys_api.v1.{name}")
    return json_format.ParseDict(fields, message_factory.GetMessageClass(descriptor)())


def call_through(driver, address, method, request=None, **options):
    """The response as a dict with the protos' field names. A stream takes and gives a list."""
    streaming = method.startswith("Stream")
    requests = [{"request": each} for each in request] if streaming else [request or {}]
    requests = [json_format.MessageToDict(message(f"{method}Request", each)) for each in requests]
    outcome = driver({"address": address, "method": method, "requests": requests, **options})
    if "code" in outcome:
        raise CallError(outcome["code"], outcome["message"])
    responses = [
        json_format.MessageToDict(
            message(f"{method}Response", each),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )
        for each in outcome["responses"]
    ]
    return responses if streaming else responses[0]


@contextmanager
def program_driver(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:

        def drive(call):
            print(json.dumps(call), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield drive


def _blocking(connect, name, requests, **options):
    with connect(Client) as client:
        if name.startswith("stream"):
            return list(getattr(client, name)(requests, **options))
        return [getattr(client, name)(requests[0], **options)]


def _asyncio(connect, name, requests, **options):
    async def perform():
        async with connect(AsyncClient) as client:
            if name.startswith("stream"):
                return [each async for each in getattr(client, name)(requests, **options)]
            return [await getattr(client, name)(requests[0], **options)]

    return asyncio.run(perform())


def _drive_python(perform, call):
    settings = {name: call[name] for name in ("token", "timeout") if name in call}
    if "tls" in call:
        settings["tls"] = Tls(**call["tls"])
    try:
        responses = perform(
            lambda client_type: client_type(call["address"], **settings),
            re.sub(r"\B([A-Z])", r"_\1", call["method"]).lower(),
            [message(f"{call['method']}Request", each) for each in call["requests"]],
            request_id=call.get("request_id"),
        )
    except grpc.RpcError as error:
        text = " ".join([error.details(), *getattr(error, "__notes__", [])])
        return {"code": error.code().value[0], "message": text}
    except ValueError as error:
        return {"code": grpc.StatusCode.UNKNOWN.value[0], "message": str(error)}
    return {"responses": [json_format.MessageToDict(each) for each in responses]}


PYTHON_DRIVERS = {
    "python": partial(_drive_python, _blocking),
    "asyncio": partial(_drive_python, _asyncio),
}
