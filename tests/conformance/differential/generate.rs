//! Makes a scenario from a seed: a few queues and exchanges, then a run of operations on them
//! from several channels. Most are valid; the rest are wrong in every way that has an answer.

use super::aliases::alias;
use super::dice::{Dice, EXCHANGES, Family, KEYS, LONG_TTL, QUEUES};
use super::plan;
use super::stage::{Act, SEATS};
use crate::client::{Method, Value, method, table};

const LENGTH: usize = 120;
const REPLY_TO: &str = "amq.rabbitmq.reply-to";
const PATTERNS: [&str; 10] = [
    "a", "a", "b", "a.b", "", "#", "a.#", "*.b", "#.b.#", "a.*.*",
];

#[derive(Clone)]
pub struct Operation {
    pub seat: usize,
    pub act: Act,
    /// Which of the seat's unsettled deliveries to name. A tag would not survive shrinking.
    pub nth_unacked: Option<usize>,
}

struct Generator {
    dice: Dice,
    /// How each queue and exchange is rightly declared.
    queues: Vec<Method>,
    exchanges: Vec<Method>,
    bindings: Vec<Method>,
    /// The seat and tag of each consumer so far.
    consumers: Vec<(usize, String)>,
    /// How many of the seats and queues most operations go to, so that they meet.
    busy_seats: usize,
    busy_queues: usize,
    published: usize,
}

pub fn scenario(seed: u64) -> Vec<Operation> {
    let family = if seed.is_multiple_of(2) {
        Family::FanOut
    } else {
        Family::Chains
    };
    let mut dice = Dice(fastrand::Rng::with_seed(seed), family);
    let mut generator = Generator {
        queues: (0..QUEUES.len())
            .map(|index| plan::queue(&mut dice, index))
            .collect(),
        exchanges: EXCHANGES.map(|name| plan::exchange(&mut dice, name)).into(),
        bindings: Vec::new(),
        consumers: Vec::new(),
        busy_seats: dice.0.usize(1..=SEATS.len()),
        busy_queues: dice.0.usize(1..=QUEUES.len()),
        published: 0,
        dice,
    };
    let mut opening = [generator.queues.clone(), generator.exchanges.clone()].concat();
    opening.extend((0..5).map(|_| generator.bind()));
    let mut operations: Vec<_> = opening.into_iter().map(|method| send(0, method)).collect();
    operations.extend((0..LENGTH).map(|_| generator.operation()));
    // What is left in the queues is compared too.
    for queue in QUEUES {
        operations.push(Operation {
            seat: 1,
            act: Act::CloseChannel,
            nth_unacked: None,
        });
        operations.push(send(
            1,
            method("basic.consume")
                .with("queue", queue)
                .with("consumer", "last")
                .set("no-ack"),
        ));
    }
    operations
}

fn send(seat: usize, method: Method) -> Operation {
    Operation {
        seat,
        act: Act::Send(method),
        nth_unacked: None,
    }
}

impl Generator {
    fn operation(&mut self) -> Operation {
        // The seats with a connection of their own are the busy ones.
        let seats = if self.dice.chance(85) {
            self.busy_seats
        } else {
            SEATS.len()
        };
        let seat = SEATS.len() - 1 - self.dice.0.usize(..seats);
        let method = match self.dice.0.u16(..200) {
            0..68 => self.publish(),
            68..108 => return self.settle(seat),
            108..122 => method("basic.get")
                .with("queue", &self.queue())
                .with("no-ack", self.dice.chance(20)),
            122..138 => self.consume(seat),
            138..143 => return self.cancel(seat),
            143..152 => method("basic.qos")
                .with("count", self.dice.0.i64(0..4))
                .with("global", self.dice.chance(12)),
            152..160 => self.declare_queue(),
            160..164 => self.declare_exchange(),
            164..171 => self.bind(),
            171..174 => self.unbind(),
            174..178 => self.delete(),
            178..184 => method("confirm.select"),
            184..186 => method("tx.select"),
            186..190 => method(self.dice.pick(&["tx.commit", "tx.commit", "tx.rollback"])),
            190..193 => method(self.dice.pick(&["basic.recover", "basic.recover-async"]))
                .with("requeue", self.dice.chance(95)),
            193..195 => self.oddity(),
            _ => {
                let endings = [
                    Act::CloseChannel,
                    Act::CloseChannel,
                    Act::CloseConnection,
                    Act::DropSocket,
                ];
                return Operation {
                    seat,
                    act: self.dice.pick(&endings),
                    nth_unacked: None,
                };
            }
        };
        // Without an answer, a made-up name would stay unknown.
        let is_named = ["queue", "consumer"]
            .iter()
            .all(|field| method.values.get(field) != Some(&"".into()));
        let no_wait = method.values.contains_key("no-wait") && is_named && self.dice.chance(10);
        send(
            seat,
            if no_wait {
                method.set("no-wait")
            } else {
                method
            },
        )
    }

