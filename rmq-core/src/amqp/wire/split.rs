//! Splits what a broker sends into content, which it assembles, and the frames of control.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::{BODY, END, FRAME_HEAD, HEADER, HEARTBEAT, METHOD, Properties, array, sized};

/// Headers that the broker adds can take a frame past the agreed size, though never this far.
const LARGEST_FRAME: usize = 4 << 20;
/// No RabbitMQ can be set to take a larger one.
const LARGEST_BODY: u64 = 512 << 20;
/// Small messages share allocations of this size. That is the most that one of them keeps alive,
/// where a part of the read buffer would keep all of it.
pub(crate) const PAGE: usize = 4 << 10;
const LARGEST_ON_PAGE: usize = PAGE / 4;
/// With more messages to one route, this thread would contend for its count with those that drop them.
const MOST_SHARERS: usize = 128;

/// The exchange and the routing key that a message came by.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Route {
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
    /// The routing key as it was, which need not be text.
    pub(crate) raw_key: Vec<u8>,
}

impl Route {
    pub(crate) fn new(exchange: &[u8], routing_key: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            exchange: spell(exchange).into(),
            routing_key: spell(routing_key).into(),
            raw_key: routing_key.into(),
        })
    }
}

/// Bytes as text, in which NUL and whatever is not UTF-8 is `%XX`.
pub(crate) fn spell(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.contains(&0) => text.into(),
        _ => {
            let mut text = String::new();
            for chunk in bytes.utf8_chunks() {
                text += &chunk.valid().replace('\0', "%00");
                text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
            }
            text.into()
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Delivery {
    pub(crate) tag: u64,
    /// The number that its consumer's tag ends in.
    pub(crate) consumer: u64,
    pub(crate) redelivered: bool,
    pub(crate) route: Arc<Route>,
    pub(crate) properties: Properties,
    pub(crate) body: Bytes,
}

impl Delivery {
    /// Makes it keep no more memory alive than its own.
    pub(crate) fn leave_page(&mut self) {
        if self.properties.0.len() + self.body.len() <= LARGEST_ON_PAGE {
            for bytes in [&mut self.properties.0, &mut self.body] {
                *bytes = Bytes::copy_from_slice(bytes);
            }
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    Deliver(Delivery),
    /// A delivery of this size that there was no room for, and that was not kept.
    Shed(usize),
    /// The answer to a get: a message and how many more are ready, or none.
    Got(Option<(Delivery, u32)>),
    /// A mandatory message that reached no queue. It comes before its confirm.
    Return(Delivery),
    Confirm {
        tag: u64,
        multiple: bool,
        ack: bool,
    },
    /// The broker has ended a consumer.
    Cancel,
}

pub(crate) trait Sink {
    /// Whether a delivery of this size is to be kept.
    fn has_room(&mut self, channel: u16, size: usize) -> bool;

    fn event(&mut self, channel: u16, event: Event);

    /// A whole frame that is not part of any content. `method` is its payload, if it is a method.
    fn control(&mut self, channel: u16, method: &[u8], frame: &[u8]);
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Deliver { consumer: u64 },
    Got { ready: u32 },
    Return,
}

/// A message whose content is still arriving.
struct Partial {
    channel: u16,
    kind: Kind,
    tag: u64,
    redelivered: bool,
    route: Arc<Route>,
    /// From the header on: the sizes of the properties and the body, and what is yet to come.
    sizes: Option<[usize; 3]>,
    /// The properties and the body, unless it is shed.
    bytes: Option<BytesMut>,
}

#[derive(Default)]
pub(crate) struct Splitter {
    partials: Vec<Partial>,
    /// Most messages come the way that the last one did.
    last_route: Arc<Route>,
    /// What is left of the newest page.
    page: BytesMut,
}

impl Splitter {
    /// Takes the whole frames at the start of `input`, and gives how many bytes they are.
    pub(crate) fn split(&mut self, input: &[u8], sink: &mut impl Sink) -> io::Result<usize> {
        let mut rest = input;
        while let Some(&[kind, c0, c1, s0, s1, s2, s3]) = rest.first_chunk() {
            let size = u32::from_be_bytes([s0, s1, s2, s3]) as usize;
            if ![METHOD, HEADER, BODY, HEARTBEAT].contains(&kind) || size > LARGEST_FRAME {
                return Err(not_amqp());
            }
            let Some(frame) = rest.split_off(..FRAME_HEAD + size + 1) else {
                break;
            };
            (self.frame(kind, u16::from_be_bytes([c0, c1]), frame, sink)).ok_or_else(not_amqp)?;
        }
        Ok(input.len() - rest.len())
    }

    fn frame(&mut self, kind: u8, channel: u16, frame: &[u8], sink: &mut impl Sink) -> Option<()> {
        let mut payload = frame.strip_suffix(&[END])?.get(FRAME_HEAD..)?;
        let index = self.partials.iter().position(|p| p.channel == channel);
        let index = match (kind, index) {
            (HEARTBEAT, _) => {
                sink.control(channel, &[], frame);
                return Some(());
            }
            (METHOD, None) => return self.method(channel, payload, frame, sink),
            (HEADER | BODY, Some(index)) => index,
            _ => return None,
        };
        let partial = &mut self.partials[index];
        match (kind, &mut partial.sizes) {
            (HEADER, None) => {
                let [_, _, _, _, size @ ..] = array::<12>(&mut payload)?;
                let body =
                    Some(u64::from_be_bytes(size)).filter(|size| *size <= LARGEST_BODY)? as usize;
                let size = payload.len() + body;
                let keeps =
                    !matches!(partial.kind, Kind::Deliver { .. }) || sink.has_room(channel, size);
                partial.bytes = keeps.then(|| allocate(&mut self.page, size));
                partial.sizes = Some([payload.len(), body, body]);
            }
            (BODY, Some([.., left])) => *left = left.checked_sub(payload.len())?,
            _ => return None,
        }
        if let Some(bytes) = &mut partial.bytes {
            bytes.extend_from_slice(payload);
        }
        if let Some([properties, body, 0]) = partial.sizes {
            let partial = self.partials.swap_remove(index);
            sink.event(channel, partial.finish(properties, body));
        }
        Some(())
    }

    fn method(
        &mut self,
        channel: u16,
        payload: &[u8],
        frame: &[u8],
        sink: &mut impl Sink,
    ) -> Option<()> {
        let fields = &mut &payload[..];
        let (mut kind, mut tag, mut redelivered) = (Kind::Return, 0, false);
        match array(fields)? {
            [0, 60, 0, id @ (60 | 71)] => {
                kind = match id {
                    60 => Kind::Deliver {
                        consumer: number_in(sized::<1>(fields)?),
                    },
                    _ => Kind::Got { ready: 0 },
                };
                (tag, redelivered) = (u64::from_be_bytes(array(fields)?), array(fields)? != [0]);
            }
            [0, 60, 0, 50] => drop((array::<2>(fields)?, sized::<1>(fields)?)),
            [0, 60, 0, 72] => {
                sink.event(channel, Event::Got(None));
                return Some(());
            }
            [0, 60, 0, id @ (80 | 120)] => {
                let (tag, [bits]) = (u64::from_be_bytes(array(fields)?), array(fields)?);
                let (multiple, ack) = (bits & 1 == 1, id == 80);
                sink.event(channel, Event::Confirm { tag, multiple, ack });
                return Some(());
            }
            id => {
                if id == [0, 60, 0, 30] {
                    sink.event(channel, Event::Cancel);
                }
                sink.control(channel, payload, frame);
                return Some(());
            }
        }
        let (exchange, key) = (sized::<1>(fields)?, sized::<1>(fields)?);
        if self.last_route.raw_key != key
            || self.last_route.exchange.as_bytes() != exchange
            || Arc::strong_count(&self.last_route) > MOST_SHARERS
        {
            self.last_route = Route::new(exchange, key);
        }
        if let Kind::Got { ready } = &mut kind {
            *ready = u32::from_be_bytes(array(fields)?);
        }
        self.partials.push(Partial {
            channel,
            kind,
            tag,
            redelivered,
            route: self.last_route.clone(),
            sizes: None,
            bytes: None,
        });
        Some(())
    }
}

impl Partial {
    fn finish(self, properties: usize, body: usize) -> Event {
        let Some(mut bytes) = self.bytes.map(BytesMut::freeze) else {
            return Event::Shed(properties + body);
        };
        let delivery = |consumer| Delivery {
            tag: self.tag,
            consumer,
            redelivered: self.redelivered,
            route: self.route,
            properties: Properties(bytes.split_to(properties)),
            body: bytes,
        };
        match self.kind {
            Kind::Deliver { consumer } => Event::Deliver(delivery(consumer)),
            Kind::Got { ready } => Event::Got(Some((delivery(0), ready))),
            Kind::Return => Event::Return(delivery(0)),
        }
    }
}

fn allocate(page: &mut BytesMut, size: usize) -> BytesMut {
    if size > LARGEST_ON_PAGE {
        return BytesMut::with_capacity(size);
    }
    if size > page.capacity() {
        *page = BytesMut::with_capacity(PAGE);
    }
    let rest = page.split_off(size);
    std::mem::replace(page, rest)
}

fn number_in(tag: &[u8]) -> u64 {
    let digits = tag.iter().filter(|byte| byte.is_ascii_digit());
    digits.fold(0, |number, digit| {
        number.wrapping_mul(10).wrapping_add((digit - b'0').into())
    })
}

fn not_amqp() -> io::Error {
    let text = "the peer does not speak AMQP 0-9-1 (a TLS port needs an amqps:// URL)";
    io::Error::new(io::ErrorKind::InvalidData, text)
}
