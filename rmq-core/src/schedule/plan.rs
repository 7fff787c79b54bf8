//! A job's options once they are resolved and checked.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Job;
use super::cron::Cron;
use crate::config::Config;
use crate::config::duration;
use crate::config::options::Options;
use crate::handler::{Callable, Origin, Role, States, Transactor};
use crate::topology::Queue;

const TRIGGERS: [&str; 3] = ["fixed_rate", "fixed_delay", "cron"];
const OTHERS: [&str; 5] = ["zone", "initial_delay", "singleton", "catch_up", "id"];

pub(crate) enum Trigger {
    Rate(Duration),
    Delay(Duration),
    Cron(Cron, String),
    Disabled,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(period) => write!(f, "every {}", duration::format(*period)),
            Self::Delay(delay) => write!(f, "{} after each run", duration::format(*delay)),
            Self::Cron(_, text) => write!(f, "cron {text}"),
            Self::Disabled => f.write_str("disabled"),
        }
    }
}

pub(crate) struct JobPlan {
    pub(crate) id: String,
    pub(crate) origin: Origin,
    pub(super) callable: Callable,
    /// The database of its `Tx`.
    pub(super) transactor: Option<Arc<dyn Transactor>>,
    pub(crate) trigger: Trigger,
    pub(super) initial_delay: Duration,
    pub(super) catch_up: bool,
    /// For a singleton: the queue through which its replicas agree.
    pub(crate) singleton: Option<Queue>,
}

impl JobPlan {
    /// Plans a job, adding to `mistakes` all that is wrong with it.
    pub(crate) fn new(
        job: Job,
        config: &Config,
        states: &States,
        mistakes: &mut Vec<String>,
    ) -> Self {
        let Job {
            origin,
            callable,
            options: written,
        } = job;
        let mut o = Options::resolve(&written, &[&TRIGGERS[..], &OTHERS[..]].concat(), config);
        let stated = TRIGGERS
            .iter()
            .filter(|name| o.text(name).is_some())
            .count();
        if stated != 1 && o.mistakes.is_empty() {
            o.mistake("it needs exactly one of `fixed_rate`, `fixed_delay` and `cron`");
        }
        let trigger = (o.period("fixed_rate").map(Trigger::Rate))
            .or(o.period("fixed_delay").map(Trigger::Delay))
            .or(cron(&mut o))
            .unwrap_or(Trigger::Disabled);
        let initial_delay = o.duration("initial_delay").unwrap_or_default();
        let catch_up = o.flag("catch_up").unwrap_or(false);
        let singleton = o.flag("singleton").unwrap_or(false).then(|| {
            let job = o
                .text("id")
                .unwrap_or_else(|| origin.path.replace("::", "."));
            let service = config
                .settings()
                .shared_name
                .as_ref()
                .map(|name| format!("{name}."));
            Queue::lasting(format!(
                "rmq.singleton.{}{job}",
                service.unwrap_or_default()
            ))
            .quick_to_hand_over()
        });
        o.mistakes
            .extend(singleton.as_ref().and_then(|queue| queue.check().err()));
        let (flaws, transactor) = callable.review(states, Role::Job);
        o.mistakes.extend(flaws);
        mistakes.extend(o.mistakes.iter().map(|text| format!("{origin}: {text}")));
        let id = o.text("id").unwrap_or_else(|| origin.name().to_owned());
        Self {
            id,
            origin,
            callable,
            transactor,
            trigger,
            initial_delay,
            catch_up,
            singleton,
        }
    }
}

/// The schedule for runs that take no time.
#[cfg(feature = "testing")]
impl JobPlan {
    pub(crate) fn first_run(&self, start: Moment) -> Option<Moment> {
        match self.trigger {
            Trigger::Rate(_) | Trigger::Delay(_) => Some(start + self.initial_delay),
            _ => self.run_after(start + self.initial_delay),
        }
    }

    pub(crate) fn run_after(&self, last: Moment) -> Option<Moment> {
        match &self.trigger {
            Trigger::Rate(period) | Trigger::Delay(period) => Some(last + *period),
            Trigger::Cron(cron, _) => cron.next_after(last),
            Trigger::Disabled => None,
        }
    }
}

#[cfg(feature = "testing")]
type Moment = chrono::DateTime<chrono::Utc>;

fn cron(o: &mut Options) -> Option<Trigger> {
    let zone = o.text("zone");
    let Some(expression) = o.text("cron") else {
        if zone.is_some() && o.mistakes.is_empty() {
            o.mistake("`zone` applies to `cron` only");
        }
        return None;
    };
    if expression == "-" {
        return None;
    }
    let cron = Cron::new(&expression, zone.as_deref())
        .map_err(|why| o.mistake(why))
        .ok()?;
    let zone = zone.map(|zone| format!(" in {zone}")).unwrap_or_default();
    Some(Trigger::Cron(cron, format!("{expression}{zone}")))
}
