//! How a scenario's queues and exchanges are rightly declared. Later declarations repeat these,
//! or depart from them on purpose.

use super::dice::{Dice, EXCHANGES, QUEUES};
use crate::client::{Method, Value, method, table};

pub fn queue(dice: &mut Dice, index: usize) -> Method {
    let quorum = dice.chance(35);
    let next = ("", Some(QUEUES[(index + 1) % QUEUES.len()]));
    let dead_letters_to = match dice.0.u8(..10) {
        0..2 => Some((dice.pick(&EXCHANGES), dice.pick(&[None, None, Some("a")]))),
        2 => Some(("", None)),
        3..6 => Some(next),
        _ => None,
    };
    method("queue.declare")
        .with("queue", QUEUES[index])
        .with("durable", quorum || dice.chance(50))
        .with("exclusive", !quorum && dice.chance(6))
        .with("auto-delete", !quorum && dice.chance(12))
        .with(
            "arguments",
            Value::Table(dice.queue_arguments(quorum, dead_letters_to)),
        )
}

pub fn exchange(dice: &mut Dice, name: &str) -> Method {
    let declare = method("exchange.declare")
        .with("exchange", name)
        .with("type", dice.pick(&["direct", "fanout", "topic", "headers"]))
        .with("durable", dice.chance(50))
        .with("auto-delete", dice.chance(20))
        .with("internal", dice.chance(5));
    match dice.chance(25) {
        true => declare.with(
            "arguments",
            table([("alternate-exchange", dice.pick(&EXCHANGES).into())]),
        ),
        false => declare,
    }
}
