//! Users and their permissions, to read. They are made by the builder or by definitions.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::engine::{Engine, View};
use crate::management::call::{Answer, Call};
use crate::management::refusal::{Result, bad};
use crate::model::user::{Hashing, Password};

pub(in crate::management) fn all(view: View<'_>) -> Vec<Value> {
    let users = view.users.iter().map(|(name, user)| {
        let (hashing, hash) = match &user.password {
            Password::Hashed(hashing, hash) => (*hashing, hash.clone()),
            Password::Plain(password) => {
                let salt = fastrand::u32(..).to_be_bytes();
                (
                    Hashing::Sha256,
                    Hashing::Sha256.hash(salt, password.as_bytes()),
                )
            }
        };
        json!({
            "name": name,
            "password_hash": BASE64_STANDARD.encode(hash),
            "hashing_algorithm": hashing.name(),
            "tags": user.rights.tags,
            "limits": {},
        })
    });
    users.collect()
}

pub(in crate::management) fn all_permissions(view: View<'_>) -> Vec<Value> {
    let mut all = Vec::new();
    for (name, user) in view.users {
        for vhost in view.vhosts.values().map(|vhost| &*vhost.name) {
            all.extend(user.rights.patterns(vhost).map(|[configure, write, read]| {
                json!({ "user": name, "vhost": vhost, "configure": configure, "write": write, "read": read })
            }));
        }
    }
    all
}

pub(in crate::management) fn whoami(_: &mut Engine, call: &Call) -> Result<Answer> {
    let caller = &call.caller;
    Ok(Answer::One(
        json!({ "name": caller.name, "tags": caller.tags, "is_internal_user": true }),
    ))
}

pub(in crate::management) fn list(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    Ok(Answer::Many(all(engine.view())))
}

pub(in crate::management) fn permissions(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    Ok(Answer::Many(all_permissions(engine.view())))
}

pub(in crate::management) fn change(_: &mut Engine, _: &Call) -> Result<Answer> {
    Err(bad(
        "rmq-broker takes users from --user or from definitions, and enforces no permissions",
    ))
}
