//! Says why a body is not the JSON that was expected, where serde's own words would not.

use serde::de::IgnoredAny;
use serde_json::{Error, Map, Value};

use crate::support::text::{BoxError, Caused, shorten};

const JAVA_SERIALIZED: &str = "application/x-java-serialized-object";

pub(super) fn of_bytes(problem: String, body: &[u8], media_type: &str) -> String {
    if media_type.eq_ignore_ascii_case(JAVA_SERIALIZED) || body.starts_with(b"\xac\xed\0\x05") {
        format!(
            "it is {JAVA_SERIALIZED}, which only Java reads; give the sender's RabbitTemplate a \
             JacksonJsonMessageConverter (before Spring Boot 4, Jackson2JsonMessageConverter)"
        )
    } else if media_type.is_empty() || media_type.contains("json") {
        problem
    } else {
        format!("{problem}, and no converter is registered for {media_type}")
    }
}

pub(super) fn of_json(error: Error, text: &str) -> BoxError {
    let line: usize = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let at = text.floor_char_boundary((line + error.column()).saturating_sub(1));
    let is_wrapped = |inner: String| {
        inner.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(&inner).is_ok()
    };
    if let Some(word) = ["NaN", "Infinity"]
        .iter()
        .find(|word| text[at..].starts_with(**word))
    {
        let (line, column) = (error.line(), error.column());
        format!(
            "it has {word} at line {line} column {column}, which JSON does not allow; send null"
        )
        .into()
    } else if serde_json::from_str(text).is_ok_and(is_wrapped) {
        "it was encoded twice: it is a JSON string with JSON in it; the sender should give its \
         converter the value, and not that value's JSON"
            .into()
    } else if let Some(fields) = error
        .to_string()
        .starts_with("missing field")
        .then(|| fields(text.get(..=at)?))
        .flatten()
    {
        let text = format!("{error}; the fields there are {}", shorten(&fields, 512));
        Caused(text, error.into()).into()
    } else {
        error.into()
    }
}

/// The names in the object that `text` ends with.
fn fields(text: &str) -> Option<String> {
    let (mut open, mut start, mut in_string, mut is_escaped) = (Vec::new(), None, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'"' if !is_escaped => in_string = !in_string,
            b'{' if !in_string => open.push(at),
            b'}' if !in_string => start = open.pop(),
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    let object: Map<String, Value> = serde_json::from_str(&text[start?..]).ok()?;
    let names = Vec::from_iter(object.keys().map(|name| format!("`{name}`")));
    (!names.is_empty()).then(|| names.join(", "))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use crate::message::{Converters, Message};

    #[derive(Debug, Deserialize, PartialEq)]
    struct Line {
        price: f64,
    }

    #[test]
    fn the_reason_names_the_cause() {
        let java = Message::bytes(*b"\xac\xed\0\x05sr").with_content_type(super::JAVA_SERIALIZED);
        for (message, cause) in [
            (
                Message::json("[{\"price\":\n NaN}]"),
                "it has NaN at line 2",
            ),
            (
                Message::json(r#"[{"price": -Infinity}]"#),
                "it has Infinity",
            ),
            (Message::json(r#""[{\"price\":1}]""#), "encoded twice"),
            (
                Message::json(r#"[{"price":1}, {"cost":{"a":"}\"{"},"é":2}]"#),
                "the fields there are `cost`, `é`",
            ),
            (Message::json(r#"[{}]"#), "missing field `price`"),
            (Message::json(""), "EOF"),
            (java, "Jackson2JsonMessageConverter"),
            (
                Message::bytes([0x91, 0xcb]).with_content_type("application/msgpack"),
                "for application/msgpack",
            ),
        ] {
            let error = Converters::default()
                .decode::<Vec<Line>>(&message)
                .unwrap_err()
                .to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
