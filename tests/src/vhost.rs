//! A virtual host of a test's own, on the RabbitMQ in `RMQ_TEST_URL`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::*;
use lapin::uri::{AMQPAuthority, AMQPUri};

/// It is made through the management API, and deleted when this is dropped.
pub struct Vhost {
    pub name: String,
    pub url: String,
    pub authority: AMQPAuthority,
}

impl Vhost {
    pub fn from_env() -> Option<Self> {
        let url = std::env::var("RMQ_TEST_URL").ok();
        let url = url.filter(|url| !url.is_empty())?;
        // The error would quote the URL, password and all.
        let (Ok(AMQPUri { authority, .. }), Ok(mut url)) = (url.parse(), url::Url::parse(&url))
        else {
            panic!("RMQ_TEST_URL is no AMQP URL")
        };
        let name = format!("test-{:08x}", fastrand::u32(..));
        url.set_path(&name);
        let vhost = Self {
            name,
            url: url.into(),
            authority,
        };
        let answer = vhost.manage("PUT");
        let answer = answer.expect("the management API is on the next port");
        assert!(
            answer.starts_with("HTTP/1.1 20"),
            "cannot create a virtual host: {answer}"
        );
        Some(vhost)
    }

    /// The address of the management API.
    pub fn management(&self) -> String {
        format!("{}:{}", self.authority.host, self.authority.port + 1)
    }

    fn manage(&self, verb: &str) -> std::io::Result<String> {
        let (address, user) = (self.management(), &self.authority.userinfo);
        let mut stream = TcpStream::connect(&address)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let request = format!(
            "{verb} /api/vhosts/{} HTTP/1.1\r\nHost: {address}\r\nAuthorization: {}\r\n\
             Content-Type: application/json\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            self.name,
            basic_auth(&user.username, &user.password),
        );
        stream.write_all(request.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).map(|_| answer)
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        self.manage("DELETE").ok();
    }
}

pub fn basic_auth(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}
