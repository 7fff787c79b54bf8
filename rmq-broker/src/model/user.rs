//! A user: a password, and for the management API the tags and permissions that RabbitMQ keeps.

/// Not `Debug`, since it holds a password.
#[derive(Clone)]
pub(crate) struct User {
    pub(crate) password: Password,
    #[cfg(feature = "management")]
    pub(crate) rights: Rights,
}

impl User {
    /// An administrator, as every user is that the builder adds.
    pub(crate) fn new(password: String) -> Self {
        Self {
            password: Password::Plain(password),
            #[cfg(feature = "management")]
            rights: Rights {
                tags: vec!["administrator".to_owned()],
                everywhere: true,
                permissions: Default::default(),
            },
        }
    }
}

#[derive(Clone)]
pub(crate) enum Password {
    Plain(String),
    /// The salt, then the digest. If there are too few bytes, no password fits.
    #[cfg(feature = "management")]
    Hashed(Hashing, Vec<u8>),
}

impl Password {
    pub(crate) fn accepts(&self, given: &[u8]) -> bool {
        match self {
            Self::Plain(known) => known.as_bytes() == given,
            #[cfg(feature = "management")]
            Self::Hashed(hashing, hash) => hash
                .first_chunk()
                .is_some_and(|salt| hashing.hash(*salt, given) == *hash),
        }
    }
}

#[cfg(feature = "management")]
#[derive(Clone, Default)]
pub(crate) struct Rights {
    pub(crate) tags: Vec<String>,
    /// Whether a virtual host that `permissions` leaves out counts as fully permitted.
    pub(crate) everywhere: bool,
    /// The configure, write and read patterns by virtual host. They are not enforced, only kept,
    /// so that definitions do not come back wider than they went in.
    pub(crate) permissions: std::collections::BTreeMap<String, [String; 3]>,
}

#[cfg(feature = "management")]
impl Rights {
    pub(crate) fn patterns(&self, vhost: &str) -> Option<[&str; 3]> {
        let stated = self.permissions.get(vhost);
        let stated = stated.map(|patterns| patterns.each_ref().map(String::as_str));
        stated.or(self.everywhere.then_some([".*"; 3]))
    }
}

#[cfg(feature = "management")]
#[derive(Clone, Copy)]
pub(crate) enum Hashing {
    Sha256,
    Sha512,
}

#[cfg(feature = "management")]
impl Hashing {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "rabbit_password_hashing_sha256",
            Self::Sha512 => "rabbit_password_hashing_sha512",
        }
    }

    pub(crate) fn hash(self, salt: [u8; 4], password: &[u8]) -> Vec<u8> {
        use sha2::{Digest, Sha256, Sha512};
        let salted = [&salt, password].concat();
        match self {
            Self::Sha256 => [&salt[..], &Sha256::digest(salted)].concat(),
            Self::Sha512 => [&salt[..], &Sha512::digest(salted)].concat(),
        }
    }
}
