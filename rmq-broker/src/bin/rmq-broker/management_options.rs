//! The command's options for the management port and the definitions file.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use rmq_broker::Broker;

const USUAL_PORT: u16 = 15672;
/// More than the broker takes, so that it is the one to refuse, and an endless file ends.
const LONGEST_READ: u64 = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct ManagementOptions {
    /// The port of the management page and API [default: 15672, or a free one if that is taken]
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
    /// A definitions file exported from RabbitMQ, to declare at the start
    #[arg(long, value_name = "FILE")]
    definitions: Option<PathBuf>,
}

impl ManagementOptions {
    /// Gives the broker back, with the address of its page.
    pub(crate) async fn apply(
        self,
        mut broker: Broker,
        ip: IpAddr,
    ) -> Result<(Broker, SocketAddr), Box<dyn Error>> {
        if let Some(path) = &self.definitions {
            let json = read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
            let notes = broker
                .import_definitions(json)
                .map_err(|error| format!("{path:?}: {error}"))?;
            for note in notes {
                tracing::warn!("not honoured: {note}");
            }
        }
        let page = match self.http_port {
            Some(port) => broker.serve_management((ip, port).into()).await?,
            None => serve_preferring(&mut broker, (ip, USUAL_PORT).into()).await?,
        };
        Ok((broker, page))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(LONGEST_READ)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

async fn serve_preferring(
    broker: &mut Broker,
    usual: SocketAddr,
) -> Result<SocketAddr, rmq_broker::Error> {
    match broker.serve_management(usual).await {
        Err(rmq_broker::Error::PortTaken(_)) => {
            let page = broker.serve_management((usual.ip(), 0).into()).await?;
            tracing::warn!(
                "port {} is already in use, so the management page takes port {}; \
                 --http-port chooses another",
                usual.port(),
                page.port()
            );
            Ok(page)
        }
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_second_broker_takes_a_free_port_when_the_usual_one_is_taken() {
        let (mut first, mut second) = (
            Broker::start().await.unwrap(),
            Broker::start().await.unwrap(),
        );
        let usual = first
            .serve_management(([127, 0, 0, 1], 0).into())
            .await
            .unwrap();
        let page = serve_preferring(&mut second, usual).await.unwrap();
        assert_ne!(page, usual);
        std::net::TcpStream::connect(page).unwrap();
    }
}
