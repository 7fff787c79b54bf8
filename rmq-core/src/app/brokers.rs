//! Further brokers: each is an application inside the outer one, with connections of its own.

use super::App;
use crate::config::DEFAULT_BROKER;

impl App {
    /// Adds another broker or virtual host, with the listeners, jobs and topology of `app`.
    ///
    /// Its address is under `rmq.brokers.<name>`. It shares this application's configuration, state,
    /// interceptors, converters and database, and its health, metrics and console.
    /// [`Brokers`](crate::Brokers) sends from one to another.
    ///
    /// ```
    /// # use rmq_core::prelude::*;
    /// #[listener(queue = "q.orders")]
    /// async fn ship(id: u64) {}
    ///
    /// let europe = App::new().set_default("rmq.virtual-host", "eu").register(ship);
    /// let app = App::new().register(ship).broker("eu", europe);
    /// ```
    pub fn broker(mut self, name: &str, mut app: App) -> Self {
        let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        let mut taken = self
            .brokers
            .iter()
            .map(|other| other.sources.broker.as_deref());
        let mistake = if name.is_empty() || !name.chars().all(is_plain) {
            "its name must be of lower-case letters, digits and `-`"
        } else if name == DEFAULT_BROKER || taken.any(|other| other == Some(name)) {
            "another broker has that name"
        } else if !app.brokers.is_empty() {
            "it has brokers of its own; add them to the outer App"
        } else if app.database.is_some() {
            "it has a database; give that to the outer App, which shares it"
        } else {
            app.sources.broker = Some(name.into());
            self.brokers.push(app);
            return self;
        };
        self.mistakes
            .push(format!("the broker {name:?}: {mistake}"));
        self
    }

    /// This application and then each of its brokers, with all that they share.
    pub(super) fn apart(mut self) -> Vec<App> {
        let mut all = std::mem::take(&mut self.brokers);
        for app in &mut all {
            app.sources.inherit(&self.sources);
            app.states.inherit(&self.states);
            app.converters.inherit(&self.converters);
            (app.interceptors).splice(..0, self.interceptors.iter().cloned());
            (app.send_interceptors).splice(..0, self.send_interceptors.iter().cloned());
        }
        all.insert(0, self);
        all
    }
}
