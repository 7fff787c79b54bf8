//! A certificate for the private RabbitMQ, and the configuration that serves it.

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub const URL: &str = "amqps://127.0.0.1:25503";

pub fn file(name: &str) -> String {
    let path = std::env::temp_dir().join(format!("rmq-bench-{name}.pem"));
    path.display().to_string()
}

pub fn configuration() -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (authority.distinguished_name).push(DnType::CommonName, "bench");
    let (authority, key) = (
        CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?,
        KeyPair::generate()?,
    );
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    let mut configuration =
        "listeners.ssl.1 = 127.0.0.1:25503\nssl_options.verify = verify_none".to_owned();
    for (name, option, pem) in [
        ("ca", "cacertfile", authority.pem()),
        ("cert", "certfile", certificate.pem()),
        ("key", "keyfile", key.serialize_pem()),
    ] {
        std::fs::write(file(name), pem)?;
        configuration += &format!("\nssl_options.{option} = {}", file(name));
    }
    Ok(configuration)
}
