//! TLS against RabbitMQ, with certificates made here.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rmq_core::prelude::*;
use rmq_tests::{Node, Process, Seen, soon};

const PLAIN: u16 = 25300;
const TLS: u16 = 25303;

fn write(directory: &Path, name: &str, pem: String) -> String {
    let path: PathBuf = directory.join(name);
    std::fs::write(&path, pem).unwrap();
    path.display().to_string()
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The files of a certificate for `name` and of its key.
fn issue(directory: &Path, name: &str, by: &CertifiedIssuer<'_, KeyPair>) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()])
        .unwrap()
        .signed_by(&key, by)
        .unwrap();
    (
        write(directory, &format!("{name}.pem"), certificate.pem()),
        write(directory, &format!("{name}.key"), key.serialize_pem()),
    )
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn only_a_trusted_certificate_on_each_side_connects() {
    let temporary = tempfile::tempdir().unwrap();
    let directory = temporary.path();
    let (ours, stranger) = (authority("ours"), authority("stranger"));
    // Saved as an editor on Windows would.
    let ca = write(
        directory,
        "ca.pem",
        format!("\u{feff}{}", ours.pem().replace('\n', "\r\n")),
    );
    let (plain_ca, other_ca) = (
        write(directory, "plain.pem", ours.pem()),
        write(directory, "other.pem", stranger.pem()),
    );
    let (server, client) = (
        issue(directory, "127.0.0.1", &ours),
        issue(directory, "client", &ours),
    );
    let impostor = issue(directory, "impostor", &stranger);
    let configuration = format!(
        "listeners.ssl.1 = 127.0.0.1:{TLS}\nssl_options.cacertfile = {plain_ca}\nssl_options.certfile = {}\n\
         ssl_options.keyfile = {}\nssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true",
        server.0, server.1
    );
    let _node = Node::new(PLAIN, &configuration).await;
    let url = format!("amqps://127.0.0.1:{TLS}");
    let trusting = |url: &str, ca: &str| App::new().set("rmq.url", url).set("rmq.tls.ca", ca);
    let presenting = |app: App, (cert, key): &(String, String)| {
        app.set("rmq.tls.cert", cert).set("rmq.tls.key", key)
    };

    let seen = Seen::<String>::default();
    let app = presenting(trusting(&url, &ca), &client).register(seen.listener().queue("q"));
    let app = app.start().await.unwrap();
    let large = "x".repeat(1 << 20);
    app.rabbit().convert_and_send("q", &large).await.unwrap();
    assert!(seen.count(1).await == [large]);
    app.shutdown().await.unwrap();

    // With no `rmq.tls.ca` the system's roots count, and this variable is how a system names them.
    let environment = [
        ("RMQ_URL", &*url),
        ("QUEUE", "q"),
        ("SSL_CERT_FILE", &plain_ca),
        ("RMQ_TLS_CERT", &client.0),
        ("RMQ_TLS_KEY", &client.1),
    ];
    Process::spawn(env!("CARGO_BIN_EXE_service"), &[], &environment)
        .line("started")
        .await;

    for (app, cause) in [
        (
            presenting(trusting(&url, &other_ca), &client),
            "UnknownIssuer",
        ),
        (
            presenting(App::new().set("rmq.url", &url), &client),
            "UnknownIssuer",
        ),
        (
            presenting(
                trusting(&url.replace("127.0.0.1", "localhost"), &ca),
                &client,
            ),
            "not valid for name",
        ),
        (trusting(&url, &ca), "CertificateRequired"),
        (presenting(trusting(&url, &ca), &impostor), "UnknownCA"),
        (
            presenting(trusting(&url, &client.1), &client),
            "rmq.tls.ca: cannot use",
        ),
        (
            trusting(&format!("amqps://127.0.0.1:{PLAIN}"), &ca),
            "TLS handshake failed",
        ),
        (
            App::new().set("rmq.url", url.replace("amqps", "amqp")),
            "a TLS port needs an amqps:// URL",
        ),
    ] {
        let error = soon(cause, app.start()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}
