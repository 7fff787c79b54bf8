//! The two connections that a template and its application share: reconnecting, and confirmed
//! publishing.

mod connector;
mod delay;
mod publisher;
mod returned;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub(crate) use connector::{Connector, Patience};
pub(crate) use publisher::{DIRECT_REPLY_TO, Packer, Publisher, can_be_packed};
pub use publisher::{Outgoing, SendError};

use crate::amqp::Dialer;
use crate::config::{Settings, Target};
use crate::error::Error;
use crate::support::sync::lock;
use crate::topology::Topology;

pub(crate) struct Client {
    pub(crate) settings: Settings,
    pub(crate) publisher: Arc<Publisher>,
    /// Apart from publishing, because a broker under an alarm stops reading from a publisher,
    /// its acks included.
    pub(crate) consuming: Connector,
    pub(crate) delays: delay::Delays,
    delayed_exchanges: returned::DelayedExchanges,
    /// The queues that are to be kept from expiring, each with when it is next to be seen to.
    pub(crate) leases: Mutex<BTreeMap<String, Instant>>,
    #[cfg(feature = "embedded")]
    _broker: Option<rmq_broker::Broker>,
}

impl Client {
    /// Reaches for nothing yet, but starts the embedded broker if that is the target.
    pub(crate) async fn new(settings: Settings, topology: Arc<Topology>) -> Result<Self, Error> {
        let mistake = |text: String| Error::Setup(vec![text]);
        #[cfg(feature = "embedded")]
        let (mut settings, mut broker) = (settings, None);
        #[cfg(feature = "embedded")]
        if let Target::Embedded = settings.target {
            let started = start_broker(rmq_broker::Broker::builder()).await?;
            tracing::info!(
                "started the embedded broker on {}; it keeps nothing",
                started.addr()
            );
            settings.target = Target::parse(&started.url()).map_err(mistake)?;
            broker = Some(started);
        }
        let Target::Remote(endpoints) = &settings.target else {
            return Err(mistake(
                "the URL `embedded` needs that feature of rmq-core".into(),
            ));
        };
        let dialer = Arc::new(Dialer::new(endpoints.clone(), &settings).map_err(mistake)?);
        let name = settings.on_broker(&settings.service_name());
        let publishing = Connector::new(dialer.clone(), format!("{name} (publish)"));
        Ok(Self {
            publisher: Arc::new(Publisher::new(publishing, topology, &settings)),
            consuming: Connector::new(dialer, format!("{name} (consume)")),
            delays: Default::default(),
            delayed_exchanges: Default::default(),
            leases: Mutex::default(),
            settings,
            #[cfg(feature = "embedded")]
            _broker: broker,
        })
    }

    pub(crate) fn check_size(&self, outgoing: &Outgoing) -> Result<(), SendError> {
        match (outgoing.message.body.len(), self.settings.max_message_size) {
            (size, limit) if size > limit => Err(SendError::Invalid(format!(
                "its body is {size} bytes, and rmq.template.max-message-size is {limit}"
            ))),
            _ => Ok(()),
        }
    }

    /// Has a service keep one of rmq's own queues from expiring, if it exists.
    pub(crate) fn lease(&self, queue: String) {
        lock(&self.leases).entry(queue).or_insert_with(Instant::now);
    }

    /// Waits for outstanding confirms, then closes both connections.
    pub(crate) async fn close(&self) {
        self.delays.stop_forwarding.cancel();
        self.delays.forwarding.close();
        self.delays.forwarding.wait().await;
        self.publisher.flush().await;
        tokio::join!(self.publisher.connector.close(), self.consuming.close());
        self.publisher.stop();
    }

    /// Drops both connections at once.
    pub(crate) fn kill(&self) {
        self.publisher.connector.kill();
        self.consuming.kill();
        self.publisher.stop();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.kill();
    }
}

/// On a thread of rmq's, so that users' code that blocks its own does not silence the broker.
#[cfg(feature = "embedded")]
pub(crate) async fn start_broker(
    builder: rmq_broker::Builder,
) -> Result<rmq_broker::Broker, Error> {
    let started = crate::support::threads::watch()
        .spawn(builder.start())
        .await;
    let started = started.map_err(Into::into);
    (started.and_then(|started| started.map_err(std::io::Error::other)))
        .map_err(|error| Error::io("cannot start the embedded broker", error))
}
