"""A pika consumer on `tech` acks what a pika publisher sends to `tech.17`.

The broker's URL is in AMQP_URL.
"""

import os

import pika


def connect() -> pika.BlockingConnection:
    return pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))


def main() -> None:
    with connect() as consumer, connect() as publisher:
        outbound = publisher.channel()
        outbound.confirm_delivery()
        outbound.basic_publish("news", "tech.17", "새 소식".encode(), mandatory=True)

        inbound = consumer.channel()
        delivery, _, body = next(inbound.consume("tech", inactivity_timeout=30))
        print(delivery.routing_key, body.decode())
        inbound.basic_ack(delivery.delivery_tag)
        # Closing would requeue the message, had the ack not counted.
        inbound.close()
        print("left", outbound.queue_declare("tech", passive=True).method.message_count)


main()
