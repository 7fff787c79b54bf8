//! The users and permissions of a definitions file. Passwords and tags are honoured; permissions
//! are kept for export, and each user whom they would restrict is named.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::engine::Engine;
use crate::management::fields::Object;
use crate::management::refusal::{Result, bad};
use crate::model::user::{Hashing, Password, Rights, User};

/// Gives what was not honoured.
pub(super) fn put_user(engine: &mut Engine, name: &str, entry: Object<'_>) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let algorithm = entry
        .text("hashing_algorithm")?
        .unwrap_or(Hashing::Sha256.name());
    let hashing = [Hashing::Sha256, Hashing::Sha512]
        .into_iter()
        .find(|known| known.name() == algorithm);
    let password = match (
        entry.text("password")?,
        entry.text("password_hash")?,
        hashing,
    ) {
        (Some(password), ..) if !password.is_empty() => Password::Plain(password.to_owned()),
        (_, hash, Some(hashing)) => {
            let hash = BASE64_STANDARD.decode(hash.unwrap_or_default());
            Password::Hashed(
                hashing,
                hash.map_err(|_| bad("password_hash is not base64"))?,
            )
        }
        (.., None) => {
            notes.push(format!(
                "user {name:?} cannot log in: the broker has no {algorithm:?}"
            ));
            Password::Hashed(Hashing::Sha256, Vec::new())
        }
    };
    if entry
        .object("limits")?
        .is_some_and(|limits| !limits.0.is_empty())
    {
        notes.push(format!("the limits of user {name:?} are not enforced"));
    }
    let tags = entry.tags()?.unwrap_or_default();
    let users = engine.users_mut();
    let rights = users
        .remove(name)
        .map(|user| user.rights)
        .unwrap_or_default();
    users.insert(
        name.to_owned(),
        User {
            password,
            rights: Rights {
                tags,
                everywhere: false,
                ..rights
            },
        },
    );
    Ok(notes)
}

pub(super) fn put_permission(engine: &mut Engine, vhost: &str, entry: Object<'_>) -> Result<()> {
    entry.require(&["user", "configure", "write", "read"])?;
    let text = |name| {
        entry
            .text(name)
            .map(|text| text.unwrap_or_default().to_owned())
    };
    let (name, patterns) = (
        text("user")?,
        [text("configure")?, text("write")?, text("read")?],
    );
    let user = engine
        .users_mut()
        .get_mut(&name)
        .ok_or_else(|| bad(format!("there is no user {name:?}")))?;
    user.rights.permissions.insert(vhost.to_owned(), patterns);
    Ok(())
}

/// Names each user who can do more here than on RabbitMQ.
pub(super) fn unenforced(engine: &Engine) -> Vec<String> {
    let view = engine.view();
    let restricted = view.users.iter().filter(|(_, user)| {
        view.vhosts
            .values()
            .any(|vhost| user.rights.patterns(&vhost.name) != Some([".*"; 3]))
    });
    let note = |(name, _)| {
        format!(
            "the permissions of user {name:?} are not enforced: it may do anything in every virtual host"
        )
    };
    restricted.map(note).collect()
}
