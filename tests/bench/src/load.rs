//! A load generator for brokers. It writes prepared frames on plain sockets, because a client
//! library would use more of the machine than `rmq-broker` does.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, bail, ensure};
use lapin::uri::AMQPUri;

use crate::measure::{Measurement, PREFETCH, QUEUE, Stopwatch};
use crate::run::{Run, Shape};

/// Unconfirmed publishes, and how many go in one write.
const WINDOW: usize = 1000;
const BURST: usize = 100;

pub fn run(run: &Run, shape: Shape) -> Result<Measurement> {
    let (mut producer, mut consumer) = (Peer::open(&run.url)?, Peer::open(&run.url)?);
    producer.call(85, 10, &[&[0]])?;
    consumer.call(60, 10, &[&[0; 4], &PREFETCH.to_be_bytes(), &[0]])?;
    let (mut exchange, mut keys) = ("", vec![QUEUE.to_owned()]);
    if let Shape::Topics(bindings) = shape {
        for n in 0..bindings {
            let pattern = short(&format!(
                "shop.{n}.{}",
                if n % 2 == 0 { "*.created" } else { "#" }
            ));
            producer.call(
                50,
                20,
                &[
                    &[0, 0],
                    &short(QUEUE),
                    &short("amq.topic"),
                    &pattern,
                    &[0],
                    &long(b""),
                ],
            )?;
        }
        (exchange, keys) = (
            "amq.topic",
            (0..bindings)
                .map(|n| format!("shop.{n}.order.created"))
                .collect(),
        );
    }
    let stopwatch = Stopwatch::start();
    if let Shape::FillThenDrain = shape {
        producer.produce(run, exchange, &keys)?;
        consumer.consume(run.count)?;
    } else {
        std::thread::scope(|scope| {
            let produced = scope.spawn(|| producer.produce(run, exchange, &keys));
            consumer
                .consume(run.count)
                .and(produced.join().expect("it does not panic"))
        })?;
    }
    let measurement = stopwatch.stop(run.count);
    consumer.call(20, 40, &[&[0, 200], &short(""), &[0; 4]])?;
    measurement
}

fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn frame(kind: u8, channel: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 0, channel], &long(payload)[..], &[0xce]].concat()
}

fn method(class: u8, method: u8, fields: &[&[u8]]) -> Vec<u8> {
    frame(
        1,
        u8::from(class != 10),
        &[&[0, class, 0, method], &fields.concat()[..]].concat(),
    )
}

struct Peer {
    socket: BufReader<TcpStream>,
    payload: Vec<u8>,
}

impl Peer {
    fn open(url: &str) -> Result<Self> {
        let AMQPUri {
            authority, vhost, ..
        } = url.parse().map_err(anyhow::Error::msg)?;
        let socket = TcpStream::connect((authority.host, authority.port))?;
        socket.set_nodelay(true)?;
        let mut peer = Self {
            socket: BufReader::with_capacity(1 << 18, socket),
            payload: Vec::new(),
        };
        peer.write(b"AMQP\0\0\x09\x01")?;
        peer.read()?;
        let login = format!(
            "\0{}\0{}",
            authority.userinfo.username, authority.userinfo.password
        );
        peer.write(&method(
            10,
            11,
            &[
                &long(b""),
                &short("PLAIN"),
                &long(login.as_bytes()),
                &short("en_US"),
            ],
        ))?;
        peer.read()?;
        peer.write(&method(10, 31, &[&peer.payload[4..10], &[0, 0]]))?;
        peer.call(10, 40, &[&short(&vhost), &[0, 0]])?;
        peer.call(20, 10, &[&[0]])?;
        Ok(peer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.socket.get_mut().write_all(bytes)?)
    }

    /// Reads a frame into `payload`, and gives its type.
    fn read(&mut self) -> Result<u8> {
        let mut head = [0; 7];
        self.socket.read_exact(&mut head)?;
        let [kind, _, _, size @ ..] = head;
        self.payload
            .resize(u32::from_be_bytes(size) as usize + 1, 0);
        self.socket.read_exact(&mut self.payload)?;
        Ok(kind)
    }

    fn call(&mut self, class: u8, id: u8, fields: &[&[u8]]) -> Result<()> {
        self.write(&method(class, id, fields))?;
        self.read()?;
        ensure!(
            self.payload.starts_with(&[0, class, 0, id + 1]),
            "{}",
            self.payload.escape_ascii()
        );
        Ok(())
    }

    /// Publishes persistent messages, each beginning with its number, and awaits every confirm.
    fn produce(&mut self, run: &Run, exchange: &str, keys: &[String]) -> Result<()> {
        let header = frame(
            2,
            1,
            &[
                &[0, 60, 0, 0],
                &(run.size as u64).to_be_bytes()[..],
                &[0x10, 0, 2],
            ]
            .concat(),
        );
        let content = [header, frame(3, 1, &vec![b'x'; run.size])].concat();
        let publish =
            |key: &String| method(60, 40, &[&[0, 0], &short(exchange), &short(key), &[0]]);
        let publishes: Vec<Vec<u8>> = keys.iter().map(publish).collect();
        let (mut sent, mut confirmed, mut burst) = (0, 0, Vec::new());
        while confirmed < run.count {
            if sent < run.count && sent + BURST <= confirmed + WINDOW {
                burst.clear();
                for id in sent..run.count.min(sent + BURST) {
                    // A stride that is prime visits the keys out of order, as traffic would.
                    burst.extend_from_slice(&publishes[id * 7919 % publishes.len()]);
                    burst.extend_from_slice(&content);
                    let body = burst.len() - 1 - run.size;
                    burst[body..body + 8].copy_from_slice(&id.to_le_bytes());
                }
                sent = run.count.min(sent + BURST);
                self.write(&burst)?;
                continue;
            }
            self.read()?;
            let [0, 60, 0, 80, tag @ .., _, _] = &self.payload[..] else {
                bail!("not an ack: {}", self.payload.escape_ascii());
            };
            confirmed = confirmed.max(u64::from_be_bytes(tag.try_into()?) as usize);
        }
        Ok(())
    }

    /// Takes `count` messages, which must come in order, and acks whenever it has caught up.
    fn consume(&mut self, count: usize) -> Result<()> {
        self.call(
            60,
            20,
            &[&[0, 0], &short(QUEUE), &short(""), &[0], &long(b"")],
        )?;
        let mut acked = 0;
        for id in 0..count {
            while self.read()? != 3 {}
            ensure!(
                self.payload.starts_with(&id.to_le_bytes()),
                "message {id} is missing"
            );
            if id + 1 == count
                || id + 1 - acked >= 128
                || (id + 1 - acked >= 64 && self.socket.buffer().is_empty())
            {
                acked = id + 1;
                self.write(&method(60, 80, &[&(acked as u64).to_be_bytes(), &[1]]))?;
            }
        }
        Ok(())
    }
}
