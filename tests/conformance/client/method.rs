//! Any method with its content, built and read by field name. `methods.txt` gives each method's
//! ids and fields: a digit is an integer of so many bytes, `b` a bit, `s` and `S` a short and a
//! long string, `F` a table.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use bytes::{Buf, BufMut};

use super::value::Value;

const PROPERTIES: &str = "content-type:s content-encoding:s headers:F delivery-mode:1 priority:1 \
    correlation-id:s reply-to:s expiration:s message-id:s timestamp:8 type:s user-id:s app-id:s \
    cluster-id:s";

struct Layout {
    name: &'static str,
    id: (u16, u16),
    fields: Vec<(&'static str, u8)>,
}

static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let layout = |line: &'static str| {
        let words: Vec<_> = line.split(' ').collect();
        let id = (words[1].parse().unwrap(), words[2].parse().unwrap());
        Layout {
            name: words[0],
            id,
            fields: fields(line).collect(),
        }
    };
    include_str!("methods.txt").lines().map(layout).collect()
});

fn fields(line: &'static str) -> impl Iterator<Item = (&'static str, u8)> {
    line.split(' ')
        .filter_map(|word| word.split_once(':'))
        .map(|(name, kind)| (name, kind.as_bytes()[0]))
}

fn layout(name: &str) -> &'static Layout {
    LAYOUTS
        .iter()
        .find(|layout| layout.name == name)
        .expect("a method in methods.txt")
}

fn zero(kind: u8) -> Value {
    match kind {
        b'b' => false.into(),
        b's' | b'S' => "".into(),
        b'F' => Value::Table(Vec::new()),
        _ => 0.into(),
    }
}

#[derive(Clone, PartialEq)]
pub struct Method {
    pub name: &'static str,
    /// All of its fields, and those properties of its content that are present.
    pub values: BTreeMap<&'static str, Value>,
    pub body: Vec<u8>,
}

/// The method with every field zero, false or empty.
pub fn method(name: &str) -> Method {
    let layout = layout(name);
    let values = layout
        .fields
        .iter()
        .map(|(name, kind)| (*name, zero(*kind)))
        .collect();
    Method {
        name: layout.name,
        values,
        body: Vec::new(),
    }
}

pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = (payload.len() as u32).to_be_bytes();
    [&[kind][..], &channel.to_be_bytes(), &size, payload, &[0xCE]].concat()
}

pub fn header_frame(channel: u16, body_size: u64, properties: &[u8]) -> Vec<u8> {
    frame(
        2,
        channel,
        &[&[0, 60, 0, 0][..], &body_size.to_be_bytes(), properties].concat(),
    )
}

impl Method {
    /// Sets a field or a property.
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        let is_property = self.has_content() && fields(PROPERTIES).any(|field| field.0 == name);
        assert!(
            is_property || self.values.contains_key(name),
            "{} has no {name}",
            self.name
        );
        self.values.insert(name, value.into());
        self
    }

    pub fn set(self, flag: &'static str) -> Self {
        self.with(flag, true)
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    pub fn is_set(&self, flag: &str) -> bool {
        self.values.get(flag) == Some(&Value::Bool(true))
    }

    pub fn has_content(&self) -> bool {
        matches!(
            self.name,
            "basic.publish" | "basic.return" | "basic.deliver" | "basic.get-ok"
        )
    }

    pub fn payload(&self) -> Vec<u8> {
        let Layout { id, fields, .. } = layout(self.name);
        let mut out = [id.0.to_be_bytes(), id.1.to_be_bytes()].concat();
        let mut bit = 0;
        for (name, kind) in fields {
            if *kind != b'b' {
                self[name].put_as(*kind, &mut out);
                continue;
            }
            if bit == 0 {
                out.push(0);
            }
            *out.last_mut().unwrap() |= u8::from(self.is_set(name)) << bit;
            bit += 1;
        }
        out
    }

    pub fn frames(&self, channel: u16, frame_max: usize) -> Vec<u8> {
        let mut out = frame(1, channel, &self.payload());
        if self.has_content() {
            let (mut flags, mut list) = (0u16, Vec::new());
            for (position, (name, kind)) in fields(PROPERTIES).enumerate() {
                if let Some(value) = self.values.get(name) {
                    flags |= 0x8000 >> position;
                    value.put_as(kind, &mut list);
                }
            }
            let properties = [&flags.to_be_bytes()[..], &list].concat();
            out.put_slice(&header_frame(channel, self.body.len() as u64, &properties));
            self.body
                .chunks(frame_max - 8)
                .for_each(|chunk| out.put_slice(&frame(3, channel, chunk)));
        }
        out
    }

    pub fn read(mut payload: &[u8]) -> Self {
        let id = (payload.get_u16(), payload.get_u16());
        let layout = LAYOUTS
            .iter()
            .find(|layout| layout.id == id)
            .expect("a known method");
        let mut read = method(layout.name);
        let mut bits = None;
        for (name, kind) in &layout.fields {
            let value = if *kind == b'b' {
                let octet = bits.unwrap_or_else(|| payload.get_u8());
                bits = Some(octet >> 1);
                Value::Bool(octet & 1 == 1)
            } else {
                Value::read_as(*kind, &mut payload)
            };
            read.values.insert(name, value);
        }
        assert!(payload.is_empty(), "{read:?} has bytes left over");
        read
    }

    /// Takes the properties from a header frame, and gives the size of the body.
    pub fn read_header(&mut self, mut payload: &[u8]) -> usize {
        assert_eq!(payload.get_u32(), 60 << 16, "class and weight");
        let (size, flags) = (payload.get_u64(), payload.get_u16());
        for (position, (name, kind)) in fields(PROPERTIES).enumerate() {
            if flags & 0x8000 >> position != 0 {
                self.values.insert(name, Value::read_as(kind, &mut payload));
            }
        }
        assert!(
            payload.is_empty(),
            "the header of {self:?} has bytes left over"
        );
        size as usize
    }
}

impl std::ops::Index<&str> for Method {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.values
            .get(name)
            .unwrap_or_else(|| panic!("{self:?} has no {name}"))
    }
}

/// On one line, without the fields that are zero.
impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        let blank = method(self.name);
        for (name, value) in self
            .values
            .iter()
            .filter(|(name, value)| blank.values.get(*name) != Some(value))
        {
            write!(f, " {name}={value:?}")?;
        }
        match self.body.len() {
            0 => Ok(()),
            1..=40 => write!(f, " body=\"{}\"", self.body.escape_ascii()),
            length => write!(f, " body={length} bytes"),
        }
    }
}
