//! TLS through rustls: which certificates to trust, and which to present.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::config::TlsFiles;

/// Left to itself, rustls makes a system call for each 4 KiB that it reads.
const READ_SIZE: usize = 64 << 10;

/// Reads the files afresh, so a renewed certificate is used from the next connection on.
pub(super) fn connector(files: &TlsFiles) -> Result<TlsConnector, String> {
    let mut roots = RootCertStore::empty();
    match &files.ca {
        Some(path) => {
            for certificate in read::<CertificateDer>("ca", path)? {
                roots
                    .add(certificate)
                    .map_err(|error| unusable("ca", path, &error))?;
            }
        }
        None => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
    }
    // rustls deprecates ring for lacking post-quantum key exchange. The alternative is a far
    // larger C build for every user.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let config = match (&files.cert, &files.key) {
        (Some(cert), Some(key)) => builder
            .with_client_auth_cert(
                read("cert", cert)?,
                read::<PrivateKeyDer>("key", key)?.remove(0),
            )
            .map_err(|error| unusable("key", key, &error))?,
        _ => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

/// Every failure that retrying cannot mend has the kind `InvalidData`.
pub(super) async fn handshake(
    files: &TlsFiles,
    host: &str,
    tcp: TcpStream,
) -> io::Result<TlsStream<BufReader<TcpStream>>> {
    let invalid = |text: String| io::Error::new(io::ErrorKind::InvalidData, text);
    let name = ServerName::try_from(host.to_owned()).map_err(|e| invalid(e.to_string()))?;
    let connector = connector(files).map_err(invalid)?;
    let tcp = BufReader::with_capacity(READ_SIZE, tcp);
    let stream = connector.connect(name, tcp).await;
    stream.map_err(|error| io::Error::new(error.kind(), format!("TLS handshake failed: {error}")))
}

/// At least one item from a PEM file.
fn read<T: PemObject>(key: &str, path: &Path) -> Result<Vec<T>, String> {
    let pem = std::fs::read(path).map_err(|error| unusable(key, path, &error))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    // The parser's own errors quote the file, which may be a private key.
    match T::pem_slice_iter(pem).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(unusable(
            key,
            path,
            &"it holds nothing of that kind in unencrypted PEM",
        )),
    }
}

fn unusable(key: &str, path: &Path, why: &dyn std::fmt::Display) -> String {
    format!("rmq.tls.{key}: cannot use {}: {why}", path.display())
}
