//! The `rmq-broker` command, run as a user runs it.

#![cfg(feature = "bin")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rmq-broker"));
    // The usual management port is left to whoever runs a broker on this machine.
    if cfg!(feature = "management") && !arguments.contains(&"--http-port") {
        command.args(["--http-port", "0"]);
    }
    command
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn it_serves_on_loopback_and_logs_neither_passwords_nor_control_characters() {
    let mut broker = Running(command(&["--port", "0"]).spawn().unwrap());
    let mut banner = String::new();
    BufReader::new(broker.0.stdout.take().unwrap())
        .read_line(&mut banner)
        .unwrap();
    let addr: SocketAddr = banner
        .trim()
        .rsplit_once("amqp://")
        .unwrap()
        .1
        .parse()
        .unwrap();
    assert!(addr.ip().is_loopback());

    let response = b"\0eve\x1b[2J\0hunter2";
    let start_ok = [
        b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0",
        &[response.len() as u8][..],
        response,
        b"\0",
    ]
    .concat();
    let frame = [
        b"\x01\0\0\0\0\0",
        &[start_ok.len() as u8][..],
        &start_ok,
        b"\xce",
    ]
    .concat();
    let mut client = TcpStream::connect(addr).unwrap();
    client
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    client
        .write_all(&[b"AMQP\0\0\x09\x01", &frame[..]].concat())
        .unwrap();
    client.read_to_end(&mut Vec::new()).unwrap();

    let (mut stderr, mut log) = (broker.0.stderr.take().unwrap(), String::new());
    drop(broker);
    stderr.read_to_string(&mut log).unwrap();
    assert!(
        log.contains("eve") && !log.contains('\x1b') && !log.contains("hunter2"),
        "{log:?}"
    );
}

#[test]
fn it_says_plainly_that_the_port_is_taken() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other.local_addr().unwrap().port().to_string();
    let output = command(&["--port", &port]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success());
    assert!(
        message.contains(&format!("port {port} on 127.0.0.1 is already in use")),
        "{message}"
    );
}

#[cfg(feature = "management")]
mod management {
    use super::*;

    fn file(name: &str, text: &str) -> String {
        let path = format!("{}/{name}.json", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, text).unwrap();
        path
    }

    fn failure(arguments: &[&str]) -> String {
        let output = command(arguments).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        String::from_utf8(output.stderr).unwrap()
    }

    #[test]
    fn a_management_port_that_was_asked_for_must_be_free() {
        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = other.local_addr().unwrap().port().to_string();
        let message = failure(&["--port", "0", "--http-port", &port]);
        assert!(message.contains(&format!("port {port} on")), "{message}");
    }

    #[test]
    fn a_bad_definitions_file_stops_the_start_and_is_named() {
        let path = file("bad", "{\n\"queues\": [}");
        let message = failure(&["--port", "0", "--definitions", &path]);
        assert!(
            message.contains("bad.json") && message.contains("line 2"),
            "{message}"
        );
        let message = failure(&["--port", "0", "--definitions", "absent.json"]);
        assert!(message.contains("absent.json"), "{message}");
    }

    #[test]
    fn it_serves_its_definitions_and_names_the_policies_that_it_leaves_out() {
        let text = r#"{"queues": [{"name": "orders"}], "policies": [{"name": "short-lived"}]}"#;
        let path = file("good", text);
        let mut broker = Running(
            command(&["--port", "0", "--definitions", &path])
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(broker.0.stdout.take().unwrap()).lines();
        let banner = lines.nth(1).unwrap().unwrap();
        let mut client = TcpStream::connect(banner.rsplit_once("http://").unwrap().1).unwrap();
        client
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        let request = "GET /api/queues HTTP/1.1\r\nHost: localhost\r\n\
                       Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n";
        client.write_all(request.as_bytes()).unwrap();
        let answer = std::io::read_to_string(client).unwrap();
        assert!(answer.contains(r#""name":"orders""#), "{answer}");

        let stderr = broker.0.stderr.take().unwrap();
        drop(broker);
        let log = std::io::read_to_string(stderr).unwrap();
        assert!(log.contains("short-lived"), "{log}");
    }
}
