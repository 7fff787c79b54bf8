//! The methods of channel zero: greeting, login, tuning, choosing a virtual host, and closing.

use std::time::Duration;

use super::{DEFAULT_USER, Engine, RABBITMQ_VERSION};
use crate::model::connection::{Capabilities, FRAME_MIN, Phase};
use crate::model::exception::{Code, Result};
use crate::model::ids::ConnectionId;
use crate::model::user::User;
use crate::wire::{
    ConnectionRequest, Field, MethodId, PROTOCOL_HEADER, Reply, Request, Table, put_entry,
};

const FRAME_MAX: u32 = 131_072;
const CHANNEL_MAX: u16 = 2047;
const HEARTBEAT_SECONDS: u16 = 60;
/// How clients of AMQP 0-9 greet. RabbitMQ serves them as if they spoke 0-9-1.
const OLDER_HEADER: &[u8; 8] = b"AMQP\x01\x01\x00\x09";
const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

impl Engine {
    pub(super) fn greet(&mut self, id: ConnectionId, header: &[u8; 8]) {
        if header == PROTOCOL_HEADER || header == OLDER_HEADER {
            let (properties, mechanisms) = (&server_properties(), "PLAIN AMQPLAIN ANONYMOUS");
            self.send_to_connection(
                id,
                Reply::Start {
                    properties,
                    mechanisms,
                },
            );
            self.connections[id].phase = Phase::Starting;
        } else {
            self.output(id).extend_from_slice(PROTOCOL_HEADER);
            self.connections[id].phase = Phase::Finished;
        }
    }

    pub(super) fn on_connection_method(
        &mut self,
        id: ConnectionId,
        request: Request<'_>,
    ) -> Result {
        use ConnectionRequest::{Close, CloseOk, Open, StartOk, TuneOk, UpdateSecret};
        let request = match request {
            Request::Connection(request) => Some(request),
            _ => None,
        };
        match (self.connections[id].phase, request) {
            (
                Phase::Starting,
                Some(StartOk {
                    properties,
                    mechanism,
                    response,
                }),
            ) => {
                self.log_in(id, properties, mechanism, response)?;
            }
            (
                Phase::Tuning,
                Some(TuneOk {
                    channel_max,
                    frame_max,
                    heartbeat,
                }),
            ) => {
                check_tuning("frame_max", frame_max, FRAME_MIN, FRAME_MAX)?;
                check_tuning("channel_max", channel_max.into(), 1, CHANNEL_MAX.into())?;
                let connection = &mut self.connections[id];
                connection.frame_max = frame_max as usize;
                connection.channel_max = channel_max.into();
                connection.heartbeat =
                    (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into()));
                connection.phase = Phase::Opening;
            }
            (Phase::Opening, Some(Open { vhost })) => self.enter_vhost(id, vhost)?,
            // A password does not expire, so there is nothing to renew.
            (Phase::Running, Some(UpdateSecret)) => {
                self.send_to_connection(id, Reply::UpdateSecretOk)
            }
            (Phase::Running | Phase::Closing, Some(Close)) => {
                self.release_connection(id);
                self.send_to_connection(id, Reply::ConnectionCloseOk);
            }
            (Phase::Closing, Some(CloseOk)) => self.connections[id].phase = Phase::Finished,
            (Phase::Closing, _) => {}
            (phase, _) => {
                let state = format!("{phase:?}").to_lowercase();
                let detail = format!("unexpected method in connection state {state}");
                return Err(Code::ChannelError.because(detail));
            }
        }
        Ok(())
    }

    /// The user, if the password is right and the user may log in from there.
    pub(crate) fn authenticate(
        &self,
        name: &str,
        password: &[u8],
        is_local: bool,
    ) -> Option<&User> {
        let user = self.config.users.get(name)?;
        (user.password.accepts(password) && (is_local || name != DEFAULT_USER)).then_some(user)
    }

    fn log_in(
        &mut self,
        id: ConnectionId,
        client: Table<'_>,
        mechanism: &str,
        response: &[u8],
    ) -> Result {
        let connection = &mut self.connections[id];
        let capabilities = client
            .get("capabilities")
            .and_then(Field::as_table)
            .unwrap_or_default();
        let can = |name| capabilities.get(name).and_then(Field::as_bool) == Some(true);
        connection.capabilities = Capabilities {
            cancel_notify: can("consumer_cancel_notify"),
            blocked: can("connection.blocked"),
            refusal: can("authentication_failure_close"),
        };
        let name = client.get("connection_name").and_then(Field::as_text);
        connection.name = name.map(|name| String::from_utf8_lossy(name).into_owned());

        #[cfg(feature = "management")]
        {
            connection.login = crate::model::connection::Login {
                client_properties: crate::wire::OwnedTable::new(client.entries()),
                mechanism: mechanism.to_owned(),
                at: self.now,
            };
        }

        let (user, password) = credentials(mechanism, response)?;
        let is_local = connection.peer.ip().to_canonical().is_loopback();
        match str::from_utf8(user) {
            Ok(user) if self.authenticate(user, password, is_local).is_some() => {
                let connection = &mut self.connections[id];
                connection.user = user.into();
                connection.phase = Phase::Tuning;
                let (channel_max, frame_max, heartbeat) =
                    (CHANNEL_MAX, FRAME_MAX, HEARTBEAT_SECONDS);
                self.send_to_connection(
                    id,
                    Reply::Tune {
                        channel_max,
                        frame_max,
                        heartbeat,
                    },
                );
                Ok(())
            }
            _ => {
                let detail = format!(
                    "Login was refused using authentication mechanism {mechanism}. \
                     For details see the broker logfile."
                );
                let user = String::from_utf8_lossy(user);
                tracing::warn!(
                    ?user,
                    is_local,
                    "unknown user, wrong password, or guest from afar"
                );
                Err(Code::AccessRefused
                    .because(detail)
                    .blaming(MethodId::default()))
            }
        }
    }

    fn enter_vhost(&mut self, id: ConnectionId, name: &str) -> Result {
        let vhost = self.find_vhost(name);
        let vhost = vhost
            .ok_or_else(|| Code::NotAllowed.because(format_args!("vhost {name} not found")))?;
        let connection = &mut self.connections[id];
        (connection.vhost, connection.phase) = (vhost, Phase::Running);
        tracing::debug!(peer = %connection.peer, user = ?connection.user, vhost = ?name, "connection opened");
        self.send_to_connection(id, Reply::ConnectionOpenOk);
        Ok(())
    }
}

