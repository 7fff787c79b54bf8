//! Checks a whole application before it connects, and lists every mistake together.

use std::sync::Arc;

use super::{App, Declaration};
use crate::config::Config;
use crate::error::Error;
use crate::handler::{Interceptor, States};
use crate::listener::{self, Plan};
use crate::message::Converters;
use crate::schedule::JobPlan;
use crate::service::Upkeep;
use crate::template::SendInterceptor;
use crate::topology::Topology;

/// An application that has passed its checks.
pub(crate) struct Blueprint {
    pub(super) config: Config,
    pub(super) states: States,
    pub(super) listeners: Vec<Plan>,
    pub(super) jobs: Vec<JobPlan>,
    pub(super) topology: Topology,
    pub(super) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(super) send_interceptors: Vec<Arc<dyn SendInterceptor>>,
    pub(super) converters: Converters,
    pub(super) database: Option<Arc<dyn Upkeep>>,
}

impl App {
    pub(crate) fn blueprint(self) -> Result<Blueprint, Error> {
        let Self {
            states,
            interceptors,
            send_interceptors,
            converters,
            mut mistakes,
            ..
        } = self;
        let config = Config::from_sources(&self.sources.in_process())?;
        if config.settings().http.is_some() && !cfg!(feature = "http") {
            mistakes.push(
                "rmq.http is set, but rmq-core was built without its `http` feature; add \
                 `features = [\"http\"]` to rmq-core in Cargo.toml, or set rmq.http to \"off\""
                    .into(),
            );
        }
        let listeners = listener::plan_all(self.listeners, &config, &states, &mut mistakes);
        let plan = |job| JobPlan::new(job, &config, &states, &mut mistakes);
        let jobs: Vec<JobPlan> = self.jobs.into_iter().map(plan).collect();

        let mut topology = Topology::default();
        let mut bindings = Vec::new();
        for (declaration, at) in self
            .declarations
            .into_iter()
            .filter(|_| config.settings().declare)
        {
            let place = format!("what is registered at {}:{}", at.file(), at.line());
            let added = match declaration {
                Declaration::Queue(queue) => topology.add_queue(queue),
                Declaration::Exchange(exchange) => topology.add_exchange(exchange),
                Declaration::Binding(binding) => {
                    bindings.push((place.clone(), binding.clone()));
                    topology.add_binding(binding)
                }
            };
            mistakes.extend(added.err().map(|text| format!("{place}: {text}")));
        }
        for plan in &listeners {
            let origin = &plan.routes[0].origin;
            let clashes = plan.contribute(&mut topology);
            mistakes.extend(clashes.iter().map(|text| format!("{origin}: {text}")));
            bindings.extend(
                plan.bindings
                    .iter()
                    .map(|b| (origin.to_string(), b.clone())),
            );
        }
        // An exchange's type may be stated after its bindings, so these are checked last.
        for (place, binding) in bindings {
            mistakes.extend(
                topology
                    .check_routing(&binding)
                    .err()
                    .map(|text| format!("{place}: {text}")),
            );
        }
        for (index, job) in jobs.iter().enumerate() {
            let shares =
                |other: &&JobPlan| job.singleton.is_some() && other.singleton == job.singleton;
            if let Some(JobPlan { origin: other, .. }) = jobs[..index].iter().find(shares) {
                let origin = &job.origin;
                mistakes.push(format!(
                    "{origin}: the singleton {other} has its name; give each an `id`"
                ));
            }
        }
        if !mistakes.is_empty() {
            return Err(Error::Setup(mistakes));
        }
        Ok(Blueprint {
            config,
            states,
            listeners,
            jobs,
            topology,
            interceptors,
            send_interceptors,
            converters,
            database: self.database,
        })
    }
}

#[cfg(all(test, not(feature = "http")))]
mod tests {
    #[tokio::test]
    async fn an_http_address_without_the_feature_says_what_to_enable() {
        let started = crate::App::new().set("rmq.http", 0).start().await;
        let error = started.unwrap_err().to_string();
        assert!(error.contains(r#"features = ["http"]"#), "{error}");
    }
}
