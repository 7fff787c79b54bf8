//! Parsers for the values of single settings.
//!
//! Each is given trimmed text, and fails with what to write instead.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use figment::value::Value;

use crate::config::duration;

pub(super) fn flag(text: &str) -> Result<bool, String> {
    Value::from(text)
        .to_bool_lossy()
        .ok_or_else(|| "write true or false".to_owned())
}

pub(super) fn is_json(text: &str) -> Result<bool, String> {
    match &*text.to_ascii_lowercase() {
        "json" => Ok(true),
        "text" => Ok(false),
        _ => Err("write text or json".into()),
    }
}

pub(super) fn names(text: &str) -> Result<Vec<String>, String> {
    let listed = text.split(',').map(str::trim);
    Ok(listed
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect())
}

pub(super) fn count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| "write a whole number".to_owned())
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).ok_or_else(|| format!("not a duration; {}", duration::EXPECTED))
}

pub(super) fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = Some(duration(text)?).filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| "must be longer than zero".to_owned())
}

/// A bare number is seconds here, as it is in AMQP and in Spring.
pub(super) fn heartbeat(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds
        .or_else(|| duration::parse(text))
        .filter(|beat| beat.subsec_nanos() == 0 && (1..=65_535).contains(&beat.as_secs()))
        .ok_or_else(|| "write whole seconds from 1 to 65535, as in \"15s\"".to_owned())
}

/// Spring's `DataSize`, in which a kilobyte is 1,024 bytes.
pub(super) fn size(text: &str) -> Result<usize, String> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (number, unit) = text.split_at(digits);
    let unit = match unit.trim().to_ascii_uppercase().as_str() {
        "" | "B" => Some(1),
        "KB" | "KIB" => Some(1 << 10),
        "MB" | "MIB" => Some(1 << 20),
        "GB" | "GIB" => Some(1 << 30),
        _ => None,
    };
    unit.and_then(|unit| number.parse::<usize>().ok()?.checked_mul(unit))
        .filter(|size| *size > 0)
        .ok_or_else(|| "write a number of bytes above zero, or a size such as \"16MB\"".to_owned())
}

pub(super) fn http(text: &str) -> Result<Option<SocketAddr>, String> {
    let text = text.to_ascii_lowercase();
    if matches!(text.as_str(), "" | "off" | "false") {
        return Ok(None);
    }
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse();
    let address = port.map(|port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    address.or_else(|_| text.parse()).map(Some).map_err(|_| {
        "write a port, an IP address and port such as \"127.0.0.1:8080\", or \"off\"".to_owned()
    })
}
