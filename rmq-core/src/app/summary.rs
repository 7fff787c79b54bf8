//! The table that an application logs when it starts: what listens to what, and what runs when.

use crate::config::duration;
use crate::listener::Plan;
use crate::service::Service;
use crate::support::text::Printable;
use crate::topology::Topology;

pub(super) fn log(service: &Service) {
    let Service {
        containers,
        jobs,
        topology,
        ..
    } = service;
    let heading = [
        "listener", "queue", "bound to", "workers", "prefetch", "retry",
    ]
    .map(String::from);
    let rows = containers
        .iter()
        .map(|container| row(&container.plan, topology));
    let mut text = table(heading, rows.collect());
    let rows = jobs.iter().map(|job| {
        let singleton = if job.plan.singleton.is_some() {
            ", on one replica"
        } else {
            ""
        };
        [
            job.plan.id.clone(),
            format!("{}{singleton}", job.plan.trigger),
        ]
    });
    text += &table(["job", "schedule"].map(String::from), rows.collect());
    let started = service
        .services
        .config
        .settings()
        .about_broker("started".into());
    tracing::info!("{started}{text}");
}

fn row(plan: &Plan, topology: &Topology) -> [String; 6] {
    let bindings = plan.bindings_in(topology).map(ToString::to_string);
    let list = |items: Vec<String>, none: &str| {
        if items.is_empty() {
            none.into()
        } else {
            items.join(", ")
        }
    };
    [
        format!(
            "{}{}",
            plan.id,
            if plan.auto_start { "" } else { " (stopped)" }
        ),
        plan.queue.name.clone(),
        list(bindings.collect(), "-"),
        plan.rules.concurrency.to_string(),
        (plan.rules.prefetch).map_or("auto".into(), |count| count.to_string()),
        list(
            (plan.rules.retry.waits)
                .iter()
                .map(|wait| duration::format(*wait))
                .collect(),
            "none",
        ) + &match plan.rules.retry.repeats {
            0 => String::new(),
            more => format!(" x {}", u64::from(more) + 1),
        },
    ]
}

fn table<const N: usize>(heading: [String; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rows: Vec<[String; N]> = [heading]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|c| Printable(&c).to_string()))
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, w)| format!("  {cell:w$}"))
            .collect();
        format!("\n{}", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