/// Clients switch features on `product` and `version`, so the broker names itself in `platform`.
fn server_properties() -> Vec<u8> {
    let mut capabilities = Vec::new();
    for name in CAPABILITIES {
        put_entry(&mut capabilities, name, Field::bool(true));
    }
    let mut properties = Vec::new();
    put_entry(&mut properties, "capabilities", Field::table(&capabilities));
    for (name, value) in [
        ("cluster_name", "rmq-broker"),
        ("copyright", "The rmq developers"),
        (
            "information",
            "An in-memory stand-in for RabbitMQ, for tests and local work",
        ),
        (
            "platform",
            concat!("rmq-broker ", env!("CARGO_PKG_VERSION")),
        ),
        ("product", "RabbitMQ"),
        ("version", RABBITMQ_VERSION),
    ] {
        put_entry(&mut properties, name, Field::text(value));
    }
    properties
}

/// The user and password in a SASL response. No error quotes the response.
fn credentials<'a>(mechanism: &str, response: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    let credentials = match mechanism {
        "PLAIN" => match response.split(|byte| *byte == 0).collect::<Vec<_>>()[..] {
            [[], user, password] => Some((user, password)),
            _ => None,
        },
        "AMQPLAIN" => Table::parse(response).ok().and_then(|table| {
            let text = |name| table.get(name).and_then(Field::as_text);
            text("LOGIN").zip(text("PASSWORD"))
        }),
        "ANONYMOUS" => Some((DEFAULT_USER.as_bytes(), &b"guest"[..])),
        _ => {
            let detail = format!("unknown authentication mechanism '{mechanism}'");
            return Err(Code::CommandInvalid.because(detail));
        }
    };
    credentials
        .ok_or_else(|| Code::SyntaxError.because(format_args!("{mechanism} response invalid")))
}

fn check_tuning(field: &str, value: u32, min: u32, max: u32) -> Result {
    let problem = match value {
        0 => format!("0 (no limit) is higher than the maximum allowed value ({max})"),
        _ if value > max => format!("{value} is higher than the maximum allowed value ({max})"),
        _ if value < min => format!("{value} is lower than the minimum allowed value ({min})"),
        _ => return Ok(()),
    };
    Err(Code::NotAllowed.because(format_args!("negotiated {field} = {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Config;

    #[test]
    fn only_guest_is_confined_to_loopback() {
        let mut config = Config::default();
        config
            .users
            .insert("ada".into(), User::new("secret".into()));
        let mut engine = Engine::new(config, Duration::ZERO, 0);
        for (peer, response, admitted) in [
            ("192.0.2.1:1", "\0guest\0guest", false),
            ("192.0.2.1:1", "\0ada\0secret", true),
            ("[::ffff:127.0.0.1]:1", "\0guest\0guest", true),
        ] {
            let id = engine.connect(peer.parse().unwrap());
            let outcome = engine.log_in(id, Table::default(), "PLAIN", response.as_bytes());
            assert_eq!(outcome.is_ok(), admitted, "{response:?} from {peer}");
        }
    }
}
