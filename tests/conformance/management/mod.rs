//! The management API, definitions files and the web page.

mod access;
mod clients;
mod definitions;
mod http;
mod messages;
mod page;
mod pair;
mod routing;
mod tools;
mod topology;
