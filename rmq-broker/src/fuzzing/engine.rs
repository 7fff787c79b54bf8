//! Drives an engine with several clients, damaged frames, time and faults. Afterwards, all that
//! the clients held must have been given back.

use std::net::Ipv4Addr;
use std::time::Duration;

use super::tape::{Tape, frame, long, short};
use crate::engine::{Config, ConnectionId, Engine, Phase};
use crate::wire::{FRAME_OVERHEAD, Field, Frame, FrameKind, MethodId, PROTOCOL_HEADER, put_entry};

const REPLY_ADDRESS: &[u8] = b"amq.rabbitmq.reply-to.";

struct Client {
    id: ConnectionId,
    /// What the engine has not taken yet.
    input: Vec<u8>,
    reads: bool,
}

pub(crate) fn engine(input: &[u8]) {
    let config = Config {
        memory_limit: 3 << 20,
        record_published: true,
        ..Config::default()
    };
    let (mut tape, mut now) = (Tape(input), Duration::ZERO);
    let mut engine = Engine::new(config, now, 0);
    let mut clients = [(); 2].map(|()| Client::connect(&mut engine));
    let mut reply_address = None;
    while !tape.0.is_empty() {
        let seat = tape.byte();
        let (client, channel) = (&mut clients[usize::from(seat & 1)], 1 + (seat >> 1 & 1));
        match tape.byte() {
            0..130 => client.input.extend(tape.method(channel)),
            130..220 => client.input.extend(tape.publish(channel)),
            220..224 => client
                .input
                .extend(tape.publish_to(channel, reply_address.as_deref())),
            224..240 => {
                now += Duration::from_millis(1 << (tape.byte() % 22));
                engine.run_until(now);
                assert!(engine.next_deadline().is_none_or(|at| at > now));
            }
            240..243 => client
                .input
                .extend(frame(tape.byte() % 9, tape.byte() % 3, tape.bytes())),
            243 => client.input.extend(tape.bytes()),
            244 => {
                let frames = tape.publish(channel);
                client
                    .input
                    .extend(&frames[..usize::from(tape.byte()).min(frames.len())]);
            }
            245..247 => client.reads = !client.reads,
            247 => {
                engine.disconnect(client.id);
                *client = Client::dial(&mut engine, handshake());
                let position = usize::from(tape.byte()) % client.input.len();
                client.input[position] = tape.byte();
            }
            248 => engine.disconnect(client.id),
            249 => engine.restart(),
            250 => engine.cut_connections(),
            251..253 => engine.block_publishers(tape.byte() % 4 == 1),
            253 => engine.nack_next_confirms(1),
            254 => engine.lose_next_confirms(1),
            255 => drop((
                engine.peek("a"),
                engine.connection_infos(),
                engine.published(),
            )),
        }
        for client in &mut clients {
            client.exchange(&mut engine, &mut reply_address);
        }
        engine.woken().for_each(drop);
    }
    check_books(engine);
}

fn check_books(mut engine: Engine) {
    engine.cut_connections();
    let mut client = Client::connect(&mut engine);
    for queue in engine.queue_infos() {
        assert_eq!((queue.unacked, queue.consumers), (0, 0));
        assert_eq!(
            engine.peek(&queue.name).map(|ready| ready.len()),
            Some(queue.ready)
        );
        client.input.extend(frame(
            1,
            1,
            &[&[0, 50, 0, 40, 0, 0][..], &short(&queue.name), &[0]].concat(),
        ));
    }
    client.exchange(&mut engine, &mut None);
    assert_eq!(engine.queue_infos(), []);
    assert_eq!((engine.memory_used(), engine.next_deadline()), (0, None));
}

fn open_channel(channel: u8) -> Vec<u8> {
    frame(1, channel, &[0, 20, 0, 10, 0])
}

fn handshake() -> Vec<u8> {
    let (mut capabilities, mut properties) = (Vec::new(), Vec::new());
    for name in [
        "connection.blocked",
        "consumer_cancel_notify",
        "authentication_failure_close",
    ] {
        put_entry(&mut capabilities, name, Field::bool(true));
    }
    put_entry(&mut properties, "capabilities", Field::table(&capabilities));
    let login = [
        vec![0, 10, 0, 11],
        long(&properties),
        short("PLAIN"),
        long(b"\0guest\0guest"),
        short(""),
    ];
    [
        PROTOCOL_HEADER.to_vec(),
        frame(1, 0, &login.concat()),
        frame(1, 0, &[0, 10, 0, 31, 0, 3, 0, 2, 0, 0, 0, 0]),
        frame(1, 0, &[0, 10, 0, 40, 1, b'/', 0, 0]),
        open_channel(1),
        open_channel(2),
    ]
    .concat()
}

impl Client {
    fn connect(engine: &mut Engine) -> Self {
        Self::dial(engine, handshake())
    }

    fn dial(engine: &mut Engine, input: Vec<u8>) -> Self {
        Self {
            id: engine.connect((Ipv4Addr::LOCALHOST, 1).into()),
            input,
            reads: true,
        }
    }

    /// Reopens what the engine has closed, so that a run does not end at its first error.
    fn exchange(&mut self, engine: &mut Engine, reply_address: &mut Option<String>) {
        let used = engine.receive(self.id, &self.input);
        self.input.drain(..used);
        let mut output = Vec::new();
        if self.reads {
            engine.take_output(self.id, &mut output);
        }
        let mut rest = output.strip_prefix(PROTOCOL_HEADER).unwrap_or(&output);
        while !rest.is_empty() {
            let sent = Frame::parse(rest, usize::MAX)
                .ok()
                .flatten()
                .expect("output is whole frames");
            let channel = sent.channel as u8;
            match (sent.kind, MethodId::of(sent.payload)) {
                (FrameKind::METHOD, MethodId(20, 40)) => {
                    self.input.extend(
                        [frame(1, channel, &[0, 20, 0, 41]), open_channel(channel)].concat(),
                    );
                }
                (FrameKind::METHOD, MethodId(20, 41)) => self.input.extend(open_channel(channel)),
                (FrameKind::HEADER, _) => {
                    *reply_address = find_address(sent.payload).or(reply_address.take())
                }
                _ => {}
            }
            rest = &rest[sent.payload.len() + FRAME_OVERHEAD..];
        }
        if engine
            .link(self.id)
            .is_none_or(|link| link.phase >= Phase::Closing)
        {
            engine.disconnect(self.id);
            *self = Self::connect(engine);
        }
    }
}

fn find_address(header: &[u8]) -> Option<String> {
    let start = header
        .windows(REPLY_ADDRESS.len())
        .position(|bytes| bytes == REPLY_ADDRESS)?;
    let length = *header.get(start.checked_sub(1)?)?;
    String::from_utf8(header.get(start..start + usize::from(length))?.to_vec()).ok()
}
