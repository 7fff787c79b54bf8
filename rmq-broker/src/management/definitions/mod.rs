//! Definitions: the JSON in which RabbitMQ exports and imports everything but messages.

mod accounts;
mod export;
mod import;

use axum::http::StatusCode;

use super::call::{Answer, Call, MAX_BODY, parse};
use super::fields::Object;
use super::refusal::{Refusal, Result, bad};
use crate::engine::Engine;
use crate::server::Shared;

/// Gives what was not honoured, or else what is wrong with the file.
pub(crate) fn import_file(
    shared: &Shared,
    json: &[u8],
) -> std::result::Result<Vec<String>, String> {
    if json.len() > MAX_BODY {
        return Err(format!("the file is larger than {} MiB", MAX_BODY >> 20));
    }
    let file = parse(json).map_err(|error| format!("it is not JSON: {error}"))?;
    let file = file.as_object().ok_or("it is not a JSON object")?;
    let report = shared.with(|state| import::all_or_nothing(&mut state.engine, Object(file), None));
    Ok(report?.not_honoured)
}

pub(super) fn get(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    Ok(Answer::One(match call.has("vhost") {
        true => export::vhost(
            engine.view(),
            call.vhost(engine).map_err(|_| bad("vhost_not_found"))?,
        ),
        false => export::everything(engine.view()),
    }))
}

pub(super) fn post(engine: &mut Engine, call: &Call) -> Result<Answer> {
    call.caller.require_administrator()?;
    if !call
        .header("content-type")
        .is_some_and(|kind| kind.starts_with("application/json"))
    {
        let reason = "send definitions as application/json".to_owned();
        return Err(Refusal::Other(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "unsupported_media_type",
            reason,
        ));
    }
    let into = call
        .has("vhost")
        .then(|| call.target_vhost(engine).map(|_| call.segment("vhost")))
        .transpose()?;
    let file = call.body().map_err(|_| bad("failed_to_parse_json"))?;
    let report = import::all_or_nothing(engine, file, into).map_err(bad)?;
    for note in &report.not_honoured {
        tracing::warn!("not honoured: {note}");
    }
    // RabbitMQ's answer has no body, so one is sent only to those who ask.
    Ok(match call.is_set("report") {
        true => Answer::One(report.to_json()),
        false => Answer::Done,
    })
}
