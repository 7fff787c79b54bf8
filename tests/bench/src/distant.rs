//! A proxy on loopback that puts the broker a round trip away. Threads keep better time than tokio.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use lapin::uri::AMQPUri;

/// Serves the two connections of one application, and gives their URL.
pub fn proxy(url: &str, round_trip: Duration) -> Result<String> {
    let AMQPUri { authority, .. } = url.parse().map_err(anyhow::Error::msg)?;
    let (listener, broker) = (
        TcpListener::bind("127.0.0.1:0")?,
        format!("{}:{}", authority.host, authority.port),
    );
    let url = url.replace(&broker, &listener.local_addr()?.to_string());
    thread::spawn(move || {
        for client in listener.incoming().take(2) {
            let (client, server) = (client?, TcpStream::connect(&broker)?);
            delay(client.try_clone()?, server.try_clone()?, round_trip / 2)?;
            delay(server, client, round_trip / 2)?;
        }
        anyhow::Ok(())
    });
    Ok(url)
}

fn delay(mut from: TcpStream, mut to: TcpStream, by: Duration) -> Result<()> {
    to.set_nodelay(true)?;
    let (sender, chunks) = mpsc::sync_channel(65_536);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && sender
                .send((Instant::now() + by, buffer[..count].to_vec()))
                .is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
