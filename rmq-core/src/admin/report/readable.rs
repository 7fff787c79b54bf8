//! JSON as people read it and search it, whatever its sender chose to escape.

use crate::support::text::Printable;

/// With `\u00e9` as `é` and `\/` as `/`. What JSON must escape, or would not show, stays escaped.
pub(crate) fn unescaped(text: &str) -> String {
    let unit = |at: &str| u16::from_str_radix(at.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find('\\') {
        plain += &rest[..at];
        rest = &rest[at..];
        let units = [unit(rest), rest.get(6..).and_then(unit)]
            .into_iter()
            .map_while(|unit| unit);
        let letter = char::decode_utf16(units).next().and_then(Result::ok);
        let (shown, length) =
            match letter.filter(|c| !Printable::escapes(*c) && !"\"\\".contains(*c)) {
                Some(letter) => (letter.to_string(), 6 * letter.len_utf16()),
                None if rest.starts_with("\\/") => ("/".into(), 2),
                None if rest.starts_with("\\\\") => ("\\\\".into(), 2),
                None => ("\\".into(), 1),
            };
        plain += &shown;
        rest = &rest[length..];
    }
    plain + rest
}

/// The form in which a search and a body meet: unescaped, in lower case, and with no white space
/// beside JSON's punctuation.
pub(super) fn searchable(text: &str) -> String {
    let is_mark = |c: char| "{}[],:".contains(c);
    let mut joined = String::with_capacity(text.len());
    for word in unescaped(text).to_lowercase().split_whitespace() {
        if !(joined.is_empty() || joined.ends_with(is_mark) || word.starts_with(is_mark)) {
            joined.push(' ');
        }
        joined += word;
    }
    joined
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn unescaping_changes_no_value_and_any_form_finds_any_other(text in "[a-cé박😀/\\\\u0\" ,:\u{1}]{0,12}") {
            let escapes: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            let (escaped, plain) = (format!("\"{escapes}\""), serde_json::to_string(&text).unwrap());
            for json in [&escaped, &plain] {
                prop_assert_eq!(&serde_json::from_str::<String>(&unescaped(json)).unwrap(), &text);
            }
            if !text.contains(['"', '\\']) {
                let formatted = format!("{{\n  \"a\": {plain}\n}}");
                prop_assert_eq!(searchable(&format!("{{\"a\":{escaped}}}")), searchable(&formatted));
            }
        }
    }
}
