//! Reads a body as text, in the charset that its message names as Java or the web would.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, mem};

use super::Message;
use crate::amqp::Property;

impl Message {
    /// With this UTF-8 text for its body, and no label that says otherwise.
    #[cfg(any(feature = "cli", feature = "http"))]
    pub(crate) fn with_text(mut self, text: bytes::Bytes) -> Self {
        use super::names::{AUTO_DECOMPRESS, BATCH_FORMAT, BATCH_IDS, BATCH_SIZE};
        let is_utf8 = self.text_of("é".as_bytes()).is_ok_and(|read| read == "é");
        if self.is_compressed() || self.is_spring_batch() || !is_utf8 {
            let mut table = self.table();
            [AUTO_DECOMPRESS, BATCH_FORMAT, BATCH_IDS, BATCH_SIZE]
                .into_iter()
                .for_each(|name| table.remove(name));
            self = self.with_table(&table).with_content_encoding("UTF-8");
        }
        Self { body: text, ..self }
    }

    /// `body` as text, in the charset that this message names, else UTF-8.
    pub(crate) fn text_of<'a>(&self, body: &'a [u8]) -> Result<Cow<'a, str>, String> {
        // What rmq and most other clients send needs none of the rest.
        if self
            .raw(Property::ContentEncoding)
            .is_none_or(|name| name == b"UTF-8")
            && !self
                .raw(Property::ContentType)
                .unwrap_or_default()
                .contains(&b';')
            && let Ok(text) = str::from_utf8(body)
        {
            return Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into());
        }
        let parameter = || {
            let mut parameters = self
                .content_type()?
                .split(';')
                .filter_map(|p| p.split_once('='));
            let (_, value) =
                parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case("charset"))?;
            Some(value.trim().trim_matches('"'))
        };
        let label = self.encodings().1.or_else(parameter).unwrap_or("UTF-8");
        let name = label.to_ascii_lowercase().replace('_', "-");
        let (encoding, bom) = match (Encoding::for_bom(body), named(&name)) {
            (Some(marked), _) => marked,
            // The web reads these as Windows-1252.
            _ if name.ends_with("8859-1") || name == "latin1" => {
                return Ok(mem::decode_latin1(body));
            }
            (_, Some(encoding)) => (encoding, 0),
            // Senders put all kinds of words there, and JSON speaks for itself.
            _ if body.trim_ascii_start().starts_with(b"{")
                || body.trim_ascii_start().starts_with(b"[") =>
            {
                (UTF_8, 0)
            }
            _ => return Err(format!("{label:?} is not a known charset or compression")),
        };
        (encoding.decode_without_bom_handling_and_without_replacement(&body[bom..]))
            .ok_or_else(|| format!("the body is not valid {}", encoding.name()))
    }
}

/// `name` is in lower case, with `-` for `_`.
fn named(name: &str) -> Option<&'static Encoding> {
    let vendors = [
        "x-windows-",
        "windows-",
        "x-mswin-",
        "x-ms",
        "ms-",
        "ms",
        "cp",
    ];
    let label = match vendors.iter().find_map(|vendor| name.strip_prefix(vendor)) {
        // Without a mark, Java means big-endian where the web means little-endian.
        _ if name == "utf-16" || name.starts_with("unicodebig") => return Some(UTF_16BE),
        _ if name.starts_with("unicodelittle") => "utf-16le".into(),
        Some("932") => "shift_jis".into(),
        Some("936") => "gbk".into(),
        Some("950") => "big5".into(),
        Some(page @ ("874" | "949")) => format!("windows-{page}"),
        _ if name.starts_with("8859-") => format!("iso-{name}"),
        _ => name.to_owned(),
    };
    let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    // In a few of the web's names, the first `-` is an `_`.
    find(&label).or_else(|| find(&label.replacen('-', "_", 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(label: &str, body: &[u8]) -> Result<String, String> {
        Message::bytes([])
            .with_content_encoding(label)
            .text_of(body)
            .map(Cow::into_owned)
    }

    #[test]
    fn javas_names_and_the_webs_are_known() {
        for (labels, body, text) in [
            ("MS949 x-windows-949 Cp949 EUC_KR", &b"\xc1\xd6"[..], "주"),
            ("MS932 SJIS Shift_JIS windows-31j", b"\x92\x8d", "注"),
            ("MS936 GBK x-mswin-936", b"\xd7\xa2", "注"),
            ("ISO8859_1 ISO-8859-1 8859_1", b"\xe9\x80", "é\u{80}"),
            ("Cp1252 windows-1252", b"\x80", "€"),
            ("UTF_16 UnicodeBigUnmarked UTF-16BE", b"\0a", "a"),
            ("UTF8 8bit string none binary", "주".as_bytes(), "주"),
            ("whatever", br#" {"a":1}"#, r#" {"a":1}"#),
        ] {
            for label in labels.split(' ') {
                assert_eq!(read(label, body).as_deref(), Ok(text), "{label}");
            }
        }
        assert!(read("base64", b"YQ==").unwrap_err().contains("base64"));
    }
}
