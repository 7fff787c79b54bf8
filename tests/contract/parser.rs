//! AsyncAPI's own parser is the judge. It needs Node.js, and `@asyncapi/parser` on `NODE_PATH`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

macro_rules! examples {
    ($($name:ident: $path:literal,)*) => {
        $(#[path = $path] #[allow(dead_code)] mod $name;)*

        const EXAMPLES: &[fn() -> rmq_core::App] = &[$($name::app),*];
    };
}

examples! {
    exchanges: "../../examples/exchanges.rs",
    orders: "../../examples/orders.rs",
    payments: "../../examples/payments.rs",
    request_reply: "../../examples/request_reply.rs",
    shop: "../../examples/shop.rs",
    workers: "../../examples/workers.rs",
}

fn parse(document: &Value) -> Result<(), String> {
    let mut node = Command::new("node");
    node.arg("contract/parse.cjs")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut node = node.spawn().expect("node is on PATH");
    write!(node.stdin.take().unwrap(), "{document}").unwrap();
    let output = node.wait_with_output().unwrap();
    let errors = String::from_utf8(output.stdout).unwrap();
    (output.status.success() && errors.is_empty())
        .then_some(())
        .ok_or(errors)
}

#[test]
#[ignore = "needs @asyncapi/parser"]
fn it_accepts_the_document_of_every_example() {
    let files = std::fs::read_dir("../examples")
        .unwrap()
        .map(|file| file.unwrap().path());
    assert_eq!(
        files
            .filter(|path| path.extension() == Some("rs".as_ref()))
            .count(),
        EXAMPLES.len()
    );
    for app in EXAMPLES {
        let document = app().asyncapi().unwrap();
        assert!(!document["operations"].as_object().unwrap().is_empty());
        assert_eq!(parse(&document), Ok(()), "{document:#}");
    }
}

#[test]
#[ignore = "needs @asyncapi/parser"]
fn it_accepts_one_of_everything_and_not_a_broken_binding() {
    let mut document = crate::shop().asyncapi().unwrap();
    assert_eq!(parse(&document), Ok(()), "{document:#}");
    document["channels"]["q.orders"]["bindings"]["amqp"]["is"] = "stream".into();
    assert!(parse(&document).unwrap_err().contains("q.orders"));
}
