//! Reads bytes as a run of choices, and makes well-formed frames of them. Names come from short
//! lists, so that one frame is likely to concern what an earlier one made.

use crate::wire::{Field, put_entry};

const QUEUES: [&str; 4] = ["a", "b", "c", ""];
const EXCHANGES: [&str; 4] = ["", "x", "y", "amq.topic"];
const KEYS: [&str; 8] = ["a", "b", "c", "a", "", "#", "*.b", "a.b"];
const REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// Class, method, and a letter for each field; see [`Tape::field`]. The common ones come twice.
const METHODS: [(u8, u8, &str); 32] = [
    (20, 10, "-"),
    (20, 20, "b"),
    (20, 40, "0-00"),
    (20, 41, ""),
    (40, 10, "0xtrT"),
    (40, 20, "0xb"),
    (40, 30, "0xxkbT"),
    (40, 40, "0xxkbT"),
    (50, 10, "0qrT"),
    (50, 10, "0qdT"),
    (50, 10, "0qdT"),
    (50, 20, "0qxkbT"),
    (50, 30, "0qb"),
    (50, 40, "0qb"),
    (50, 50, "0qxkT"),
    (60, 10, "002r"),
    (60, 20, "0qkrT"),
    (60, 20, "0qkrT"),
    (60, 20, "0RkbT"),
    (60, 30, "kb"),
    (60, 70, "0qr"),
    (60, 80, "8b"),
    (60, 80, "8b"),
    (60, 90, "8b"),
    (60, 120, "8b"),
    (60, 120, "8b"),
    (60, 110, "b"),
    (85, 10, "b"),
    (90, 10, ""),
    (90, 20, ""),
    (90, 30, ""),
    (60, 100, "b"),
];
const NUMBERS: [&str; 9] = [
    "x-message-ttl",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-delivery-limit",
    "x-consumer-timeout",
    "x-priority",
    "k",
];
const TEXTS: [(&str, &[&str]); 7] = [
    ("x-queue-type", &["quorum"]),
    ("x-dead-letter-exchange", &EXCHANGES),
    ("x-dead-letter-routing-key", &KEYS),
    ("x-dead-letter-strategy", &["at-least-once"]),
    ("x-overflow", &["reject-publish", "reject-publish-dlx"]),
    ("alternate-exchange", &EXCHANGES),
    ("x-match", &["any", "all", "any-with-x"]),
];

pub(super) fn frame(kind: u8, channel: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind, 0, channel][..], &long(payload), &[0xCE]].concat()
}

pub(super) fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub(super) fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Gives zeros once it has run out.
pub(super) struct Tape<'a>(pub(super) &'a [u8]);

impl<'a> Tape<'a> {
    pub(super) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(super) fn bytes(&mut self) -> &'a [u8] {
        let length = usize::from(self.byte() % 32).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    pub(super) fn method(&mut self, channel: u8) -> Vec<u8> {
        let (class, method, fields) = self.pick(&METHODS);
        let mut payload = vec![0, class, 0, method];
        fields
            .chars()
            .for_each(|letter| payload.extend(self.field(letter)));
        frame(1, channel, &payload)
    }

    fn field(&mut self, letter: char) -> Vec<u8> {
        match letter {
            '-' => short(""),
            '0' => vec![0, 0],
            '2' => vec![0, self.byte() % 4],
            '8' => u64::from(self.byte() % 6).to_be_bytes().into(),
            'b' => vec![self.byte()],
            // Flags that are rarely set, and those of a plain durable queue.
            'r' => vec![self.byte() & self.byte()],
            'd' => vec![0b10],
            'q' => short(self.pick(&QUEUES)),
            'R' => short(REPLY_TO),
            'x' => short(self.pick(&EXCHANGES)),
            'k' => short(self.pick(&KEYS)),
            't' => short(self.pick(&["direct", "fanout", "topic", "headers"])),
            _ => self.table(),
        }
    }

    fn table(&mut self) -> Vec<u8> {
        let mut entries = Vec::new();
        for _ in 0..self.byte() % 7 {
            match self.byte() % 16 {
                0 => put_entry(&mut entries, "x-single-active-consumer", Field::bool(true)),
                1 => {
                    let mut keys = Vec::new();
                    Field::text(self.pick(&KEYS)).put(&mut keys);
                    put_entry(&mut entries, self.pick(&["CC", "BCC"]), Field::array(&keys));
                }
                2..8 => {
                    let number = self
                        .pick(&[0, 1, 2, 3, 10, 1000, -1, i64::MAX])
                        .to_be_bytes();
                    put_entry(&mut entries, self.pick(&NUMBERS), Field::long(&number));
                }
                _ => {
                    let (name, values) = self.pick(&TEXTS);
                    put_entry(&mut entries, name, Field::text(self.pick(values)));
                }
            }
        }
        long(&entries)
    }

    pub(super) fn publish(&mut self, channel: u8) -> Vec<u8> {
        self.publish_to(channel, None)
    }

    pub(super) fn publish_to(&mut self, channel: u8, key: Option<&str>) -> Vec<u8> {
        let key = key.map_or_else(|| self.field('k'), short);
        let flags = if self.byte() == 255 {
            2
        } else {
            self.byte() % 2
        };
        let method = [vec![0, 60, 0, 40, 0, 0], self.field('x'), key, vec![flags]].concat();

        // Headers, delivery mode, priority, reply-to and expiration.
        let present = self.byte() & self.pick(&[0b0011_1000, 0b0011_1001, 0b0011_1011]);
        let mut properties = vec![present, 0];
        for (bit, value) in [
            (0x20, self.table()),
            (0x10, vec![self.byte() % 3]),
            (0x08, vec![self.byte() % 8]),
            (0x02, short(REPLY_TO)),
            (0x01, short(self.pick(&["0", "1", "5", "1000"]))),
        ] {
            properties.extend(value.into_iter().filter(|_| present & bit != 0));
        }
        // The largest is there to congest a connection that is not read.
        let body = vec![
            0;
            if self.byte() == 255 {
                600_000
            } else {
                self.pick(&[0, 1, 2, 9])
            }
        ];
        let header = [
            &[0, 60, 0, 0][..],
            &(body.len() as u64).to_be_bytes(),
            &properties,
        ]
        .concat();
        let mut frames = [frame(1, channel, &method), frame(2, channel, &header)].concat();
        body.chunks(100_000)
            .for_each(|chunk| frames.extend(frame(3, channel, chunk)));
        frames
    }
}