    fn queue(&mut self) -> String {
        match self.dice.0.u8(..100) {
            0..75 => self.dice.pick(&QUEUES[..self.busy_queues]).to_owned(),
            75..95 => self.dice.pick(&QUEUES).to_owned(),
            95..97 => alias("amq.gen-", 0),
            _ => self.dice.pick(&["", "missing", "q\n0"]).to_owned(),
        }
    }

    fn exchange(&mut self) -> &'static str {
        match self.dice.chance(88) {
            true => self.dice.pick(&EXCHANGES),
            false => self.dice.pick(&[
                "",
                "amq.topic",
                "amq.topic",
                "amq.match",
                "amq.rabbitmq.trace",
                "missing",
                "x\r0",
            ]),
        }
    }

    fn publish(&mut self) -> Method {
        self.published += 1;
        let publish = match self.dice.0.u8(..100) {
            0..55 => method("basic.publish").with("key", &self.queue()),
            55..58 => method("basic.publish").with("key", &alias("amq.rabbitmq.reply-to.", 0)),
            _ => method("basic.publish")
                .with("exchange", self.exchange())
                .with("key", self.dice.pick(&KEYS)),
        };
        let dice = &mut self.dice;
        let mut publish = publish
            .with("mandatory", dice.chance(40))
            .body(self.published.to_string().repeat(dice.0.usize(..5)));
        let long_ttl = LONG_TTL.to_string();
        let short_ttls = if dice.1 == Family::Chains { 12 } else { 0 };
        let properties: [(_, _, Value); 11] = [
            (40, "headers", dice.headers()),
            (40, "delivery-mode", dice.pick(&[0, 1, 2, 2]).into()),
            (35, "priority", dice.0.i64(0..10).into()),
            (6, "expiration", dice.pick(&[&long_ttl, "+03600000"]).into()),
            (short_ttls, "expiration", dice.pick(&["0", "-0"]).into()),
            (
                1,
                "expiration",
                dice.pick(&["", "soon", "1.5", "-1", "999999999999"]).into(),
            ),
            (3, "user-id", dice.pick(&["guest", "guest", "other"]).into()),
            (4, "reply-to", dice.pick(&["q0", REPLY_TO]).into()),
            (5, "timestamp", 1234.into()),
            (5, "correlation-id", Value::Text(vec![0xFF, 0])),
            (90, "message-id", (&self.published.to_string()).into()),
        ];
        for (percent, name, value) in properties {
            if dice.chance(percent) {
                publish = publish.with(name, value);
            }
        }
        publish
    }

    fn settle(&mut self, seat: usize) -> Operation {
        let dice = &mut self.dice;
        let settle = match dice.0.u8(..10) {
            0..4 => method("basic.ack").with("multiple", dice.chance(30)),
            4..8 => method("basic.nack")
                .with("multiple", dice.chance(40))
                .with("requeue", dice.chance(60)),
            _ => method("basic.reject").with("requeue", dice.chance(50)),
        };
        match dice.chance(94) {
            true => Operation {
                nth_unacked: Some(dice.0.usize(..12)),
                ..send(seat, settle)
            },
            false => send(seat, settle.with("tag", dice.pick(&[0, 0, 1, 999]))),
        }
    }

    fn consume(&mut self, seat: usize) -> Method {
        let mut tag = format!("c{}", self.consumers.len());
        let (queue, no_ack) = match self.dice.chance(8) {
            true => (REPLY_TO.to_owned(), self.dice.chance(90)),

            false => (self.queue(), self.dice.chance(12)),
        };
        if self.dice.chance(3) && !self.consumers.is_empty() {
            tag = self.dice.pick(&self.consumers).1;
        }
        self.consumers.push((seat, tag.clone()));
        let arguments = match self.dice.0.u8(..50) {
            0..12 => table([("x-priority", self.dice.0.i64(-1..=2).into())]),
            12 => table([(
                self.dice.pick(&["x-priority", "x-stream-offset"]),
                "first".into(),
            )]),
            _ => table([]),
        };
        method("basic.consume")
            .with("queue", &queue)
            .with(
                "consumer",
                if no_ack && self.dice.chance(30) {
                    ""
                } else {
                    &tag
                },
            )
            .with("no-ack", no_ack)
            .with("exclusive", self.dice.chance(5))
            .with("arguments", arguments)
    }

    fn cancel(&mut self, seat: usize) -> Operation {
        let recent = &self.consumers[self.consumers.len().saturating_sub(4)..];
        let (seat, tag) = self
            .dice
            .pick(&[recent, &[(seat, alias("amq.ctag-", 0))]].concat());
        send(
            seat,
            method("basic.cancel")
                .with("consumer", &tag)
                .with("no-wait", self.dice.chance(10)),
        )
    }

    fn declare_queue(&mut self) -> Method {
        let dice = &mut self.dice;
        let mut declare = dice.pick(&self.queues);
        match dice.0.u8(..20) {
            0..2 => declare.set("passive"),
            2..4 => {
                let flag = dice.pick(&["durable", "exclusive", "auto-delete"]);
                let flipped = !declare.is_set(flag);
                declare
                    .with(flag, flipped)
                    .with("queue", dice.pick(&["q0", "q1", "spare"]))
            }
            4..10 => {
                if let Some(Value::Table(entries)) = declare.values.get_mut("arguments") {
                    dice.spoil(entries);
                }
                if dice.chance(60) {
                    declare.with("queue", "spare")
                } else {
                    declare
                }
            }
            10..12 => declare.with("queue", "").set("exclusive"),
            12 => declare.with(
                "queue",
                dice.pick(&["amq.mine", "q\r\n1", &alias("amq.rabbitmq.reply-to.", 0)]),
            ),
            _ => declare,
        }
    }

    fn declare_exchange(&mut self) -> Method {
        let declare = self.dice.pick(&self.exchanges);
        match self.dice.0.u8(..12) {
            0..2 => declare.with("exchange", self.exchange()).set("passive"),
            2 => declare.with("exchange", self.dice.pick(&["", "amq.topic", "amq.mine"])),
            3 => declare.with("type", self.dice.pick(&["topic", "no such type"])),
            4 => declare.set(self.dice.pick(&["durable", "auto-delete", "internal"])),
            5 => declare.with(
                "arguments",
                table([(
                    "alternate-exchange",
                    self.dice.pick(&["x1".into(), 1.into()]),
                )]),
            ),
            _ => declare,
        }
    }

    fn bind(&mut self) -> Method {
        let bind = match self.dice.chance(80) {
            true if self.dice.1 == Family::Chains => method("queue.bind").with("queue", QUEUES[0]),
            true => method("queue.bind").with("queue", &self.queue()),
            false => method("exchange.bind").with("destination", self.exchange()),
        };
        let mut bind = bind
            .with("exchange", self.exchange())
            .with("key", self.dice.pick(&PATTERNS));
        if self.dice.chance(50) {
            bind = bind.with("arguments", self.dice.binding_arguments());
        }
        self.bindings.push(bind.clone());
        bind
    }

    fn unbind(&mut self) -> Method {
        let bind = self.dice.pick(&self.bindings);
        let mut unbind = method(&bind.name.replace("bind", "unbind"));
        unbind
            .values
            .iter_mut()
            .for_each(|(name, value)| *value = bind[name].clone());
        if self.dice.chance(15) {
            unbind.with("arguments", table([]))
        } else {
            unbind
        }
    }

    fn delete(&mut self) -> Method {
        match self.dice.0.u8(..3) {
            0 => method("queue.purge").with("queue", &self.queue()),
            1 => method("exchange.delete")
                .with("exchange", self.exchange())
                .with("if-unused", self.dice.chance(40)),
            _ => method("queue.delete")
                .with("queue", &self.queue())
                .with("if-unused", self.dice.chance(30))
                .with("if-empty", self.dice.chance(30)),
        }
    }

    fn oddity(&mut self) -> Method {
        self.dice.pick(&[
            method("channel.open"),
            method("channel.flow"),
            method("access.request"),
            method("basic.qos").with("size", 1),
            method("basic.publish").set("immediate"),
            method("basic.qos-ok"),
            method("connection.update-secret"),
            method("queue.declare")
                .with("queue", &"long".repeat(60))
                .set("passive"),
        ])
    }
}
