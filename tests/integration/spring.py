"""Plays a Spring service with pika, using the exact properties that Spring AMQP sends.

usage: spring.py URL ROLE QUEUE [ARGUMENT]; what it observes is printed as JSON, a line each.
"""

import gzip
import json
import struct
import sys
import zlib
from typing import Any

import pika
from pika.adapters.blocking_connection import BlockingChannel

DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
ORDER = {"__TypeId__": "com.example.Order"}


def send(channel: BlockingChannel, queue: str, body: bytes, **stated: Any) -> None:
    jackson = {"content_type": "application/json", "content_encoding": "UTF-8", "headers": ORDER}
    properties = pika.BasicProperties(delivery_mode=2, priority=0, **{**jackson, **stated})
    channel.basic_publish("", queue, body, properties)


def show(properties: pika.BasicProperties, body: bytes) -> None:
    seen = {**vars(properties), "body": body.decode()}
    print(json.dumps(seen, default=str), flush=True)


def framed(*bodies: bytes) -> bytes:
    return b"".join(struct.pack(">I", len(body)) + body for body in bodies)


def encodings(channel: BlockingChannel, queue: str) -> None:
    """Ten orders, numbered from 1, in every form that a body can take."""

    def order(number: int, charset: str = "utf-8") -> bytes:
        return json.dumps({"id": number, "note": "주문"}, ensure_ascii=False).encode(charset)

    packed = {**ORDER, "springAutoDecompress": True}
    batch = {**ORDER, "springBatchFormat": "lengthHeader4", "amqp_batchSize": 2}
    send(channel, queue, order(1))
    send(channel, queue, order(2, "euc-kr"), content_encoding="EUC-KR")
    send(channel, queue, order(3, "utf-16-be"), content_encoding=None, content_type="application/json; charset=UTF-16")
    send(channel, queue, gzip.compress(order(4)), content_encoding="gzip, UTF-8", headers=packed)
    send(channel, queue, gzip.compress(order(5, "euc-kr")), content_encoding="gzip:EUC-KR", headers=packed)
    send(channel, queue, zlib.compress(order(6)), content_encoding="deflate, UTF-8", headers=packed)
    send(channel, queue, framed(order(7), order(8)), headers=batch)
    both = gzip.compress(framed(order(9), b"broken", order(10)))
    send(channel, queue, both, content_encoding="gzip, UTF-8", headers={**packed, **batch})


def call(channel: BlockingChannel, queue: str, bodies: list[str]) -> None:
    """Sends requests as convertSendAndReceive does, and shows the first reply to any of them."""

    def on_reply(_channel: BlockingChannel, _method: Any, properties: pika.BasicProperties, body: bytes) -> None:
        show(properties, body)
        channel.stop_consuming()

    channel.basic_consume(DIRECT_REPLY_TO, on_reply, auto_ack=True)
    for number, body in enumerate(bodies, 1):
        plain = {} if body.startswith("{") else {"content_type": "text/plain", "headers": {}}
        send(channel, queue, body.encode(), reply_to=DIRECT_REPLY_TO, correlation_id=str(number), **plain)
    channel.start_consuming()


def main(url: str, role: str, queue: str, *arguments: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        if role == "send":
            channel.queue_declare(queue, durable=True)
            send(channel, queue, arguments[0].encode())
        elif role == "encodings":
            encodings(channel, queue)
        elif role == "call":
            call(channel, queue, list(arguments))
        else:
            method, properties, body = next(channel.consume(queue))
            show(properties, body)
            if role == "answer":
                send(channel, properties.reply_to, arguments[0].encode(), correlation_id=properties.correlation_id)
            channel.basic_ack(method.delivery_tag)


if __name__ == "__main__":
    main(*sys.argv[1:])
