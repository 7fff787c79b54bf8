//! Checks a whole application before it connects, and lists every mistake together.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::App;
use crate::config::Config;
use crate::contract::{Contract, topology_of};
use crate::error::Error;
use crate::handler::{Interceptor, States};
use crate::listener::{self, Plan};
use crate::message::{Converters, propagated};
use crate::schedule::JobPlan;
use crate::service::Upkeep;
use crate::template::SendInterceptor;
use crate::topology::Topology;

/// What an application has on one broker, once it has passed its checks.
pub(crate) struct Blueprint {
    pub(super) config: Config,
    pub(super) states: States,
    pub(crate) listeners: Vec<Plan>,
    pub(super) jobs: Vec<JobPlan>,
    pub(crate) topology: Topology,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(crate) send_interceptors: Vec<Arc<dyn SendInterceptor>>,
    pub(super) converters: Converters,
    pub(super) database: Option<Arc<dyn Upkeep>>,
    pub(crate) contract: Arc<Contract>,
    pub(super) warnings: Vec<String>,
}

impl App {
    /// One for each broker, the default one first.
    pub(crate) fn blueprints(self) -> Result<Vec<Blueprint>, Error> {
        let (mut all, mut ids, mut mistakes) = (Vec::new(), Vec::new(), Vec::new());
        for app in self.apart() {
            let (mut blueprint, flaws) = app.blueprint(&mut ids)?;
            let settings = blueprint.config.settings();
            mistakes.extend(flaws.into_iter().map(|flaw| settings.about_broker(flaw)));
            mistakes.extend(blueprint.fit_beside(&all));
            all.push(blueprint);
        }
        let ids = Vec::from_iter(ids.iter().map(String::as_str));
        let (mut unknown, mut warnings) = (BTreeSet::new(), BTreeSet::new());
        for Blueprint { config, .. } in &all {
            unknown.extend(config.listeners().unknown_ids(&ids, false));
            warnings.extend(config.listeners().unknown_ids(&ids, true));
            warnings.extend(config.warnings().iter().cloned());
        }
        mistakes.extend(unknown);
        if all[0].config.settings().http.is_some() && !cfg!(feature = "http") {
            mistakes.push(
                "rmq.http is set, but rmq-core was built without its `http` feature; add \
                 `features = [\"http\"]` to rmq-core in Cargo.toml, or set rmq.http to \"off\""
                    .into(),
            );
        }
        all[0].warnings.extend(warnings);
        match mistakes.is_empty() {
            true => Ok(all),
            false => Err(Error::Setup(mistakes)),
        }
    }

    /// With its mistakes. Adds to `ids` what the configuration may call its listeners.
    fn blueprint(self, ids: &mut Vec<String>) -> Result<(Blueprint, Vec<String>), Error> {
        let Self {
            states,
            interceptors,
            send_interceptors,
            converters,
            mut mistakes,
            ..
        } = self;
        let config = Config::from_sources(&self.sources.in_process())?;
        let headers = config.settings().propagate.iter();
        mistakes.extend(headers.filter_map(|name| propagated::mistake(name)));
        let listeners = listener::plan_all(self.listeners, &config, &states, ids, &mut mistakes);
        let plan = |job| JobPlan::new(job, &config, &states, &mut mistakes);
        let jobs: Vec<JobPlan> = self.jobs.into_iter().map(plan).collect();

        let declared = if config.settings().declare {
            &self.declarations[..]
        } else {
            &[]
        };
        let topology = topology_of(declared, &listeners, &mut mistakes);
        let resolve = |sends: crate::Sends| {
            sends
                .resolve(&config)
                .map_err(|why| mistakes.push(why))
                .ok()
        };
        let contract = Contract {
            config: config.clone(),
            listeners: listeners.clone(),
            singletons: jobs
                .iter()
                .filter_map(|job| job.singleton.clone())
                .collect(),
            declarations: self.declarations,
            sends: self.sends.into_iter().filter_map(resolve).collect(),
            format: converters.preferred(),
        };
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
        let blueprint = Blueprint {
            config,
            states,
            listeners,
            jobs,
            topology,
            interceptors,
            send_interceptors,
            converters,
            database: self.database,
            contract: Arc::new(contract),
            warnings: Vec::new(),
        };
        Ok((blueprint, mistakes))
    }
}

impl Blueprint {
    /// Gives its listeners and jobs ids that no earlier broker has, and says if it cannot be served.
    fn fit_beside(&mut self, earlier: &[Blueprint]) -> Option<String> {
        let settings = self.config.settings();
        for plan in &mut self.listeners {
            if (earlier.iter().flat_map(|b| &b.listeners)).any(|other| other.id == plan.id) {
                plan.id = settings.on_broker(&plan.id);
            }
        }
        for plan in &mut self.jobs {
            if (earlier.iter().flat_map(|b| &b.jobs)).any(|other| other.id == plan.id) {
                plan.id = settings.on_broker(&plan.id);
            }
        }
        let served = earlier.first()?.config.settings().http;
        let mistake = "rmq.http is set; set it on the outer App, which serves all brokers";
        (settings.http.is_some() && settings.http != served)
            .then(|| settings.about_broker(mistake.into()))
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
