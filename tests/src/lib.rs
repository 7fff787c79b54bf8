//! What the tests share: a broker to run on, a faulty network, and processes to signal.

mod browser;
#[cfg(doctest)]
mod docs;
mod fixture;
pub mod library;
mod node;
mod process;
mod proxy;
pub mod raw;
mod vhost;
mod wait;

pub use browser::Browser;
pub use fixture::{Fixture, header};
pub use node::Node;
pub use process::Process;
pub use proxy::{Mode, Proxy};
pub use vhost::{Vhost, basic_auth};
pub use wait::{Gate, Seen, eventually, soon};
