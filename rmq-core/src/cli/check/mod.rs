//! `rmq check`: finds what a broker's policies and limits would do to rmq's queues.
//!
//! AMQP cannot see them, so this reads a definitions export.

mod definitions;
mod findings;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use definitions::Definitions;
use findings::Finding;

use super::describe::counted;
use super::failure::{Exit, Failure};
use super::output::{print, print_json};
use crate::support::text::Printable;

const LARGEST: u64 = 256 << 20;

pub(super) fn run(file: Option<&Path>, json: bool) -> Result<(), Failure> {
    let file = file.filter(|file| *file != "-");
    let place = file.map_or("standard input".into(), Path::to_string_lossy);
    let findings = (read(file).map_err(|error| error.to_string()))
        .and_then(|text| findings::all(&Definitions::parse(&text)?))
        .map_err(|why| Failure::new(Exit::Usage, why).at(&place))?;
    match json {
        true => findings.iter().try_for_each(print_json)?,
        false => describe(&findings)
            .iter()
            .try_for_each(|line| print(&Printable(line).to_string()))?,
    }
    match findings.iter().filter(|finding| finding.harmful).count() {
        0 => Ok(()),
        count => {
            let text = format!("{} would harm messages", counted(count as u64, "setting"));
            Err(Failure::new(Exit::Failed, text))
        }
    }
}

fn read(file: Option<&Path>) -> io::Result<String> {
    let input: Box<dyn Read> = match file {
        Some(file) => Box::new(File::open(file)?),
        None => Box::new(io::stdin()),
    };
    let mut bytes = Vec::new();
    if input.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            LARGEST >> 20
        )));
    }
    // This follows a byte order mark, such as PowerShell's for UTF-16.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn describe(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for Finding {
        kind,
        name,
        vhost,
        user,
        effects,
        ..
    } in findings
    {
        let owner = match (user, vhost) {
            (Some(user), _) => format!(" of the user {user:?}"),
            (_, Some(vhost)) => format!(" in the virtual host {vhost:?}"),
            _ => String::new(),
        };
        lines.push(format!("The {kind} {name:?}{owner}:"));
        lines.extend(effects.iter().map(|effect| format!("  {effect}")));
        lines.push(String::new());
    }
    let remedies = BTreeSet::from_iter(findings.iter().filter_map(|f| f.remedy.clone()));
    lines.push(match remedies.is_empty() {
        true => "No policy would harm rmq's queues.".into(),
        false => "To exempt rmq's queues:".into(),
    });
    lines.extend(remedies);
    lines
}
